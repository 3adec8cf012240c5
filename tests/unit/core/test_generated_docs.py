import runpy

import pytest
from support.runs import PROJECT


@pytest.mark.parametrize(("tool", "function"), [("generate_docs", "pages"), ("generate_code", "files")])
def test_generated_files_are_current(tool, function):
    for path, text in runpy.run_path(str(PROJECT / f"tools/{tool}.py"))[function]().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make docs`"
