"""Stand-in GPUs for a guest: the simulator's nvidia-smi, over a driver that forgets its settings and comes up late."""

import io
import tarfile
import tempfile
from pathlib import Path

from .. import simulator
from ..simulator.node import STATE

_LAB = "/opt/lab"
_NVIDIA_SMI = f"""#!/usr/bin/python3 -IS
import os, sys
if not os.path.exists({STATE!r}):
    sys.exit(9)
sys.path.insert(0, {_LAB!r})
from simulator.standin import run
run(__file__, "/usr/bin/nvidia-smi", "nvidia.smi")
"""
# A kernel module that does nothing, renamed. Loading it makes a real /sys/module/nvidia.
_MAKE_MODULE = f"""
import subprocess
with open(subprocess.check_output(["modinfo", "-n", "cordic"], text=True).strip(), "rb") as file:
    signed = file.read()
signature_length = int.from_bytes(signed[-32:-28], "big") + 40
with open("{_LAB}/nvidia.ko", "wb") as file:
    file.write(signed[:-signature_length].replace(b"cordic\\0", b"nvidia\\0"))
"""
_LOAD = f"mkdir -p /run/simulator && insmod {_LAB}/nvidia.ko && cp {_LAB}/machine {STATE}"
# Nothing orders this before the collection's unit, which therefore has to wait for the driver by itself.
_UNIT = f"[Service]\nExecStart=/bin/sh -c 'sleep 20 && {_LOAD}'\n"


def add_accelerators(guest):
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(fileobj=archive, mode="w") as tar:
        cluster = simulator.build(scratch, 1, "a800", customize=_keep_two_gpus)
        tar.add(f"{cluster.roots['node001']}{STATE}", "machine")
        tar.add(Path(simulator.__file__).parent, "simulator")
    guest.check_output(f"mkdir -p {_LAB} && tar -x -C {_LAB} && ln -s /run/simulator /var/lib/", archive.getvalue())
    guest.check_output("python3 -", _MAKE_MODULE.encode())
    guest.write("/usr/bin/nvidia-smi", _NVIDIA_SMI, 0o755)
    guest.write("/etc/systemd/system/late-driver.service", _UNIT)
    guest.check_output(f"ln -s ../late-driver.service /etc/systemd/system/multi-user.target.wants/ && {_LOAD}")


def reload_driver(guest):
    guest.check_output(f"rmmod nvidia && {_LOAD}")


def _keep_two_gpus(machine):
    del machine.accelerators[2:]
