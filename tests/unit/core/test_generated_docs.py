import runpy

from support.runs import PROJECT


def test_reference_pages_are_current():
    for path, text in runpy.run_path(str(PROJECT / "tools/generate_docs.py"))["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make docs`"
