"""df, in the POSIX format."""

from ..standin import Refusal, parse_options

_SIZE_KIB = 1843621880
_INODES = 117137408


def device_of(machine, mount):
    return f"/dev/nvme{list(machine.disks).index(mount)}n1p1"


def main(node, name, args):
    options, paths = parse_options(
        args, "-P -k -i -l", "-x", lambda argument: Refusal(f"df: invalid option -- '{argument.lstrip('-')}'")
    )
    if "-P" not in options or paths:
        raise Refusal("df: the stand-in lists only all file systems, with -P")
    if "-i" in options:
        _inodes(node.machine)
        return
    print("Filesystem     1024-blocks       Used  Available Capacity Mounted on")
    if "tmpfs" not in options.every("-x"):
        print("tmpfs            211341212       4120  211337092       1% /run")
    for mount, percent in node.machine.disks.items():
        used = _SIZE_KIB * percent // 100
        print(f"{device_of(node.machine, mount)} {_SIZE_KIB:11} {used:10} {_SIZE_KIB - used:10} {percent:7}% {mount}")


def _inodes(machine):
    print("Filesystem        Inodes   IUsed     IFree IUse% Mounted on")
    print("/dev/nvme0n1p15        0       0         0     - /boot/efi")
    for mount in machine.disks:
        percent = machine.inodes.get(mount, 2)
        used = _INODES * percent // 100
        print(f"{device_of(machine, mount)} {_INODES} {used:7} {_INODES - used:9} {percent:4}% {mount}")
