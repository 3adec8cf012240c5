"""Masks tokens and passwords in the lines that leave a node."""

from __future__ import annotations

import re

MASK = "***"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?<![a-z])pwd|[_-]pass|secret|token|credentials?|cookie"
    r"|(?:api|access|secret|private|account|auth|license)[_-]?key(?:_id)?)"
)
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|[^\s&]+)"""
_AFTER_A_LABEL = [
    re.compile(expression, re.IGNORECASE)
    for expression in (
        r"""(authorization["']?\s*[=:]\s*["']?(?:(?:bearer|basic|token|digest)\s+)?)[^\s"']+""",
        r"(\bbearer\s+)[\w.~+/=-]{8,}",
        rf"""({_NAME}\\?["']?\s*[=:]\s*){_VALUE}""",
        rf"(--[\w-]{{0,40}}{_NAME}\s+){_VALUE}",
        r"(://[^\s/:@]{0,200}:)[^\s/]+(?=@)",
        r"(://)[\w-]{20,}(?=@)",
        r"([?&](?:[\w-]{0,20}signature|sig|key)=)[^\s&]+",
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*",
    )
]
_WELL_KNOWN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|(?:glpat|sk|nvapi|xox[abprs])-[\w-]{16,}"
    r"|A[KS]IA[A-Z0-9]{16}|wandb_v1_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)


def mask(text: str) -> str:
    for expression in _AFTER_A_LABEL:
        text = expression.sub(rf"\g<1>{MASK}", text)
    return _WELL_KNOWN.sub(MASK, text)
