"""What the Markdown pages hold: commands, code, links and anchors."""

import re
import subprocess
from collections import Counter
from functools import cache

from markdown_it import MarkdownIt
from support.runs import PROJECT

ENGLISH, CHINESE = PROJECT / "README.md", PROJECT / "README.zh-CN.md"
# Inline code is a command if it starts with one of these and has arguments. The pages also quote nvidia-smi and other
# tools of a node, but only to say what the collection runs there.
PROGRAMS = re.compile(
    r"ansible(-[a-z]+)?|apt-get|awx|cat|cd|conda|cp|crontab|du|export|firewall-cmd|git|iconv|iptables|journalctl|jq"
    r"|kubectl|make|molecule|nft|nvidia-ctk|pip|pytest|python3?|sbatch|sudo|tar|time|\.|(\.venv|tests|tools)/\S+"
)
_SETTINGS = re.compile(r"^([A-Z_]+=\S+ )+")
_COMMENT = re.compile(r"(^|\s)#.*")


def checkout_files():
    """Those that Git tracks, or would track once they are added."""
    listing = ["git", "-c", f"safe.directory={PROJECT}", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=PROJECT, text=True).split("\0")
    return [PROJECT / name for name in names if name and (PROJECT / name).exists()]


def documentation():
    return sorted([*PROJECT.glob("README*.md"), *PROJECT.glob("docs/**/*.md")])


@cache
def _blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page, *kinds):
    return [token for block in _blocks(page) for token in block.children or () if token.type in kinds]


def code_blocks(page):
    """Each `(language, text)`."""
    return [(block.info, block.content) for block in _blocks(page) if block.type in ("fence", "code_block")]


def inline_code(page):
    return [token.content for token in _inline(page, "code_inline")]


def _is_command(code):
    program, _, arguments = _SETTINGS.sub("", code).partition(" ")
    return bool(arguments and PROGRAMS.fullmatch(program))


def commands_of(page):
    """Each command on one line, without its comment."""
    scripts = [text.replace("\\\n", " ") for language, text in code_blocks(page) if language in ("sh", "crontab")]
    lines = [_COMMENT.sub("", line) for script in scripts for line in script.splitlines()]
    return {" ".join(line.split()) for line in [*lines, *filter(_is_command, inline_code(page))] if line.strip()}


@cache
def commands():
    """Every command, with the first page that has it."""
    pages = reversed(documentation())
    return {command: str(page.relative_to(PROJECT)) for page in pages for command in commands_of(page)}


def links(page):
    return [token.attrGet("href") or token.attrGet("src") for token in _inline(page, "link_open", "image")]


@cache
def anchors(page):
    """As GitHub makes them from the headings."""
    blocks = _blocks(page)
    titles = [blocks[index + 1] for index, block in enumerate(blocks) if block.type == "heading_open"]
    slugs = Counter(
        re.sub(r"[^\w\- ]", "", "".join(token.content for token in title.children).lower()).replace(" ", "-")
        for title in titles
    )
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}
