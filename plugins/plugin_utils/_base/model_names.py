"""Whether an accelerator is the model that an order names.

Orders and drivers spell one product differently: `H100 SXM5` is `NVIDIA H100 80GB HBM3`. So each vendor's `models.py`
says all that is known of a device, and every word of the order must be true of it.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

_COUNT = re.compile(
    r"^(\d{1,2}) ?[x*卡] ?|^([248]|10|16) (?=[a-z]{1,7}[ \d])(?!gb )"
    r"|\b([248]|10|16) ?(?:x(?=\d{2,3} ?g)|x (?=[a-z])|卡)"
    r"|(?:[ (,][x*] ?|(?<=\d\d)[x*])(\d)\)?$|(?<!sxm.)(?<!gen.)\b([248]|10|16)[ -]?(?:gpu|npu|dcu)s?\b"
)
_POWER = re.compile(r"\b(\d{2,4}) ?w(?:atts?)?\b")
_SPELLINGS = (
    (r"pci[ -]?e(?:xpress)?(?: ?(?:gen ?)?[3-6](?:\.0)?\b)?(?: x16\b)?", " pcie "),
    (r"(sxm|hbm)[ -]?(\de?)(?![\da-z])", r" \1\2 "),
    (r"(?<=\d)(?=sxm|nvl|hbm)|(?<=rtx)(?=\d)|(?<=ascend)(?=\d)", " "),
    (r"\b(\d),(\d{3})(?= ?g)", r"\1\2"),
    (r"\b(\d)\.(\d) ?tb\b", r"\g<1>\g<2>50gb"),  # 1.1 TB stands for anything up to 1.2
    (r"\b(\d+) ?g(?:i?b)?\b", r"\1gb"),
    # These make another product of the number before them.
    (r"(?<=\d{4})[ -]+(?=(?:d|ti|super)\b)|(?:(?<=k\d{3})|(?<=k\d{3}sm))[ _-]+(?=ai(?![a-z]))", ""),
)
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")
_NO_MEANING = {
    *("gpu", "gpus", "accelerator", "card", "module", "board", "baseboard", "ai", "processor", "memory", "edition"),
    *("with", "and", "tdp", "ecc", "passive", "显", "卡", "版"),
}
# Beside any word with a digit, these tell products apart. Of any other word we cannot know that it is false.
_TELLING = {
    *("nvl", "hgx", "dgx", "nvlink", "nvswitch", "grace", "ultra", "pro", "rtx", "sff", "server", "workstation"),
    *("volta", "turing", "ampere", "ada", "hopper", "blackwell", "nvidia", "amd", "huawei", "ascend", "hygon"),
}
_MEMORY_SIZE = re.compile(r"(\d+)gb")
_MEMORY_TYPE = re.compile(r"hbm|gddr")
_FORM = re.compile(r"sxm|pcie|oam")
# A word that may leave out the last digit or letter: SXM for SXM5, HBM3 for HBM3e, 910B for 910B3.
_OPEN_ENDED = re.compile(r"sxm|hbm\d?|gddr\d?|[39]10[a-z]?")
# ECC and firmware keep up to 7.5%: an A10G of 24 GB shows 22.2 GiB, and a B200 of 192 GB shows 179.
_LEAST_SHOWN, _MOST_SHOWN = 0.92, 1.02
_LARGEST_DEVICE_GB = 288


@dataclass(frozen=True)
class Model:
    words: str  # all that is true of it
    memory_mib: int | None
    # Words that name another product, unless the order has one of their values too.
    only_with: tuple[tuple[str, str], ...] = ()


def count_in(order: str) -> int | None:
    """Of `8x H100` or `HGX H100 8-GPU`."""
    match = _COUNT.search(_plain(order))
    return int(next(filter(None, match.groups()))) if match else None


def watts_in(order: str) -> float | None:
    match = _POWER.search(_plain(order))
    return float(match[1]) if match else None


def words_of(text: str) -> set[str]:
    text = _POWER.sub(" ", _COUNT.sub(" ", _plain(text)))
    for pattern, spelling in _SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return set(_WORD.findall(text)) - _NO_MEANING


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", re.sub(r"(?i)[\u00ae\u2122]|\((r|tm)\)", " ", text))
    return " ".join(re.sub("[\u2010-\u2015]", "-", text).replace("\u00d7", "x").lower().split())


@lru_cache(maxsize=64)
def fits(order: str, model: Model, count: int) -> bool | str:
    """If nothing speaks against it, but the node does not show all that the order says, the words left open."""
    wanted, known = words_of(order), words_of(model.words)
    if any(word in wanted and wanted.isdisjoint(others.split()) for word, others in model.only_with):
        return False
    # A board is also sold by the memory of all its devices.
    sizes = (int(size[1]) for size in map(_MEMORY_SIZE.fullmatch, wanted) if size)
    is_board = not wanted.isdisjoint({"hgx", "dgx"}) or (count_in(order) and max(sizes, default=0) > _LARGEST_DEVICE_GB)
    shares = (1, count) if is_board else (1,)
    answers = {word: _holds(word, known, model.memory_mib, shares) for word in sorted(wanted - known)}
    left_open = ", ".join(word for word, holds in answers.items() if holds is None)
    return False not in answers.values() and (left_open or True)


def _holds(word: str, known: set[str], memory_mib: int | None, shares: tuple[int, ...]) -> bool | None:
    if size := _MEMORY_SIZE.fullmatch(word):
        sold = int(size[1]) * 1024
        return (
            any(_LEAST_SHOWN * sold <= memory_mib * it <= _MOST_SHOWN * sold for it in shares) if memory_mib else None
        )
    if _OPEN_ENDED.fullmatch(word) and any(other.startswith(word) for other in known):
        return True
    if _MEMORY_TYPE.match(word):
        # It is listed wherever it tells two products apart.
        return not any(map(_MEMORY_TYPE.match, known))
    if _FORM.match(word):
        return False if any(map(_FORM.match, known)) else None
    return False if word in _TELLING or any(map(str.isdigit, word)) else None
