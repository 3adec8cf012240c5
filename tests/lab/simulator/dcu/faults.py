"""Faults of DCU servers."""

from .. import SimulationError
from ..registry import fault
from .card import DcuDriver


def _driver(machine):
    if not isinstance(machine.driver, DcuDriver):
        raise SimulationError(f"{machine.name} has no DCUs")
    return machine.driver


def _card(machine, device):
    _driver(machine)
    return machine.pick_accelerator(device)


@fault
def dcu_unhealthy(machine, device):
    """a DCU fails hy-smi's health check"""
    _card(machine, device).healthy = False


@fault
def dcu_hot(machine, device):
    """an idle DCU is at 97 C"""
    _card(machine, device).temperature_c = 97


@fault
def dcu_memory_errors(machine, device):
    """a DCU has had uncorrected memory errors"""
    _card(machine, device).uncorrected_errors = 3


@fault
def dcu_low_level(machine, device):
    """a DCU was left at its low performance level"""
    _card(machine, device).level = "low"


@fault
def dcu_no_peer_access(machine, device):
    """a DCU cannot reach the memory of the others"""
    _card(machine, device).peer_access = False


@fault
def dcu_driver_unloaded(machine):
    """the DCUs are on PCI, but their driver is not loaded"""
    _driver(machine).loaded = False


@fault
def dtk_mismatch(machine):
    """DTK is older than on the other nodes"""
    _driver(machine).dtk = "24.04.3"


@fault
def dcu_devices_closed(machine):
    """only root may open the DCUs' device files"""
    _driver(machine).device_mode = 0o600
