"""Debian hosts in namespaces, with real sshd, sudo, systemd and firewalls. See docs/contributing/test-hosts.md."""
