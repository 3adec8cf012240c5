"""Makes the README's pictures from a real run of cluster_ready.yml on a simulated cluster."""

from __future__ import annotations

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.simulator import build
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text
from support import browser

PROJECT = Path(__file__).resolve().parents[1]
IMAGES = PROJECT / "docs" / "images"
FAULTS = ["4:remap_failed:5", "6:slow_rail:mlx5_1"]
COMMAND = "ansible-playbook cluster_ready.yml"
_PAGE = """<!DOCTYPE html><meta charset="utf-8"><body style="margin:0;background:{background};color:{foreground}">
<pre style="margin:0;padding:16px;font:13px/1.35 monospace">{code}"""


def run_playbook(folder: Path) -> str:
    cluster = build(folder / "cluster", 8, "h100", True, FAULTS)
    settings = {
        "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg"),
        "ANSIBLE_INVENTORY": str(cluster.inventory),
        "ANSIBLE_FORCE_COLOR": "1",
    }
    done = subprocess.run(
        ["ansible-playbook", PROJECT / "cluster_ready.yml", "-e", "readiness_cluster_name=Simulated"],
        cwd=folder,
        env={**os.environ, **settings},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode != 2 or not (folder / "reports" / "latest").exists():
        sys.exit(f"The run did not end with its two faults:\n{done.stdout}")
    return done.stdout.replace(f"{folder}/", "")


def terminal_page(output: str) -> str:
    console = Console(record=True, width=120, file=io.StringIO())
    console.print(Text.from_ansi(f"$ {COMMAND}\n{output.strip()}"))
    return console.export_html(theme=MONOKAI, code_format=_PAGE, inline_styles=True)


def main() -> None:
    if not browser.CHROMIUM:
        sys.exit("The pictures need Chromium.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "console.html").write_text(terminal_page(run_playbook(folder)), encoding="utf-8")
        with browser.started() as chromium:
            chromium.open(folder / "console.html", width=980)
            (IMAGES / "console.png").write_bytes(chromium.screenshot())
            chromium.open(folder / "reports" / "latest" / "report.html")
            (IMAGES / "report.png").write_bytes(chromium.screenshot(height=940))


if __name__ == "__main__":
    main()
