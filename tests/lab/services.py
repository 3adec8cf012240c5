"""Real servers for a test, each on a port of loopback: Kubernetes' API with its etcd, and Prometheus with an exporter.

`make test-services` fetches the programs.
"""

import contextlib
import json
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

from .namespace_hosts.host import wait_until

PROJECT = Path(__file__).resolve().parents[2]
KUBERNETES, PROMETHEUS = PROJECT / ".lab/kubernetes/bin", PROJECT / ".lab/prometheus/usr/bin"
USERS = ("admin", "reader", "drainer", "stranger")


def free_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{unused.getsockname()[1]}"


@contextlib.contextmanager
def _running(folder, *command):
    with (folder / f"{Path(command[0]).name}.log").open("w") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Api:
    def __init__(self, folder):
        self.folder, self.address = folder, free_address()

    def kubeconfig(self, user, address=None):
        cluster = {"server": f"https://{address or self.address}", "insecure-skip-tls-verify": True}
        config = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": f"token-of-{user}"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
            "current-context": "lab",
        }
        path = self.folder / f"{user}-{address or 'lab'}.kubeconfig".replace(":", "-")
        path.write_text(json.dumps(config))
        return str(path)

    def kubectl(self, *arguments, document=None, check=True):
        """As the administrator."""
        command = [KUBERNETES / "kubectl", f"--kubeconfig={self.kubeconfig('admin')}", *arguments]
        command.append(f"--cache-dir={self.folder / 'cache'}")
        done = subprocess.run(command, input=json.dumps(document), capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def items(self, kind):
        listed = json.loads(self.kubectl("get", kind, "--all-namespaces", "--output=json"))["items"]
        return {it["metadata"]["name"]: it for it in listed}

    def create(self, *items):
        # kubectl would ask for every field that a kubelet reports. The server still checks what is given.
        listing = {"apiVersion": "v1", "kind": "List", "items": items}
        self.kubectl("create", "--validate=false", "--filename=-", document=listing)


@contextlib.contextmanager
def kubernetes(folder):
    """An API whose `reader` and `drainer` have only the shipped roles. No kubelet or controller runs."""
    api, store, peers = Api(folder), f"http://{free_address()}", f"http://{free_address()}"
    groups = {"admin": "system:masters"}
    (folder / "tokens").write_text("".join(f"token-of-{it},{it},{it},{groups.get(it, 'users')}\n" for it in USERS))
    key = folder / "accounts.key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-m", "PEM", "-N", "", "-f", key], check=True)
    etcd = [KUBERNETES / "etcd", f"--data-dir={folder / 'etcd'}", f"--initial-cluster=default={peers}"]
    etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    server = [KUBERNETES / "kube-apiserver", f"--etcd-servers={store}", f"--cert-dir={folder / 'certificates'}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += [f"--secure-port={api.address.partition(':')[2]}", "--service-cluster-ip-range=198.18.240.0/24"]
    server += [f"--token-auth-file={folder / 'tokens'}", "--authorization-mode=RBAC"]
    server += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    server += ["--service-account-issuer=lab", "--disable-admission-plugins=ServiceAccount"]
    with _running(folder, *etcd), _running(folder, *server) as process:
        wait_until(lambda: process.poll() or api.kubectl("get", "--raw=/readyz", check=False) == "ok", "the API", 300)
        api.kubectl("create", f"--filename={PROJECT / 'kubernetes/roles.yml'}")
        for user, role in (("reader", "read"), ("drainer", "drain")):
            binding = (user, f"--clusterrole=gpu-cluster-readiness-{role}", f"--user={user}")
            api.kubectl("create", "clusterrolebinding", *binding)
        may_list = ("auth", "can-i", "list", "nodes", "--as=drainer")
        wait_until(lambda: api.kubectl(*may_list, check=False).startswith("yes"), "the roles to count")
        wait_until(lambda: "default" in api.items("namespaces"), "the default namespace")
        yield api


@contextlib.contextmanager
def prometheus(folder, textfiles):
    """Yields `query(expression)`, once Prometheus has scraped an exporter that reads the folder `textfiles`."""
    exporter, server = free_address(), free_address()
    job = {"job_name": "node", "scrape_interval": "1s", "static_configs": [{"targets": [exporter]}]}
    config = {"scrape_configs": [job], "rule_files": [str(PROJECT / "monitoring/alerts.yml")]}
    (folder / "prometheus.yml").write_text(json.dumps({**config, "global": {"evaluation_interval": "1s"}}))
    collector = ("--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={textfiles}")
    files = (f"--config.file={folder / 'prometheus.yml'}", f"--storage.tsdb.path={folder / 'samples'}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        with direct.open(f"http://{server}/api/v1/query?{urllib.parse.urlencode({'query': expression})}") as answer:
            return json.load(answer)["data"]["result"]

    def has_scraped():
        with contextlib.suppress(OSError):
            return query("up == 1")

    with (
        _running(folder, PROMETHEUS / "prometheus-node-exporter", f"--web.listen-address={exporter}", *collector),
        _running(folder, PROMETHEUS / "prometheus", f"--web.listen-address={server}", *files),
    ):
        wait_until(has_scraped, "the first scrape")
        yield query
