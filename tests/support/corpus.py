"""Captures of real tools. They are other people's data and live beside the checkout, not in it."""

import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
ABSENT = "the captures in ../shared/corpus are not beside this checkout"

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason=ABSENT)


def captures(part, prefix):
    """Parameters `(path, expect)` for each entry of `part`'s index whose file name starts with `prefix`."""
    if not CORPUS.is_dir():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=ABSENT))]
    index = json.loads((CORPUS / part / "index.json").read_text())
    entries = [entry for entry in index if entry["file"].startswith(prefix)]
    assert entries, f"no capture under {part}/{prefix}"
    return [pytest.param(CORPUS / part / entry["file"], entry["expect"], id=entry["file"]) for entry in entries]
