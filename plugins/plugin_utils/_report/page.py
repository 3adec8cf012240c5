"""The shell of every HTML page: one file, nothing fetched, and text escaped unless it is `Markup`."""

from __future__ import annotations

import base64
import hashlib
import html
from collections.abc import Iterable, Sequence

_STYLE = """
:root { color-scheme: light dark; --text: #1c2128; --faint: #59636e; --back: #fff; --panel: #f4f6f8; --rule: #d4dae0;
  --bad: #b3261e; --warn: #8a5a00; --good: #17692f; --info: #0b5cad; }
@media (prefers-color-scheme: dark) { :root { --text: #e3e8ee; --faint: #9ba6b2; --back: #14181d; --panel: #1e242b;
  --rule: #39424c; --bad: #ff8a80; --warn: #e8b64c; --good: #6bd088; --info: #7ab8ff; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--back); max-width: 72rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; line-height: 1.25; margin: 0 0 .25rem; }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; border-bottom: 1px solid var(--rule); }
h3 { font-size: 1rem; margin: 0; }
p { margin: .4rem 0; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--rule); }
th { color: var(--faint); font-weight: 600; }
code, pre { font: 13px/1.4 ui-monospace, monospace; }
pre { background: var(--panel); padding: .5rem .7rem; margin: .1rem 0 .5rem; white-space: pre-wrap;
  overflow-wrap: anywhere; }
.card { border: 1px solid var(--rule); border-left: 4px solid currentColor; padding: .7rem 1rem; margin: .8rem 0; }
.card > * { color: var(--text); }
.faint { color: var(--faint); } .bad { color: var(--bad); } .warn { color: var(--warn); }
.good { color: var(--good); } .info { color: var(--info); }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """HTML that is already safe."""


def join(children: Iterable[object]) -> Markup:
    """None is left out, `Markup` is kept, and anything else is escaped."""
    parts = (child if isinstance(child, Markup) else html.escape(str(child)) for child in children if child is not None)
    return Markup("".join(parts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`tag("p", text, class_="bad")`. In an attribute's name, `_` stands for `-`."""
    given = {key.rstrip("_").replace("_", "-"): value for key, value in attributes.items() if value is not None}
    written = "".join(f' {key}="{html.escape(str(value))}"' for key, value in given.items())
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("table", head, tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows)))


def page(title: str, *body: object, style: str = "", script: str = "") -> str:
    """`style` and `script` are the page's own, and never hold text from a node."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'sha256-{digest}'" if script else _POLICY
    ending = tag("script", Markup(script)) if script else None
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"{tag('title', title)}<style>{_STYLE}{style}</style>"
    )
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head>{tag("body", *body, ending)}</html>\n'
