"""Refuses a command line under which Ansible would skip a playbook's verdict, or part of its job, and exit with 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from .._base.errors import UserError
from .._options.suggestions import nearest

_COLLECTION = Path(__file__).resolve().parents[3]
_PREFIX = "gpu_cluster.readiness."
_IMPORTS = ("import_playbook", "ansible.builtin.import_playbook")
# These roles choose among the settings by the tags in this file.
_SETTING_ROLES, _SETTINGS = {f"{_PREFIX}configure", f"{_PREFIX}restore"}, "roles/configure/tasks/checklist.yml"
_MATCH_EVERY_TASK = {"all", "always", "tagged"}
_MATCH_NO_TASK = {"never", "untagged", ""}
_SKIPPED_BY_MOLECULE = {"notest", "molecule-notest", "molecule-idempotence-notest"}


@dataclass
class CommandLine:
    playbooks: list[str]
    pattern: str = "all"  # readiness_hosts
    has_nodes: bool = True  # whether the inventory has hosts that match it
    limit: str | None = None
    has_hosts_within_limit: bool = True
    tags: set[str] = field(default_factory=lambda: {"all"})
    skip_tags: set[str] = field(default_factory=set)
    configured_tags: set[str] = field(default_factory=set)  # from ansible.cfg, where they serve other playbooks too
    start_at_task: str | None = None


def require_verdict(playbook: str, command: CommandLine) -> None:
    """Raises UserError."""
    mistake = next(_mistakes(playbook, command), None)
    if mistake:
        raise UserError(f"{playbook} did not start: {mistake}")


def is_only_ours(playbooks: list[str]) -> bool:
    """Whether the command line has no play but those of the shipped playbooks."""
    return bool(_only_ours(playbooks, Path.cwd()))


def _mistakes(playbook: str, command: CommandLine) -> Iterator[str]:
    if not command.has_nodes:
        yield (
            f"no host matches {command.pattern}. Check readiness_hosts if you set it. Otherwise copy inventory.example "
            "to a file named inventory and list your nodes in it, or give an inventory with -i."
        )
    for tag in sorted(command.skip_tags & _needed_tags(playbook)):
        yield f"--skip-tags {tag} would skip tasks without which there is no verdict."
    ours = _only_ours(command.playbooks, Path.cwd())
    if not ours:
        return  # The limit, the task or the tag may be meant for a play of the user's.
    if not command.has_hosts_within_limit:
        yield f"--limit {command.limit} leaves no host of the inventory that matches {command.pattern}."
    if command.start_at_task:
        yield "--start-at-task would skip what the verdict rests on. Choose steps with --tags, or run it all again."
    known = {tag for name in ours for tag in _tags(name)} - _MATCH_EVERY_TASK
    harmless = {*known, *_MATCH_EVERY_TASK, *command.configured_tags}
    unknown = command.skip_tags - harmless - _MATCH_NO_TASK - _SKIPPED_BY_MOLECULE
    unknown |= command.tags - harmless - (_MATCH_NO_TASK if command.tags & harmless else set())
    for tag in sorted(unknown):
        yield f"no task has the tag {tag!r}. {_hint(tag, known)}"


def _hint(tag: str, known: set[str]) -> str:
    if not known:
        return "This playbook takes no tags."
    return f"Did you mean {nearest(tag, known)}? The tags are {', '.join(sorted(known))}."


def _only_ours(references: list[str], folder: Path) -> set[str] | None:
    """Our playbooks among these, or None if they have or import anything else."""
    names: set[str] = set()
    for reference in references:
        name, path = reference.removeprefix(_PREFIX), (folder / reference).resolve()
        if name != reference and _path(name).exists():
            found: set[str] | None = {name}
        elif path.parent == _COLLECTION / "playbooks":
            found = {path.stem}
        else:
            found = _only_ours(_plain_imports(path), path.parent)
        if not found:
            return None
        names |= found
    return names


def _plain_imports(path: Path) -> list[str]:
    """What a playbook imports, if it has no play or tag of its own."""
    try:
        entries = _read(path) if path.is_file() else []
    except (OSError, ValueError, yaml.YAMLError):
        return []
    if not isinstance(entries, list) or not all(isinstance(it, dict) and "tags" not in it for it in entries):
        return []
    imported = [entry[key] for entry in entries for key in _IMPORTS if key in entry]
    return imported if len(imported) == len(entries) else []


def _tags(playbook: str) -> set[str]:
    tasks = list(_tasks(playbook))
    tags = {tag for _role, some in tasks for tag in some}
    if any(role in _SETTING_ROLES for role, _some in tasks):
        tags.update(tag for task in _read(_COLLECTION / _SETTINGS) for tag in task["tags"])
    if any(role == f"{_PREFIX}restore" for role, _some in tasks):
        tags.add("tools")
    return tags


def _needed_tags(playbook: str) -> set[str]:
    """Skipping any tag of a task skips it, even if it also has `always`."""
    return _MATCH_EVERY_TASK.union(*(tags for _role, tags in _tasks(playbook) if "always" in tags))


def _tasks(playbook: str) -> Iterator[tuple[str | None, set[str]]]:
    """The role that each imports, and its tags."""
    for play in _read(_path(playbook)):
        for task in play["tasks"]:
            role = task.get("ansible.builtin.import_role", {}).get("name")
            yield role, {*play.get("tags", ()), *task.get("tags", ())}


def _path(playbook: str) -> Path:
    return _COLLECTION / "playbooks" / f"{playbook}.yml"


def _read(path: Path) -> Any:
    # This loader makes only strings, lists and dicts, and so takes Ansible's own YAML tags, such as !vault.
    return yaml.load(path.read_text(encoding="utf-8"), yaml.BaseLoader)
