"""Finds tokens and passwords in text by what stands beside them, or by their shape."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Match, Tuple

from .secret_names import is_secret_name

MASK = "***"
Span = Tuple[int, int]

# Every rule below needs one of these in the lower-case text. Most text has none, and costs only this search.
_HINT = re.compile(
    r"pass|pw|pat(?![hct])|secret|token|cred|cookie|key|auth|bearer|://|sig|hf_|gh[pousr]_|sk-|nvapi-|xox|a[ks]ia"
    r"|wandb_|eyj|curl|login"
)
_QUOTE = r"""\\{0,7}["']"""
_LABEL = re.compile(
    rf"""(?<![\w.-])(?P<name>[\w.-]+)(?:
        (?P<assigned>(?:{_QUOTE}\]?)?[ \t]*(?:=>|=(?!=[ ])|:(?!:))[ \t]*)
        |(?P<listed>{_QUOTE},\s*)(?=[bu]?{_QUOTE})
        |(?P<element>>)
        |(?:{_QUOTE})?[ \t]+
    )""",
    re.ASCII | re.VERBOSE,
)
# A shell writes a quote inside quotes in one of the first two ways. A line that was cut may lack the closing one.
_QUOTED = re.compile(rf"""[bu]?(?P<quote>{_QUOTE})(?P<value>(?:'"'"'|'\\''|(?!(?P=quote))(?:\\.|.))*)""")
_BARE = re.compile(r"(?P<value>\S*)")
_IN_A_QUERY = re.compile(r"""(?P<value>[^\s&"']*)""")
_IN_AN_ELEMENT = re.compile(r"(?P<value>[^<\n]*)")
_SHAPES = [
    re.compile(expression)
    for expression in (
        rf"(?i)authorization(?:{_QUOTE})?\s*[=:][ \t]*(?:{_QUOTE})?(?:(?:bearer|basic|token|digest) +)?([^\s\"']+)",
        r"(?i)\bbearer\s+([\w.~+/=-]{8,})",
        r"://[^\s/:@]{0,200}:([^\s/]+)@",
        r"://([\w-]{20,})@",
        r"""(?i)[?&](?:[\w-]{0,20}signature|sig|key|auth)=([^\s&"']+)""",
        r"""\bcurl\b.{0,200}? (?:-u|--user)[ =]?["']?[^\s:]{1,200}:(\S+)""",
        r"""\b(?:sshpass|(?:docker|podman) login\b.{0,200}?) -p ?('[^']*'|"[^"]*"|\S+)""",
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(.+?)(?:-----END |\Z)",
        r"\b(hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|(?:glpat|sk|nvapi|xox[abprs])-[\w-]{16,}"
        r"|A[KS]IA[A-Z0-9]{16}|wandb_v1_\w{20,}|(?<!-)eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    )
]


def mask(text: str) -> str:
    return without(text, marked_spans(text))


def marked_spans(text: str) -> list[Span]:
    """Where the secrets are. The spans may overlap."""
    if not _HINT.search(text.lower()):
        return []
    shaped = (match.span(1) for shape in _SHAPES for match in shape.finditer(text))
    return [*shaped, *(span for _name, span in named_values(text))]


def named_values(text: str) -> Iterator[tuple[str, Span]]:
    """Each name of a secret, and where its value is."""
    end = 0
    for label in _LABEL.finditer(text):
        if label.start() >= end and is_secret_name(label["name"][-80:]):
            value = _value_after(label, text)
            if value and value.end("value") > label.end():
                end = value.end("value")
                yield label["name"], (max(label.end(), value.start("value")), end)


def without(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _value_after(label: Match[str], text: str) -> Match[str] | None:
    name, at, before = label["name"], label.end(), text[label.start() - 1 : label.start()]
    if label["element"]:
        return _IN_AN_ELEMENT.match(text, at) if before == "<" else None
    if label["assigned"]:
        if name == "PWD" and text.startswith("/", at):  # the shell's working folder
            return None
        if before in ("?", "&"):
            return _IN_A_QUERY.match(text, at)
        if before in ("'", '"') and label["assigned"] == "=" and not _QUOTED.match(text, at):
            return _QUOTED.match(text, label.start() - 1)  # the whole word is quoted: 'TOKEN=a b'
    elif not (name.startswith("-") or (label["listed"] and name.isupper())):
        return None
    value = _QUOTED.match(text, at) or _BARE.match(text, at)
    is_next_option = value and not label["assigned"] and value["value"].startswith("--")
    return None if is_next_option else value
