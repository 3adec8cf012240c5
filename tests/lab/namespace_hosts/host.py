"""One namespace host, as a test sees it."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import testinfra.backend.base
import testinfra.host

from .keeper import first_process, remove_cgroup

_HERE = Path(__file__).resolve().parent
_DROPPED_CAPABILITIES = "-sys_module,-sys_time,-sys_rawio,-sys_boot,-mknod,-syslog,-audit_control,-audit_read"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_BOOT_TIMEOUT_S = 300


def wait_until(condition, what, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return value


def _shown_folders():
    """The checkout and the controller's Python, so that stand-ins and PyTorch run on the hosts."""
    folders = {Path(folder).resolve() for folder in (_HERE.parents[2], sys.prefix, sys.base_prefix)} - {Path("/usr")}
    return sorted(folder for folder in folders if folders.isdisjoint(folder.parents))


class _Backend(testinfra.backend.base.BaseBackend):
    NAME = "namespace"

    def __init__(self, host):
        super().__init__(host.name)
        self._host = host

    def run(self, command, *args, **_):
        command = self.get_command(command, *args)
        done = subprocess.run(self._host.argv(command), stdin=subprocess.DEVNULL, capture_output=True, timeout=900)
        return self.result(done.returncode, self.encode(command), done.stdout, done.stderr)


class LabHost(testinfra.host.Host):
    """A testinfra host whose commands run as root and need no network: `run`, `check_output`, `file`, `service`."""

    def __init__(self, lab, name, address):
        self.name, self.address = name, address
        self._lab = lab
        self._folder = lab.folder / "hosts" / name
        self._cgroup = lab.cgroup / name
        self._pid_file = lab.folder / f"{name}.pid"
        self._launcher = None
        super().__init__(_Backend(self))

    @property
    def pid(self):
        pid = int(self._pid_file.read_text())
        # If the number had passed to another process, a test's commands would run on the machine itself.
        if f"/{self._lab.cgroup.name}/{self.name}" not in Path(f"/proc/{pid}/cgroup").read_text():
            raise ProcessLookupError(f"{self.name} is not running")
        return pid

    def argv(self, command):
        """The arguments that run a shell command on the host, for `subprocess`."""
        enter = ["nsenter", f"--target={self.pid}", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]
        confine = ["setpriv", f"--bounding-set={_DROPPED_CAPABILITIES}"]
        return [*enter, *confine, "env", "-i", f"PATH={_PATH}", "HOME=/root", "sh", "-c", command]

    def write(self, path, content, mode=0o644):
        target, folder = shlex.quote(path), shlex.quote(os.path.dirname(path))
        command = f"mkdir -p {folder} && cat > {target} && chmod {mode:o} {target}"
        subprocess.run(self.argv(command), input=content, text=True, check=True)

    def watch_for_a_reload(self, name):
        """Returns a function that tells. It renames a running unit on disk, which systemd sees only when it reloads."""
        self.write("/etc/systemd/system/dbus.service.d/watch.conf", f"[Unit]\nDescription={name}\n")
        return lambda: self.check_output("systemctl show dbus --property=Description --value") == name

    def reboot(self):
        """Cut the power and start again. Files stay; processes, /run and firewall rules do not."""
        self.stop()
        self.start()
        self.wait_for_boot()

    def start(self):
        self._cgroup.mkdir(parents=True)
        join_cgroup = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup]
        unshare = ["unshare", "--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--fork", "--kill-child"]
        boot = ["sh", _HERE / "boot.sh", self._lab.tree, self._folder, *_shown_folders()]
        with self._log.open("w") as log:
            self._launcher = subprocess.Popen(
                [*self._lab.inside, *join_cgroup, *unshare, *boot],
                env={"PATH": f"{_PATH}:/sbin:/bin", "DROPPED_CAPABILITIES": _DROPPED_CAPABILITIES},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_for_boot(self):
        pid = wait_until(self._systemd, f"{self.name} to start", _BOOT_TIMEOUT_S)
        self._pid_file.write_text(str(pid))
        wait_until(self._is_up, f"{self.name} to finish booting", _BOOT_TIMEOUT_S)

    def stop(self):
        if self._pid_file.exists():
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                os.kill(self.pid, signal.SIGKILL)
            self._pid_file.unlink()
        if self._launcher:
            self._launcher.wait(120)
        remove_cgroup(self._cgroup)
        self._lab.disconnect(self)

    @property
    def _log(self):
        return self._lab.folder / f"{self.name}.log"

    def _systemd(self):
        if self._launcher.poll() is not None:
            raise RuntimeError(f"{self.name} did not start: {self._log.read_text()}")
        unshare = first_process(self._launcher.pid)
        pid = unshare and first_process(unshare)
        # Only now has the host left the machine's root, so that it is safe to run commands in it.
        return pid if pid and Path(f"/proc/{pid}/comm").read_text() == "systemd\n" else None

    def _is_up(self):
        return self.run("systemctl is-system-running --wait").stdout.strip() in ("running", "degraded")
