"""The guests' disk, kernel and firmware table, built once into the cache. Each guest writes to a copy of its own."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from ..namespace_hosts.image import Image
from ..root_tree import cache_folder, root_tree

MANAGEMENT_SUBNET, FABRIC_SUBNET = "198.18.0.0/24", "198.19.0.0/24"
RAIL, RAIL_INTERFACE = "mlx5_0", "rail0"
NAMES = ("node001", "node002")

_HERE = Path(__file__).resolve().parent
_PACKAGES = ("linux-image-amd64", "udev", "rdma-core", "ibverbs-providers", "docker.io")
_UNITS = "etc/systemd/system"
_DISABLED = ("containerd", "docker", "firewalld", "munge", "slurmctld", "slurmd", "ufw")
_MASKED = ("systemd-networkd-wait-online.service", "timers.target", "getty.target", "ldconfig.service")
_RAIL_UNIT = f"""[Unit]
After=systemd-networkd.service sys-subsystem-net-devices-{RAIL_INTERFACE}.device
Wants=sys-subsystem-net-devices-{RAIL_INTERFACE}.device

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/rdma link add {RAIL} type rxe netdev {RAIL_INTERFACE}
"""
_PACK = """
set -e; tree=$1 folder=$2 release=$3
mount -t overlay overlay -o "lowerdir=$tree,upperdir=$folder/upper,workdir=$folder/work" "$folder/root"
chroot "$folder/root" mkinitramfs -o /initrd "$release"
mv "$folder/root/initrd" "$folder/initrd"
mke2fs -q -t ext4 -d "$folder/root" "$folder/disk.raw" 6G
"""


def address(subnet, number):
    return subnet.replace(".0/24", f".{10 + number}")


def mac(network, number):
    return f"52:54:00:00:{network:02x}:{number:02x}"


def base_folder():
    """Holds disk.raw, kernel, initrd, pstates.aml and the key with which the guests let root and the user in."""
    tree = root_tree(_PACKAGES)
    recipe = b"".join(path.read_bytes() for path in (Path(__file__), _HERE / "pstates.asl"))
    folder = cache_folder() / f"vm-{hashlib.sha256(tree.name.encode() + recipe).hexdigest()[:12]}"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            _build(tree, draft)
            draft.rename(folder)
    return folder


def _build(tree, folder):
    scratch = [folder / name for name in ("upper", "work", "root")]
    for path in scratch:
        path.mkdir(parents=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    (folder / "known_hosts").write_text("* " + (tree / "etc/ssh/ssh_host_ed25519_key.pub").read_text())
    (kernel,) = tree.glob("boot/vmlinuz-*")
    release = kernel.name.removeprefix("vmlinuz-")
    image = Image(tree, folder / "upper")
    image.add_login((folder / "key.pub").read_text())
    image.write("root/.ssh/authorized_keys", (folder / "key.pub").read_text(), 0o600)
    _add_system(image)
    _add_networks(image)
    subprocess.run(["unshare", "--mount", "sh", "-c", _PACK, "pack", tree, folder, release], check=True)
    shutil.copy(kernel, folder / "kernel")
    subprocess.run(["iasl", "-vs", "-p", folder / "pstates", _HERE / "pstates.asl"], check=True, capture_output=True)
    for path in scratch:
        shutil.rmtree(path)


def _add_system(image):
    image.delete("etc/hostname")  # The kernel's command line names each guest.
    image.write("etc/resolv.conf", "")
    image.write("etc/fstab", "/dev/vda / ext4 defaults 0 0\n")
    image.write("etc/initramfs-tools/conf.d/lab", "MODULES=list\n")
    image.write("etc/initramfs-tools/modules", "virtio_pci\nvirtio_blk\next4\ncrc32c_generic\n")
    image.write("etc/modules-load.d/lab.conf", "acpi_cpufreq\nrdma_rxe\n")
    # Emulation on a busy machine can take longer over a step than systemd likes.
    image.write(
        "etc/systemd/system.conf.d/lab.conf", "[Manager]\nDefaultTimeoutStartSec=900\nDefaultDeviceTimeoutSec=900\n"
    )
    image.delete(f"{_UNITS}/sockets.target.wants/docker.socket")
    for name in _DISABLED:
        image.delete(f"{_UNITS}/multi-user.target.wants/{name}.service")
    for unit in _MASKED:
        image.link(f"{_UNITS}/{unit}", "/dev/null")


def _add_networks(image):
    """The controller comes in through `access`, which leads nowhere else. `management` and the rail join the guests."""
    hosts = [f"{address(MANAGEMENT_SUBNET, number)} {name}\n" for number, name in enumerate(NAMES, 1)]
    image.write("etc/hosts", "".join(["127.0.0.1 localhost\n", *hosts]))
    for number in range(1, len(NAMES) + 1):
        interfaces = {
            "access": "10.0.2.15",
            "management": address(MANAGEMENT_SUBNET, number),
            RAIL_INTERFACE: address(FABRIC_SUBNET, number),
        }
        for network, (name, own_address) in enumerate(interfaces.items()):
            stem, match = f"etc/systemd/network/10-{name}-{number}", f"[Match]\nMACAddress={mac(network, number)}\n"
            image.write(f"{stem}.link", f"{match}[Link]\nName={name}\n")
            image.write(f"{stem}.network", f"{match}[Network]\nAddress={own_address}/24\nLinkLocalAddressing=no\n")
    image.write(f"{_UNITS}/rail.service", _RAIL_UNIT)
    wants = f"{_UNITS}/multi-user.target.wants"
    image.link(f"{wants}/rail.service", f"/{_UNITS}/rail.service")
    image.link(f"{wants}/systemd-networkd.service", "/lib/systemd/system/systemd-networkd.service")
