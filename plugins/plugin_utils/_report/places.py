"""Where a technician finds the part that a finding names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._base.deserialize import load
from .._model.cabling import NodeCable
from .._model.finding import PROBLEMS
from .._model.report_types import FindingRecord, NodeRecord, PartRecord, RailRecord
from .wording import as_text

_GUID = re.compile(r"[0-9a-f]{4}(:[0-9a-f]{4})+")
_WORD = re.compile(r"[^\s,()]+")
_SUFFIX = re.compile(r"(:|(?<=\d)n)\d+$")  # an adapter's port, a drive's namespace


@dataclass(frozen=True)
class Place:
    """Each number has its label, which also keeps a spreadsheet from reading it as an amount or a time."""

    name: str
    model: str
    serial: str
    firmware: str
    pci_address: str
    slot: str
    switch_ports: str

    @property
    def position(self) -> str:
        return ", ".join(filter(None, (self.slot, self.pci_address, self.switch_ports)))

    def __str__(self) -> str:
        return f"{self.name}: {', '.join(filter(None, (self.serial, self.position))) or 'no serial number is known'}"


def of_part(record: NodeRecord, part: PartRecord) -> Place:
    rails = [it for it in record["networks"]["rails"] if part["name"] == it["device"] or _is_own_port(part, it)]
    names = {part["name"], *(rail["name"] for rail in rails)}
    cables = [it for it in record["cabling"]["cables"] if it["rail"] in names] if "cabling" in record else []
    return Place(
        "server" if part["kind"] == "system" else as_text(part["name"]),
        as_text(part["model"] or ""),
        _serial(part["serial"] or ""),
        _labelled("version", part["firmware_version"]),
        _labelled("PCI", part["pci_address"]),
        as_text(part.get("slot") or ""),
        as_text(", ".join(load(NodeCable, it).place for it in cables)),
    )


def _is_own_port(part: PartRecord, rail: RailRecord) -> bool:
    """An Ascend has its network port on the accelerator."""
    return part["kind"] == "accelerator" and bool(rail["pci_address"]) and rail["pci_address"] == part["pci_address"]


def _labelled(label: str, value: str | None) -> str:
    return f"{label} {as_text(value)}" if value else ""


def _serial(serial: str) -> str:
    return _labelled("GUID" if _GUID.fullmatch(serial) else "UUID" if serial.startswith("GPU-") else "S/N", serial)


def server_serial(record: NodeRecord) -> str:
    """For a node that gave no answer, as it was last seen."""
    last_seen = record["known_as"].get("serial") if "known_as" in record else None
    return _labelled("S/N", next((it["serial"] for it in record.get("parts", ()) if it["kind"] == "system"), last_seen))


def note_serials(record: NodeRecord) -> None:
    """Keep with each new problem which parts it is about."""
    for finding in record["findings"]:
        is_new = finding["status"] in PROBLEMS and "seen_at" not in finding
        if is_new and (serials := [it["serial"] for it in _named_by(record, finding["component"]) if it["serial"]]):
            finding["serials"] = serials


def of_finding(record: NodeRecord, finding: FindingRecord) -> list[Place]:
    """A finding of another run goes by serial numbers, since its name for the part may be a healthy one's by now."""
    if "seen_at" not in finding:
        return [of_part(record, part) for part in _named_by(record, finding["component"])]
    installed = {part["serial"]: part for part in record.get("parts", ())}
    name, gone = as_text(finding["component"]), "not seen in the node now" if "parts" in record else ""
    return [
        of_part(record, installed[it]) if it in installed else Place(name, "", _serial(it), "", "", gone, "")
        for it in finding.get("serials", ())
    ]


def _named_by(record: NodeRecord, component: str | None) -> list[PartRecord]:
    """The parts in a finding's component, by their names, their rails, their interfaces or their PCI addresses."""
    if not component or "parts" not in record:
        return []
    words = {it for word in _WORD.findall(component) for it in (word, _SUFFIX.sub("", word))}
    cables = record["cabling"]["cables"] if "cabling" in record else []
    words |= {cable["rail"] for cable in cables if cable["name"] in words}
    rails = [it for it in record["networks"]["rails"] if not words.isdisjoint((it["name"], it.get("interface")))]
    words |= {rail["device"] for rail in rails}
    return [
        part
        for part in record["parts"]
        if part["kind"] != "system"
        and (not words.isdisjoint((part["name"], part["pci_address"])) or any(_is_own_port(part, it) for it in rails))
    ]
