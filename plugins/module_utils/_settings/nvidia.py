"""What the settings of NVIDIA GPUs have in common."""

from __future__ import annotations

from typing import Sequence

from .._base.errors import SettingError
from .._base.host import Host
from .._base.process import CommandResult
from .._vendors.base import DeviceError
from .._vendors.nvidia.probe import read_gpus, smi_command
from .._vendors.nvidia.smi_xml import NvidiaGpu
from . import boot
from .clock_lock import DRIVER_MODULE
from .setting import Command, Setting

_REFUSAL = "Treating as warning"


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
        return read_gpus(host)
    except DeviceError as error:
        raise SettingError(f"cannot read the GPUs: {error}") from error


class UnsupportedError(SettingError):
    """The driver does not have this setting for a GPU, and has left that GPU as it was."""


class SmiSetter(Command):
    """Names GPUs by bus address, which outlives a reboot and a swapped card.

    nvidia-smi exits with 0 when the driver refuses. Its -eow would change that, but 535 rejects it beside any setter.
    """

    def __init__(self, host: Host, addresses: Sequence[str], *arguments: str) -> None:
        super().__init__(smi_command(host, "-i", ",".join(addresses), *arguments))

    def check(self, result: CommandResult) -> None:
        super().check(result)
        before, refusal, _after = result.stdout.partition(_REFUSAL)
        if refusal:
            reason = before.strip().rpartition("\n")[2].rstrip(".")
            raise UnsupportedError(f"`{result.command}` was refused: {reason}")

    def shell(self, host: Host) -> str:
        show = 'printf "%s\\n" "$said"'
        was_accepted = f'case $said in *"{_REFUSAL}"*) false ;; esac'
        return f'{{ said=$({super().shell(host)}); status=$?; {show}; [ "$status" = 0 ] && {was_accepted}; }}'
