"""SSH between the nodes of one run, with no use of the system's sshd, its configuration or anyone's keys.

Each node makes one key for the run, and its private half never leaves the session's folder. The head logs in with its
key; the others use theirs as host key. sshd has no privilege, so it can give the head nothing but its own account.
"""

from __future__ import annotations

import os
import re
from typing import Iterator

from ..._base.jobs import wait_until
from .executor import ContainerExecutor, Executor
from .options import PUBLIC_KEY, SETUP, LaunchError, LaunchOptions, Member
from .session import shell_words

_ADVICE = "install OpenSSH's server and client"
_NSCD = "/var/run/nscd/socket"


def make_key(executor: Executor) -> str:
    """Return the public half. ECDSA, because a node in FIPS mode refuses Ed25519."""
    keygen = executor.require("ssh-keygen", advice=_ADVICE)
    argv = [keygen, "-q", "-t", "ecdsa", "-b", "256", "-N", "", "-C", "", "-f", _in_home(executor, "key")]
    result = executor.run(executor.session.with_deadline(argv))
    public_key = PUBLIC_KEY.match(executor.session.read(f"{executor.home}/key.pub"))
    if not public_key:
        raise LaunchError(result.reason or "ssh-keygen made no key", SETUP)
    return public_key.group()


def serve(executor: Executor, options: LaunchOptions, head: Member) -> None:
    """Start an sshd that admits only the head, and wait until it listens."""
    session = executor.session
    sshd = executor.require("sshd", advice=_ADVICE)
    session.write("authorized_keys", [f'restrict,from="{head.address}" {head.public_key}'])
    # sshd empties the environment, and an image's MPI often depends on it.
    restore = ["request=$SSH_ORIGINAL_COMMAND", shell_words([".", _in_home(executor, "environment")])]
    session.write("login", [*restore, f'exec {shell_words(session.with_deadline(["sh", "-c"]))} "$request"'])
    config = session.write("sshd_config", _server_config(executor, options))
    daemon = shell_words(session.with_deadline([sshd, "-D", "-e", "-f", config]))
    script = [
        shell_words(["cd", _in_home(executor)]),
        'export HOME="$PWD" TMPDIR="$PWD"',
        "export -p >environment",
        f"{{ {daemon}; : >sshd.ended; }} </dev/null >sshd.log 2>&1 &",
    ]
    result = executor.host.run([*_with_own_entry(executor), *executor.command(["sh", session.write("serve", script)])])
    pid, ended, log = (f"{executor.home}/sshd.{name}" for name in ("pid", "ended", "log"))
    if result.ok:
        wait_until(lambda: session.has(pid) or session.has(ended), executor.host.timeout_s)
    if session.has(ended) or not session.has(pid):
        said = result.reason or " ".join(session.read(log).split())[-300:] or "it said nothing"
        raise LaunchError(f"the private sshd did not start on {options.address} port {options.port}: {said}", SETUP)


def write_client_config(executor: Executor, options: LaunchOptions) -> str:
    session = executor.session
    known = [f"[{peer.address}]:{options.port},{peer.address} {peer.public_key}" for peer in options.members]
    settings = {
        "User": executor.account.name,
        "Port": options.port,
        "BindAddress": options.address,
        "IdentityFile": _quoted(_in_home(executor, "key")),
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": _quoted(session.write("known_hosts", known)),
        "GlobalKnownHostsFile": "/dev/null",
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        "BatchMode": "yes",
        "ConnectTimeout": 30 + len(options.members) // 8,
        "ServerAliveInterval": 15,
        "LogLevel": "ERROR",
    }
    lines = [f"{name} {value}" for name, value in settings.items()]
    for name, peer in zip(host_names(options), options.members):
        lines += [f"Host {name}", f"HostName {peer.address}"] if name != peer.address else []
    return session.write("ssh_config", lines)


def host_names(options: LaunchOptions) -> list[str]:
    """What mpirun calls the members. Open MPI takes no colon in a name, so only ssh learns IPv6 addresses."""
    if options.uses_ipv6:
        return ["localhost", *(f"member{number}" for number in range(1, len(options.members)))]
    return [str(member.address) for member in options.members] or ["localhost"]


def _server_config(executor: Executor, options: LaunchOptions) -> list[str]:
    session = executor.session
    settings = {
        "ListenAddress": f"[{options.address}]:{options.port}",
        "HostKey": _quoted(_in_home(executor, "key")),
        "PidFile": _quoted(_in_home(executor, "sshd.pid")),
        "AuthorizedKeysFile": _quoted(session.path("authorized_keys")),
        "AllowUsers": executor.account.name,
        "PermitRootLogin": "no",
        "AuthenticationMethods": "publickey",
        "PasswordAuthentication": "no",
        "ChallengeResponseAuthentication": "no",
        "UsePAM": "no",
        "UseDNS": "no",
        "PermitUserRC": "no",
        "ForceCommand": shell_words(["/bin/sh", session.path("login")]),
        "ClientAliveInterval": 15,
    }
    return [f"{name} {value}" for name, value in settings.items()]


def _quoted(path: str) -> str:
    return f'"{path}"'


def _in_home(executor: Executor, name: str = "") -> str:
    return executor.session.path(f"{executor.home}/{name}")


def _with_own_entry(executor: Executor) -> list[str]:
    """The words that start sshd in a mount namespace with a passwd entry of its own for the account.

    sshd refuses a locked account even with a key, needs a login shell, and would enter the account's home. Every other
    process still sees the node's files as they are. A container has such an entry already.
    """
    if isinstance(executor, ContainerExecutor) or not executor.account.is_switched_to:
        return []
    unshare = ["unshare", "--mount", "--propagation", "slave", "sh", "-c"]
    tried = executor.host.run([*unshare, ":"])
    if tried.ok:
        mounts = [shell_words(["mount", "-n", *arguments]) for arguments in _mounts(executor)]
        return [*unshare, " && ".join([*mounts, 'exec "$@"']), "sh"]
    if executor.account.has_shell:
        return []
    reason = f"{executor.account.name} has no login shell and cannot be lent one ({tried.reason})"
    raise LaunchError(f"{reason}; name an account that has one in readiness_launcher_user", SETUP)


def _mounts(executor: Executor) -> Iterator[list[str]]:
    host, session = executor.host, executor.session
    if host.exists("/etc/nologin"):  # With it, sshd admits only root. A link to nothing hides it.
        host.make_dirs(f"{session.folder}/etc")
        os.chmod(session.path("etc"), 0o755)
        host.make_link(f"{session.folder}/etc/nologin", "/nonexistent/nologin")
        yield ["-t", "overlay", "-o", f"ro,lowerdir={session.path('etc')}:/etc", "overlay", "/etc"]
    entries = [executor.account.passwd_line(_in_home(executor)), host.read("/etc/passwd") or ""]
    yield ["--bind", session.write("passwd", entries), "/etc/passwd"]
    # sssd, systemd and nscd would each answer with the real entry.
    sources = host.read("/etc/nsswitch.conf")
    if sources is not None:
        others = re.sub(r"(?m)^\s*(passwd|shadow)\s*:.*$", "", sources)
        yield ["--bind", session.write("nsswitch", ["passwd: files", "shadow: files", others]), "/etc/nsswitch.conf"]
    if host.exists(_NSCD):
        yield ["--bind", os.devnull, _NSCD]
