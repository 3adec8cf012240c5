"""SSH between the nodes of one run, with no use of the system's sshd, its configuration or anyone's keys.

Each node makes one key for the run, and its private half never leaves the session's folder. The head logs in with its
key; the others use theirs as host key.
"""

from __future__ import annotations

import os
import pwd
import re

from .._jobs import wait_until
from .options import PUBLIC_KEY, SETUP, LaunchError, Member, Options
from .place import UNLOCKED_ROOT, ContainerPlace, Place
from .session import Session, shell_words

_ADVICE = "install OpenSSH's server and client"


def make_key(place: Place) -> str:
    """Return the public half. ECDSA, because a node in FIPS mode refuses Ed25519."""
    keygen = place.require("ssh-keygen", advice=_ADVICE)
    argv = [keygen, "-q", "-t", "ecdsa", "-b", "256", "-N", "", "-C", "", "-f", place.session.path("key")]
    result = place.run(place.session.tethered(argv))
    public_key = PUBLIC_KEY.match(place.session.read("key.pub"))
    if not public_key:
        raise LaunchError(result.reason or "ssh-keygen made no key", SETUP)
    return public_key.group()


def serve(place: Place, options: Options, head: Member) -> None:
    """Start an sshd that admits only the head, and wait until it listens."""
    session = place.session
    sshd = place.require("sshd", advice=_ADVICE)
    session.write("authorized_keys", [f'restrict,from="{head.address}" {head.public_key}'])
    # sshd empties the environment, and an image's MPI often depends on it.
    restore = ["request=$SSH_ORIGINAL_COMMAND", shell_words([".", session.path("environment")])]
    session.write("login", [*restore, f'exec {shell_words(session.tethered(["sh", "-c"]))} "$request"'])
    config = session.write("sshd_config", _server_config(place, options))
    daemon = shell_words(session.tethered([*_with_own_root_account(place), sshd, "-D", "-e", "-f", config]))
    script = [
        shell_words(["cd", session.path()]),
        'export HOME="$PWD" TMPDIR="$PWD/tmp"',
        "export -p >environment",
        f"{{ {daemon}; : >sshd.ended; }} </dev/null >sshd.log 2>&1 &",
    ]
    result = place.run(["sh", session.write("serve", script)])
    if result.ok:
        wait_until(lambda: session.has("sshd.pid") or session.has("sshd.ended"), place.host.timeout_s)
    if session.has("sshd.ended") or not session.has("sshd.pid"):
        said = result.reason or " ".join(session.read("sshd.log").split())[-300:] or "it said nothing"
        raise LaunchError(f"the private sshd did not start on {options.address} port {options.port}: {said}", SETUP)


def write_client_config(place: Place, options: Options) -> str:
    session = place.session
    known = [f"[{peer.address}]:{options.port},{peer.address} {peer.public_key}" for peer in options.members]
    settings = {
        "User": _user(place),
        "Port": options.port,
        "BindAddress": options.address,
        "IdentityFile": _quoted(session, "key"),
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": f'"{session.write("known_hosts", known)}"',
        "GlobalKnownHostsFile": "/dev/null",
        "StrictHostKeyChecking": "yes",
        "CheckHostIP": "no",
        "BatchMode": "yes",
        "ConnectTimeout": 30 + len(options.members) // 8,
        "ServerAliveInterval": 15,
        "LogLevel": "ERROR",
    }
    return session.write("ssh_config", (f"{name} {value}" for name, value in settings.items()))


def _server_config(place: Place, options: Options) -> list[str]:
    session = place.session
    settings = {
        "ListenAddress": f"{options.address}:{options.port}",
        "HostKey": _quoted(session, "key"),
        "PidFile": _quoted(session, "sshd.pid"),
        "AuthorizedKeysFile": _quoted(session, "authorized_keys"),
        "AllowUsers": _user(place),
        "PermitRootLogin": "prohibit-password",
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


def _quoted(session: Session, name: str) -> str:
    return f'"{session.path(name)}"'


def _user(place: Place) -> str:
    return "root" if isinstance(place, ContainerPlace) else pwd.getpwuid(os.geteuid()).pw_name


def _with_own_root_account(place: Place) -> list[str]:
    """sshd refuses a locked account even with a key, and needs a login shell.

    Where root has been disabled in those ways, sshd gets a mount namespace with a root entry of its own. The node's
    files stay as they are, and every other process still sees them.
    """
    host, session = place.host, place.session
    accounts = host.read("/etc/passwd") or ""
    is_locked = re.search(r"^root:!", host.read("/etc/shadow") or "", re.MULTILINE)
    has_no_shell = re.search(r"^root:.*/(nologin|false)$", accounts, re.MULTILINE)
    if isinstance(place, ContainerPlace) or not (is_locked or has_no_shell):
        return []
    others = [line for line in accounts.splitlines() if not line.startswith("root:")]
    files = {"passwd": [f"root:x:0:0::{session.path()}:/bin/sh", *others], "shadow": [UNLOCKED_ROOT]}
    mounts = [
        shell_words([place.require("mount"), "--bind", session.write(name, lines), host.path(f"/etc/{name}")])
        for name, lines in files.items()
    ]
    unshare = [place.require("unshare"), "--mount", "--propagation", "slave"]
    return [*unshare, "sh", "-c", " && ".join([*mounts, 'exec "$@"']), "sh"]
