"""Profiles and faults, which register themselves in any `profiles.py` or `faults.py` of this package."""

import importlib
from pathlib import Path

from . import SimulationError

PROFILES = {}
FAULTS = {}


def profile(function):
    """Register `function(machine)`. Its docstring is its line in --help, and `_` in its name becomes `-`."""
    PROFILES[function.__name__.replace("_", "-")] = function
    return function


def fault(function):
    """Register `function(machine)` or `function(machine, device)`. Its docstring is its line in --help."""
    FAULTS[function.__name__] = function
    return function


def takes_device(function):
    return function.__code__.co_argcount > 1


def discover():
    package = Path(__file__).parent
    for path in sorted([*package.rglob("profiles.py"), *package.rglob("faults.py")], key=lambda p: (len(p.parts), p)):
        importlib.import_module(".".join([__package__, *path.relative_to(package).with_suffix("").parts]))


def look_up(table, kind, name):
    if name not in table:
        import difflib

        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, table, 1))
        raise SimulationError(f"There is no {kind} {name!r}.{hint} --help lists them.")
    return table[name]
