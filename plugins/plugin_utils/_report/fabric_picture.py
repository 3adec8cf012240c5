"""The picture of the fabric: the switches above the leaves in bands, and below them a card for each leaf group.

A thousand nodes have sixteen thousand cables, so only the faulty ones are drawn one by one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...module_utils._base.text import natural_key
from .._base.node_ranges import compress
from .._model.finding import PROBLEMS
from .._model.report_types import FindingRecord, Report
from . import switch_tree
from .tables import SYMBOLS
from .wording import as_text, counted

WIDTH = 1120
_GUTTER, _GAP, _LINE = 16, 14, 17
_CARDS_IN_A_ROW = 4
_MOST_NAMED_IN_A_BAND = 48
_OTHER_LEAVES_ON_A_CARD = 8
_MOST_LINES, _NODE_FAULTS_SHOWN = 40, 4
_CHARACTER = 6.1  # the width of one


@dataclass
class Box:
    x: float
    y: float
    width: float
    height: float
    tone: str
    text: str = ""
    note: str = ""  # at its right end
    hint: str = ""
    band_end: float = 0  # of a switch above the leaves


@dataclass
class Picture:
    width: int = WIDTH
    height: float = 0
    cards: list[Box] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    trunks: list[str] = field(default_factory=list)  # SVG paths, as `faulty_links` are
    faulty_links: list[tuple[str, str]] = field(default_factory=list)  # with a hint
    undrawn: int = 0


@dataclass
class _Shown:
    name: str
    level: int = 0
    down: int = 0
    up: int = 0
    faults: list[tuple[str, str]] = field(default_factory=list)  # status and text

    @property
    def tone(self) -> str:
        return min((status for status, _text in self.faults), key=PROBLEMS.index, default="plain")


def draw(document: Report) -> Picture | None:
    switches = _switches(document)
    if not switches:
        return None
    picture, places = Picture(), {}
    for level in sorted({it.level for it in switches.values()} - {0}, reverse=True):
        places.update(_band(picture, {guid: it for guid, it in switches.items() if it.level == level}, level))
    places.update(_cards(picture, document, switches))
    links = [
        (it["ports"], _text(it["finding"]))
        for subnet in document.get("subnets", ())
        for it in subnet["findings"]
        if _is_fault(it["finding"]) and it["finding"]["check"] != "fabric.answers" and len(it["ports"]) == 2
    ]
    for ((near, _port), (far, _far_port)), hint in links[:_MOST_LINES]:
        if near in places and far in places and near != far:
            picture.faulty_links.append((_route(places[near], places[far]), hint))
    picture.undrawn = len(links[_MOST_LINES:])
    return picture


def _is_fault(finding: FindingRecord) -> bool:
    return finding["status"] in PROBLEMS and not finding["waiver"]


def _text(finding: FindingRecord) -> str:
    return as_text(f"{finding['component'] or ''} {finding['check']}: {as_text(finding['observed'])}")


def _switches(document: Report) -> dict[str, _Shown]:
    switches: dict[str, _Shown] = {}
    for subnet in document.get("subnets", ()):
        switches.update((guid, _Shown(as_text(it["name"]), it["level"])) for guid, it in subnet["switches"].items())
        for link in subnet["host_links"]:
            switches[link["switch"]].down += 1
        for link in subnet["links"]:
            switches[link["switch"]].up += 1
            switches[link["peer"]].down += 1
        for it in (it for it in subnet["findings"] if _is_fault(it["finding"])):
            for guid in {guid for guid, _port in it["ports"]} & switches.keys():
                switches[guid].faults.append((it["finding"]["status"], _text(it["finding"])))
    counted_already = set(switches)
    for name, record in document["nodes"].items():
        faults = [it for it in record["findings"] if "switch_ports" in it and _is_fault(it)]
        for cable in record["cabling"]["cables"] if "cabling" in record else ():
            switch = switches.setdefault(cable["switch_id"], _Shown(as_text(cable["switch"])))
            switch.down += cable["switch_id"] not in counted_already and cable["basis"] in ("seen", "earlier")
            own = (it for it in faults if {cable["name"], cable["rail"]} & set((it["component"] or "").split(",")))
            switch.faults += [(it["status"], f"{as_text(name)} {_text(it)}") for it in own if _is_of_cable(it)]
    return dict(sorted(switches.items(), key=lambda it: natural_key(it[1].name)))


def _is_of_cable(finding: FindingRecord) -> bool:
    """An adapter's old firmware or narrow PCIe link is no fault of the fabric."""
    return finding["check"].startswith(("fabric.", "rdma.", "benchmark."))


def _fitted(text: str, width: float) -> str:
    """Names differ at their ends."""
    room = max(2, int(width / _CHARACTER))
    return text if len(text) <= room else f"\u2026{text[1 - room :]}"


def _box(switch: _Shown, x: float, y: float, width: float, note: str = "") -> Box:
    sign = f"{SYMBOLS[switch.tone]} " if switch.faults else ""
    room = width - 8 - _CHARACTER * (len(note) + len(sign) + bool(note))
    lines = [f"{switch.name}: {switch.down} down, {switch.up} up", *(text for _status, text in switch.faults[:8])]
    text = sign + _fitted(switch.name, room) if room > 20 else sign.strip()
    return Box(round(x, 1), y, round(width, 1), _LINE - 2, switch.tone, text, note, "\n".join(lines))


