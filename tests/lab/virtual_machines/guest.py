"""One QEMU guest, as a test sees it."""

import shlex
import subprocess
from pathlib import Path

from ..namespace_hosts.host import wait_until
from . import disk

BRIDGES = ("0000:00:10.0", "0000:00:11.0", "0000:00:12.0")  # root ports with ACS; the rail is behind the first
_BOOT_TIMEOUT_S = 1800
_KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 quiet mitigations=off intel_iommu=on iommu=pt"


class Guest:
    def __init__(self, number, base, folder, ssh_port):
        self.number, self.name, self.ssh_port = number, disk.NAMES[number - 1], ssh_port
        self.address = disk.address(disk.MANAGEMENT_SUBNET, number)
        self.ssh_options = ["-F", "none", "-i", str(base / "key"), "-o", f"UserKnownHostsFile={base}/known_hosts"]
        self._base, self._stem = base, Path(folder, self.name)
        self._qemu = None

    def run(self, command, stdin=b"", timeout_s=1800):
        """Run a shell command as root. Returns a `CompletedProcess` with text."""
        options = [*self.ssh_options, "-o", "BatchMode=yes", "-o", "ConnectTimeout=60", "-p", str(self.ssh_port)]
        argv = ["ssh", *options, "root@127.0.0.1", command]
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=timeout_s)
        done.stdout, done.stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        return done

    def check_output(self, command, stdin=b""):
        done = self.run(command, stdin)
        assert done.returncode == 0, f"{self.name}: {command}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, path, content, mode=0o644):
        target = shlex.quote(path)
        command = f'mkdir -p "$(dirname {target})" && cat > {target} && chmod {mode:o} {target}'
        self.check_output(command, content.encode() if isinstance(content, str) else content)

    def start(self, wires):
        """`wires` has, for the management network and the rail, this guest's UDP port and its peer's."""
        backing = ["-b", self._base / "disk.raw", "-F", "raw"]
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", *backing, f"{self._stem}.qcow2"], check=True)
        # The guest ends with the test process, however that ends.
        argv = ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", *self._machine(), *self._networks(wires)]
        self._qemu = subprocess.Popen(argv, stdin=subprocess.DEVNULL)

    def wait_for_boot(self, earlier_boot_id=None):
        def has_booted():
            if self._qemu.poll() is not None:
                raise RuntimeError(f"QEMU ended with {self._qemu.returncode}; see {self._stem}.serial")
            return self._boot_id() not in ("", earlier_boot_id)

        wait_until(has_booted, f"{self.name} to boot", _BOOT_TIMEOUT_S)
        self.run("systemctl is-system-running --wait")

    def reboot(self):
        """A real reboot: the emulated devices are reset, and the kernel starts again."""
        boot_id = self._boot_id()
        self.run("systemctl reboot")
        self.wait_for_boot(boot_id)

    def stop(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def _boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id").stdout.strip()

    def _machine(self):
        base = self._base
        # Software emulation runs everywhere; /dev/kvm can exist and still not work in a nested machine.
        options = ["-accel", "tcg", "-M", "q35", "-cpu", "Nehalem", "-m", "1536", "-nodefaults", "-display", "none"]
        options += ["-device", "intel-iommu,intremap=off", "-acpitable", f"file={base}/pstates.aml"]
        options += ["-kernel", f"{base}/kernel", "-initrd", f"{base}/initrd"]
        options += [
            "-append",
            f"{_KERNEL_OPTIONS} systemd.hostname={self.name}",
            "-serial",
            f"file:{self._stem}.serial",
        ]
        options += ["-drive", f"file={self._stem}.qcow2,if=virtio,cache=unsafe"]
        for index, bridge in enumerate(BRIDGES):
            options += ["-device", f"pcie-root-port,id=port{index},chassis={index + 1},addr=0x{bridge[8:10]}"]
        return options

    def _networks(self, wires):
        backends = [f"user,restrict=on,hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"]
        backends += [f"socket,localaddr=127.0.0.1:{own},udp=127.0.0.1:{peer}" for own, peer in wires]
        options = []
        for network, backend in enumerate(backends):
            bus = ",bus=port0" if network == len(backends) - 1 else ""
            card = f"virtio-net-pci,netdev=net{network},mac={disk.mac(network, self.number)},romfile={bus}"
            options += ["-netdev", f"{backend},id=net{network}", "-device", card]
        return options
