"""Translates the filter table, as iptables-save prints it, into verdicts."""

from __future__ import annotations

import re
from typing import Iterator

from ..._base.text import ParseError, clean
from . import verdicts
from .addresses import EVERYBODY, Addresses
from .verdicts import ACCEPT, ALWAYS, DROP, GOTO, JUMP, MAYBE, RETURN, Chain, FilterRule, known

_WORD = re.compile(r'"(?:\\.|[^"\\])*"|\S+')
_TARGETS = {"ACCEPT": ACCEPT, "DROP": DROP, "REJECT": DROP, "TARPIT": DROP, "RETURN": RETURN}
_NOT_THE_NODE = ("127.", "169.254.", "224.", "239.", "ff", "::1/")  # loopback, link-local and multicast
_NO_CONDITION = ("-m", "--comment")


def parse(text: str, state: str = "NEW") -> dict[str, Chain]:
    """The chains, as they treat a connection in the conntrack `state`. Empty if there is no filter table."""
    lines = [line for line in clean(text).splitlines() if line.strip() and not line.startswith("#")]
    if not lines:
        return {}
    if lines[0] != "*filter" or lines[-1] != "COMMIT":
        raise ParseError("this is not a complete filter table")
    chains: dict[str, Chain] = {}
    for line in lines[1:-1]:
        words = _WORD.findall(line)
        if line.startswith(":") and len(words) > 1:
            chains[words[0][1:]] = Chain(DROP if words[1] == "DROP" else ACCEPT)
        elif words[0] == "-A" and len(words) > 1 and words[1] in chains:
            chains[words[1]].rules.extend(_rule(words[2:], state))
        else:
            raise ParseError(f"unexpected line in the filter table: {line[:80]}")
    return chains


def _rule(words: list[str], state: str) -> Iterator[FilterRule]:
    applies, sources = ALWAYS, EVERYBODY
    for is_negated, option, values in _options(words):
        if option in ("-j", "-g"):
            verdict = _TARGETS.get(values[0], JUMP if option == "-j" else GOTO)
            yield FilterRule(verdict, applies, sources, "" if values[0] in _TARGETS else values[0])
            return
        try:
            if option in ("-s", "--src-range"):
                named = Addresses.of(values)
                sources = sources - named if is_negated else sources & named
            elif option not in _NO_CONDITION:
                holds = _condition(option, values, state)
                applies = min(applies, verdicts.negated(holds) if is_negated else holds)
        except ValueError:  # such as a mask with holes
            applies = min(applies, MAYBE)


def _options(words: list[str]) -> list[tuple[bool, str, list[str]]]:
    options: list[tuple[bool, str, list[str]]] = []
    for before, word in zip(["", *words], words):
        if word.startswith("-") and before != "--comment":
            options.append((before == "!", word, []))
        elif word != "!" and options:
            options[-1][2].append(word)
    return [(is_negated, option, values or [""]) for is_negated, option, values in options]


def _condition(option: str, values: list[str], state: str) -> int:
    listed = values[0].split(",")
    if option == "-p":
        return known(values[0] in ("tcp", "6", "all"))
    if option in ("--ctstate", "--state"):
        return known(state in listed)
    if option in ("--dport", "--dports"):
        return verdicts.for_ports([(int(ports.split(":")[0]), int(ports.split(":")[-1])) for ports in listed])
    if option in ("-i", "-o"):
        return verdicts.for_interfaces(values)
    if option == "--dst-type":
        return known("LOCAL" in listed)
    if option == "--tcp-flags":
        return known(values[-1] == ("SYN" if "SYN" in listed else "NONE"))
    if option == "--rt-type" or (option == "-d" and values[0].startswith(_NOT_THE_NODE)):
        return verdicts.NEVER
    return MAYBE
