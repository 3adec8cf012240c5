"""Access Control Services, from the bytes of a PCI function's configuration space."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from .._base.text import ParseError

# ReqRedir, CmpltRedir and EgressCtrl: the bits that the kernel counts as redirecting peer traffic.
REDIRECT_BITS = 0x2C

_EXTENDED_START = 0x100
_ACS_ID = 0x000D
_STATUS_HAS_CAPABILITIES = 0x10
_PCI_EXPRESS_ID = 0x10
_INTEL = 0x8086
# Sunrise Point and Union Point root ports have a 32-bit capability register, so the control sits at +8.
_INTEL_WIDE_CAPABILITY = ((0xA110, 0xA11F), (0xA167, 0xA16A), (0xA290, 0xA29F), (0xA2E7, 0xA2EE), (0x9D10, 0x9D1B))


@dataclass
class Acs:
    offset: int
    control_offset: int
    capability: int
    control: int

    @property
    def redirects(self) -> bool:
        return bool(self.control & REDIRECT_BITS)


def parse_acs(config: bytes) -> Acs | None:
    """None if the function has no ACS. Raises ParseError where the bytes cannot tell."""
    if len(config) < _EXTENDED_START:
        raise ParseError(f"only {len(config)} bytes of configuration space are readable (root is needed)")
    if config[:2] == b"\xff\xff":
        raise ParseError("the device does not answer configuration reads")
    if len(config) == _EXTENDED_START and not _is_express(config):
        return None
    offset, seen = _EXTENDED_START, set()
    while offset >= _EXTENDED_START and offset not in seen:
        seen.add(offset)
        header = _word(config, offset) | _word(config, offset + 2) << 16
        if header in (0, 0xFFFFFFFF):
            break
        if header & 0xFFFF == _ACS_ID:
            control_offset = offset + (8 if _has_wide_capability(config) else 6)
            return Acs(offset, control_offset, _word(config, offset + 4), _word(config, control_offset))
        offset = header >> 20 & 0xFFC
    return None


def _word(config: bytes, offset: int) -> int:
    if offset + 2 > len(config):
        raise ParseError(f"configuration space ends at {len(config)} bytes, before the extended capabilities do")
    return int(struct.unpack_from("<H", config, offset)[0])


def _is_express(config: bytes) -> bool:
    offset, seen = config[0x34] & 0xFC, set()
    while config[6] & _STATUS_HAS_CAPABILITIES and offset and offset not in seen:
        if config[offset] == _PCI_EXPRESS_ID:
            return True
        seen.add(offset)
        offset = config[offset + 1] & 0xFC
    return False


def _has_wide_capability(config: bytes) -> bool:
    return _word(config, 0) == _INTEL and any(low <= _word(config, 2) <= high for low, high in _INTEL_WIDE_CAPABILITY)
