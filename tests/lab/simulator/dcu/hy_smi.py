"""`hy-smi`, in the layout that calls a card HCU."""

import json

from ..standin import Refusal, parse_options

_RULE = "=" * 86
_LEVELS = ("auto", "low", "high", "manual")
_FIELDS = {
    "--showid": lambda card: {"Device ID": "0x6210"},
    "--showproductname": lambda card: {
        "Card Series": card.model,
        "Card Vendor": "Chengdu Haiguang IC Design Co., Ltd.",
    },
    "--showbus": lambda card: {"PCI Bus": card.address},
    "--showserial": lambda card: {"Serial Number": f"TPX{card.index:05}"},
    "--showuniqueid": lambda card: {"Unique ID": f"{card.index + 1:016x}"},
    "--showpower": lambda card: {"Average Graphics Package Power (W)": "80.0"},
    "--showtemp": lambda card: {
        f"Temperature (Sensor {sensor}) (C)": f"{card.temperature_c + offset:.1f}"
        for sensor, offset in (("edge", 0), ("junction", -2), ("mem", 3))
    },
    "--showmeminfo": lambda card: {
        "vram Total Memory (MiB)": str(card.memory_mib),
        "vram Total Used Memory (MiB)": "2",
    },
}


def main(node, name, args):
    flags = " ".join([*_FIELDS.keys() - {"--showmeminfo"}, "--json", "--showtopo", "--healthcheck"])
    options, operands = parse_options(args, flags, "--showmeminfo --setperflevel -d|--device", _wrong)
    machine = node.machine
    if operands:
        raise _wrong(operands[0])
    if not machine.driver.loaded:
        raise Refusal("No hycu driver loaded", 1, stdout=True)
    cards = [card for card in machine.driver.visible(machine) if options.get("-d", str(card.index)) == str(card.index)]
    if not cards:
        raise _wrong(options.get("-d"))
    if "--json" in options:
        return print(json.dumps({f"card{card.index}": _described(card, options) for card in cards}))
    if "--setperflevel" in options:
        lines = _set_level(node, cards, options["--setperflevel"])
    elif "--healthcheck" in options:
        lines = [
            f"HCU[{c.index}]\t\t: Bus Id : {c.address}\t\t: {'Healthy' if c.healthy else 'Unhealthy'}" for c in cards
        ]
    else:
        lines = _topology(machine, cards) if "--showtopo" in options else _table(cards)
    title, end = " System Management Interface ".center(86, "="), " End of SMI Log ".center(86, "=")
    return print("\n".join(["", title, _RULE, *lines, _RULE, end]))


def _wrong(argument):
    return Refusal(f"hy-smi: error: unrecognized arguments: {argument}", 2)


def _described(card, options):
    return {"": "", **{key: value for flag in options if flag in _FIELDS for key, value in _FIELDS[flag](card).items()}}


def _set_level(node, cards, level):
    if level not in _LEVELS:
        raise _wrong(level)
    indices = [card.index for card in cards]
    with node.changing() as machine:
        for card in machine.accelerators:
            card.level = level if card.index in indices else card.level
    return [f"HCU[{index}]\t\t: Successfully set current Performance Level to {level}" for index in indices]


def _table(cards):
    layout = "{:<8}{:<9}{:<11}{:<9}{:<11}{:<11}{:<10}{:<10}{:<10}{}"
    yield layout.format("HCU", "Temp", "AvgPwr", "Perf", "PwrCap", "VRAM%", "HCU%", "Dec%", "Enc%", "Mode")
    for card in cards:
        load = ("91%", "100.0%") if card.processes else ("0%", "0.0%")
        temperature = f"{card.temperature_c:.1f}C"
        yield layout.format(card.index, temperature, "80.0W", card.level, "400.0W", *load, "0.0%", "0.0%", card.mode)


def _topology(machine, cards):
    matrices = {
        "Link accessible": lambda one, other: str(one is other or (one.peer_access and other.peer_access)).upper(),
        "Weight": lambda one, other: 0 if one is other else 40,
        "Hops": lambda one, other: 0 if one is other else 2,
        "Link Type": lambda one, other: "None" if one is other else "PCIE",
    }
    for title, cell in matrices.items():
        yield f"{title} between HCUs"
        yield " " * 10 + "".join(f"HCU[{card.index}]".ljust(10) for card in cards)
        for card in cards:
            yield f"HCU[{card.index}]".ljust(10) + "".join(f"{cell(card, other):<10}" for other in cards)
        yield f"{_RULE}\n{_RULE}"
    for card in cards:
        for label in ("Node", "Affinity"):
            yield f"HCU[{card.index}]\t\t: Numa {label}:  {machine.device(card.address).numa_node}"
