"""Lists of node names as ranges: `gpu[01-12,15]`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from ...module_utils._base.text import natural_key

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)")
_BRACKETS = re.compile(r"\[(\d{1,5}(?:[-:]\d{1,5})?(?:,\s*\d{1,5}(?:[-:]\d{1,5})?)*)\]")


def compress(names: Iterable[str]) -> str:
    families: dict[tuple[str, str], list[str]] = {}
    for name in sorted(set(names), key=natural_key):
        # The number that counts is in the first label: gpu01.pod2.example
        label, dot, domain = name.partition(".")
        match = _NUMBERED.fullmatch(name if label.isdigit() else label)
        if match:
            suffix = match[3] if label.isdigit() else match[3] + dot + domain
            families.setdefault((match[1], suffix), []).append(match[2])
        else:
            families[name, "\0"] = []
    return ",".join(_family(prefix, numbers, suffix) for (prefix, suffix), numbers in families.items())


def for_slurm(names: Iterable[str]) -> str:
    """Slurm takes a range only at the end of a name, so `gpu[01-02]-ib` must be spelled out."""
    distinct = set(names)
    ranged = {name for name in distinct if name[-1].isdigit() and "." not in name}
    return ",".join(filter(None, (compress(ranged), *sorted(distinct - ranged, key=natural_key))))


def _family(prefix: str, numbers: list[str], suffix: str) -> str:
    if len(numbers) < 2:
        return f"{prefix}{numbers[0]}{suffix}" if numbers else prefix
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return f"{prefix}[{','.join(run[0] if len(run) == 1 else f'{run[0]}-{run[-1]}' for run in runs)}]{suffix}"


@cache
def expand(entry: str) -> tuple[str, ...]:
    """The names in one entry. Ansible's `[01:12]` works too."""
    match = _BRACKETS.search(entry)
    if not match:
        return (entry,)
    spans = [re.split("[-:]", span.strip()) for span in match[1].split(",")]
    numbers = [str(n).zfill(len(span[0])) for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]
    return tuple(entry[: match.start()] + number + rest for number in numbers for rest in expand(entry[match.end() :]))