def _band(picture: Picture, switches: dict[str, _Shown], level: int) -> dict[str, Box]:
    is_named = len(switches) <= _MOST_NAMED_IN_A_BAND
    in_a_row = min(len(switches), 8) if is_named else 64
    step, top = (WIDTH - 12) / in_a_row, picture.height
    boxes = {
        guid: _box(switch, 7 + at % in_a_row * step, top + _LINE * (1 + at // in_a_row) + 4, step - 2)
        for at, (guid, switch) in enumerate(switches.items())
    }
    bottom = max(box.y for box in boxes.values()) + _LINE + 4
    for box in boxes.values():
        box.band_end = bottom
    title = f"{len(switches)} {'spine' if level == 1 else 'core'} switch{'es' * (len(switches) > 1)}"
    picture.cards.append(Box(0.5, top + 0.5, WIDTH - 1, bottom - top, "card", title))
    picture.boxes += boxes.values()
    picture.height = bottom + _GAP
    if level > 1:
        picture.trunks.append(f"M{WIDTH / 2} {bottom}v{_GAP}")
    return boxes


def _shared_out(document: Report, switches: dict[str, _Shown]) -> Iterator[tuple[list[str], list[str]]]:
    """Each card's nodes and leaves. A leaf is on the first card that has it."""
    left = {guid: at for at, (guid, it) in enumerate(switches.items()) if it.level == 0}
    groups = [branch for top in switch_tree.tops(document) for branch in top.walk() if branch.nodes]
    for group in groups:
        own = sorted(group.switches & left.keys(), key=left.__getitem__)
        for guid in own:
            del left[guid]
        yield group.nodes, own
    rest = list(left)
    for start in range(0, len(rest), _OTHER_LEAVES_ON_A_CARD):
        yield [], rest[start : start + _OTHER_LEAVES_ON_A_CARD]


def _cards(picture: Picture, document: Report, switches: dict[str, _Shown]) -> dict[str, Box]:
    cards = list(_shared_out(document, switches))
    places: dict[str, Box] = {}
    in_a_row = min(_CARDS_IN_A_ROW, max(2, len(cards)))
    width, bands_end = (WIDTH - _GUTTER) / in_a_row - _GAP, picture.height - _GAP
    for start in range(0, len(cards), in_a_row):
        bus, bottoms = picture.height, []
        for column, (nodes, leaves) in enumerate(cards[start : start + in_a_row]):
            x, y = _GUTTER + _GAP / 2 + column * (width + _GAP), bus + _GAP
            rows = [_box(switches[it], x + 5, 0, width - 10, _ports(switches[it])) for it in leaves]
            places.update(zip(leaves, rows, strict=True))
            rows += _node_faults(document, nodes, x + 5, width - 10)
            for number, row in enumerate(rows, 1):
                row.y = y + 4 + number * _LINE
            bottoms.append(y + (len(rows) + 1) * _LINE + 8)
            names, count = as_text(compress(nodes)), counted(len(nodes), "node") if nodes else ""
            title = names[: int((width - 80) / _CHARACTER)] if nodes else "Leaves of no known node"
            title += "\u2026" * (len(title) < len(names))
            picture.cards.append(Box(x, y, width, bottoms[-1] - y, "card", title, count, names))
            picture.boxes += rows
            if bands_end > 0 and any(switches[it].up for it in leaves):
                picture.trunks.append(f"M{_GUTTER / 2} {bands_end}V{bus}H{x + width / 2}v{_GAP}")
        picture.height = max(bottoms) + _GAP
    return places


def _ports(switch: _Shown) -> str:
    return f"{switch.down}\u2193 {switch.up}\u2191" if switch.up else f"{switch.down}\u2193"


def _node_faults(document: Report, nodes: list[str], x: float, width: float) -> list[Box]:
    faults: dict[str, list[FindingRecord]] = defaultdict(list)
    for name in nodes:
        for it in document["nodes"][name]["findings"]:
            if "switch_ports" in it and _is_fault(it) and _is_of_cable(it):
                faults[name].append(it)
    boxes = []
    for name in list(faults)[:_NODE_FAULTS_SHOWN]:
        worst = min(faults[name], key=lambda it: PROBLEMS.index(it["status"]))
        text = f"{SYMBOLS[worst['status']]} " + _fitted(as_text(f"{name} {worst['component']}"), width - 20)
        boxes.append(
            Box(x, 0, width, _LINE - 2, f"node {worst['status']}", text, hint="\n".join(map(_text, faults[name])))
        )
    if len(faults) > _NODE_FAULTS_SHOWN:
        boxes.append(Box(x, 0, width, _LINE - 2, "node plain", f"and {len(faults) - _NODE_FAULTS_SHOWN} more nodes"))
    return boxes


def _route(near: Box, far: Box) -> str:
    """Between the cards and below the band, so that it crosses no name."""
    x, y, to_x, to_y = near.x + near.width, near.y + near.height / 2, far.x + far.width - 4, far.y + far.height
    return f"M{x:.0f} {y:.0f}h10V{(far.band_end or to_y) + 6:.0f}H{to_x:.0f}V{to_y:.0f}"
