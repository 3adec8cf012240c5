from lab.namespace_hosts.fixture import lab  # noqa: F401
