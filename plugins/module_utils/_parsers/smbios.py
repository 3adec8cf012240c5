"""The firmware's table of memory modules: SMBIOS structures of type 17, after DMTF's DSP0134."""

from __future__ import annotations

from typing import Iterator

_MEMORY_DEVICE, _END = 17, 127
_SIZE_AT, _SLOT_AT, _BANK_AT, _EXTENDED_SIZE_AT = 0x0C, 0x10, 0x11, 0x1C
_SEE_EXTENDED, _IN_KIB = 0x7FFF, 0x8000


def memory_modules(table: bytes) -> dict[str, int]:
    """The MiB in each slot that holds a module. A size that the firmware does not know is 0."""
    slots = []
    for fields, strings in _structures(table):
        if fields[0] == _MEMORY_DEVICE and len(fields) > _BANK_AT:
            slot, bank = (strings[it - 1] if 0 < it <= len(strings) else "" for it in fields[_SLOT_AT : _BANK_AT + 1])
            slots.append((slot, bank, _size_mib(fields)))
    # Some boards call a slot "DIMM 0" in every channel, and name the channel as its bank.
    needs_bank = len({slot for slot, _bank, _size in slots}) < len(slots)
    names = [f"{bank} {slot}".strip() if needs_bank else slot for slot, bank, _size in slots]
    if len(set(names)) < len(names) or not all(names):
        names = [f"{name} #{position}".strip() for position, name in enumerate(names)]
    return {name: size for name, (_slot, _bank, size) in zip(names, slots) if size is not None}


def _size_mib(fields: bytes) -> int | None:
    size = int.from_bytes(fields[_SIZE_AT : _SIZE_AT + 2], "little")
    if size == _SEE_EXTENDED and len(fields) >= _EXTENDED_SIZE_AT + 4:
        return int.from_bytes(fields[_EXTENDED_SIZE_AT : _EXTENDED_SIZE_AT + 4], "little")
    return 0 if size & _IN_KIB else size or None


def _structures(table: bytes) -> Iterator[tuple[bytes, list[str]]]:
    """Each has its type, its length and its fields, and then strings that two zero bytes end."""
    start = 0
    while start + 4 <= len(table) and table[start] != _END and table[start + 1] >= 4:
        strings_at = start + table[start + 1]
        end = table.find(b"\0\0", strings_at)
        if end < 0:
            return
        strings = table[strings_at:end].decode(errors="replace").split("\0")
        yield table[start:strings_at], [it.strip() for it in strings]
        start = end + 2
