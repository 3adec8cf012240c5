"""CSV that people open with a double click."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence

from .names import cell

# Without it, Excel reads the file in the computer's old code page.
_BYTE_ORDER_MARK = "\ufeff"
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
# Such as 007, 1e3, (12), 1-2, mar01 or #N/A. An IPv4 address stays text by itself.
_NUMBER_OR_DATE = re.compile(
    rf"(?!\d+(\.\d+){{3}}$)(?=.*\d)([\d.,:/%$() +-]|(?<=\d)e(?=[\d+-])|{_MONTH}|[ap]m)+|true|false|#[\w/]+[!?]?",
    re.IGNORECASE,
)


def text(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is quoted, since LibreOffice would also split a bare one at a semicolon."""
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_ALL)
    writer.writerow(header)
    writer.writerows(map(_as_typed, row) for row in rows)
    return _BYTE_ORDER_MARK + content.getvalue()


def _as_typed(value: str) -> str:
    """Where the list separator is a semicolon, Excel ignores our quotes, and what follows one would begin a cell."""
    safe = re.sub(r";(?=[\s\"]*[=+@-])", ",", cell(value))
    return f"'{safe}" if _NUMBER_OR_DATE.fullmatch(safe) else safe
