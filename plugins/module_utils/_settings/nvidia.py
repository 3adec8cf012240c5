"""What the settings of NVIDIA GPUs have in common."""

from __future__ import annotations

from typing import Sequence

from .._host import Host
from .._vendors.base import DeviceError
from .._vendors.nvidia.probe import read_gpus, smi_command
from .._vendors.nvidia.smi_xml import NvidiaGpu
from . import boot
from .actions import Command
from .clock_lock import DRIVER_MODULE
from .errors import SettingError
from .setting import Setting


class NvidiaSetting(Setting):
    def current(self, host: Host) -> dict[str, str]:
        try:
            return super().current(host)
        except SettingError:
            if host.exists(DRIVER_MODULE):
                raise
            return {}  # The driver took its settings with it, so a restore has only our files to remove.

    def boot_preamble(self, host: Host) -> list[str]:
        return boot.wait_for_driver(host, smi_command(host, "-L"))


def gpus_of(host: Host) -> list[NvidiaGpu]:
    try:
        return read_gpus(host).devices
    except DeviceError as error:
        raise SettingError(f"cannot read the GPUs: {error}") from error


def smi_setter(host: Host, addresses: Sequence[str], *arguments: str) -> Command:
    """By bus address, which outlives a reboot and a swapped card. Without -eow a refusal would exit with 0."""
    return Command(smi_command(host, "-i", ",".join(addresses), *arguments, "-eow"))
