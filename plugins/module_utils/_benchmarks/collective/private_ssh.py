"""SSH between the nodes of one run, with no use of the system's sshd, its configuration or anyone's keys.

Each node makes one key for the run, and its private half never leaves the session's folder. The head logs in with its
key; the others use theirs as host key. sshd has no privilege, so it can give the head nothing but its own account.
"""

from __future__ import annotations

import os
import re
from typing import Iterator

from ..._base.jobs import wait_until
from .options import PUBLIC_KEY, SETUP, LaunchError, LaunchOptions, Member
from .place import ContainerPlace, Place
from .session import shell_words

_ADVICE = "install OpenSSH's server and client"
_NSCD = "/var/run/nscd/socket"


def make_key(place: Place) -> str:
    """Return the public half. ECDSA, because a node in FIPS mode refuses Ed25519."""
    keygen = place.require("ssh-keygen", advice=_ADVICE)
    argv = [keygen, "-q", "-t", "ecdsa", "-b", "256", "-N", "", "-C", "", "-f", _in_home(place, "key")]
    result = place.run(place.session.tethered(argv))
    public_key = PUBLIC_KEY.match(place.session.read(f"{place.home}/key.pub"))
    if not public_key:
        raise LaunchError(result.reason or "ssh-keygen made no key", SETUP)
    return public_key.group()


def serve(place: Place, options: LaunchOptions, head: Member) -> None:
    """Start an sshd that admits only the head, and wait until it listens."""
    session = place.session
    sshd = place.require("sshd", advice=_ADVICE)
    session.write("authorized_keys", [f'restrict,from="{head.address}" {head.public_key}'])
    # sshd empties the environment, and an image's MPI often depends on it.
    restore = ["request=$SSH_ORIGINAL_COMMAND", shell_words([".", _in_home(place, "environment")])]
    session.write("login", [*restore, f'exec {shell_words(session.tethered(["sh", "-c"]))} "$request"'])
    config = session.write("sshd_config", _server_config(place, options))
    daemon = shell_words(session.tethered([sshd, "-D", "-e", "-f", config]))
    script = [
        shell_words(["cd", _in_home(place)]),
        'export HOME="$PWD" TMPDIR="$PWD"',
        "export -p >environment",
        f"{{ {daemon}; : >sshd.ended; }} </dev/null >sshd.log 2>&1 &",
    ]
    result = place.host.run([*_with_own_entry(place), *place.command(["sh", session.write("serve", script)])])
    pid, ended, log = (f"{place.home}/sshd.{name}" for name in ("pid", "ended", "log"))
    if result.ok:
        wait_until(lambda: session.has(pid) or session.has(ended), place.host.timeout_s)
    if session.has(ended) or not session.has(pid):
        said = result.reason or " ".join(session.read(log).split())[-300:] or "it said nothing"
        raise LaunchError(f"the private sshd did not start on {options.address} port {options.port}: {said}", SETUP)


def write_client_config(place: Place, options: LaunchOptions) -> str:
    session = place.session
    known = [f"[{peer.address}]:{options.port},{peer.address} {peer.public_key}" for peer in options.members]
    settings = {
        "User": place.account.name,
        "Port": options.port,
        "BindAddress": options.address,
        "IdentityFile": _quoted(_in_home(place, "key")),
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


def _server_config(place: Place, options: LaunchOptions) -> list[str]:
    session = place.session
    settings = {
        "ListenAddress": f"[{options.address}]:{options.port}",
        "HostKey": _quoted(_in_home(place, "key")),
        "PidFile": _quoted(_in_home(place, "sshd.pid")),
        "AuthorizedKeysFile": _quoted(session.path("authorized_keys")),
        "AllowUsers": place.account.name,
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


def _in_home(place: Place, name: str = "") -> str:
    return place.session.path(f"{place.home}/{name}")


def _with_own_entry(place: Place) -> list[str]:
    """sshd refuses a locked account even with a key, needs a login shell, and would enter the account's home.

    So it gets a mount namespace with an entry of its own for the account. The node's files stay as they are, and every
    other process still sees them. A container has such an entry already.
    """
    if isinstance(place, ContainerPlace) or not place.account.is_switched_to:
        return []
    unshare = ["unshare", "--mount", "--propagation", "slave", "sh", "-c"]
    tried = place.host.run([*unshare, ":"])
    if tried.ok:
        mounts = [shell_words(["mount", "-n", *arguments]) for arguments in _mounts(place)]
        return [*unshare, " && ".join([*mounts, 'exec "$@"']), "sh"]
    if place.account.has_shell:
        return []
    reason = f"{place.account.name} has no login shell and cannot be lent one ({tried.reason})"
    raise LaunchError(f"{reason}; name an account that has one in readiness_launcher_user", SETUP)


def _mounts(place: Place) -> Iterator[list[str]]:
    host, session = place.host, place.session
    if host.exists("/etc/nologin"):  # With it, sshd admits only root. A link to nothing hides it.
        host.make_dirs(f"{session.folder}/etc")
        os.chmod(session.path("etc"), 0o755)
        host.make_link(f"{session.folder}/etc/nologin", "/nonexistent/nologin")
        yield ["-t", "overlay", "-o", f"ro,lowerdir={session.path('etc')}:/etc", "overlay", "/etc"]
    entries = [place.account.passwd_line(_in_home(place)), host.read("/etc/passwd") or ""]
    yield ["--bind", session.write("passwd", entries), "/etc/passwd"]
    # sssd, systemd and nscd would each answer with the real entry.
    sources = host.read("/etc/nsswitch.conf")
    if sources is not None:
        others = re.sub(r"(?m)^\s*(passwd|shadow)\s*:.*$", "", sources)
        yield ["--bind", session.write("nsswitch", ["passwd: files", "shadow: files", others]), "/etc/nsswitch.conf"]
    if host.exists(_NSCD):
        yield ["--bind", os.devnull, _NSCD]
