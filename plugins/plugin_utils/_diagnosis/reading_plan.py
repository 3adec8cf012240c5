"""Decides who reads which file, and whose log it is, so that a file that many nodes see is read once."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._logs.collect import LogListing
from ...module_utils._logs.slurm import AccountedJob

# Folders that launchers and CANN make inside one node's logs.
_NOT_A_NODE = re.compile(
    r"debug|run|security|plog|logs?|ascend|std(out|err)|\d+|(device|attempt|rank|dev-os|torchelastic)[-_.].*|none_.*"
)


@dataclass
class ReadingPlan:
    files: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by reader: each path, and whose log it is
    nodes_served: dict[str, set[str]] = field(default_factory=dict)  # by reader: the nodes that its files speak for
    folders: dict[str, str] = field(default_factory=dict)  # by reader: the folder that holds a folder per node

    def owner(self, reader: str, path: str) -> str | None:
        if reader not in self.folders:
            return reader
        name, slash, _rest = path.removeprefix(self.folders[reader].rstrip("/") + "/").partition("/")
        return name if slash and name else None


def plan_reading(listings: Mapping[str, LogListing], layout: str, only_host: bool) -> ReadingPlan:
    """Gives each distinct file to the least loaded of the hosts that listed it."""
    plan = ReadingPlan({host: {} for host in listings}, {host: set() for host in listings})
    views: dict[str, list[tuple[str, str]]] = {}
    for host, listing in listings.items():
        paths = [file.path for file in listing.files]
        if layout == "folder_per_node" or (layout == "auto" and only_host):
            folder = _folder_of_nodes(paths, listing.searched, insist=layout != "auto")
            plan.folders.update({host: folder} if folder else {})
        for file in listing.files:
            same = next((views[mark] for mark in file.fingerprints if mark in views), [])
            same.append((host, file.path))
            views.update(dict.fromkeys(file.fingerprints, same))
    names = {(listing.hostname or host).partition(".")[0]: host for host, listing in listings.items()}
    names = {**(names if len(names) == len(listings) else {}), **{host.partition(".")[0]: host for host in listings}}
    load: Counter[str] = Counter()
    for same in {id(same): same for same in views.values()}.values():
        reader, path = min(same, key=lambda view: load[view[0]])
        owners = {plan.owner(*view) for view in same}
        load[reader] += 1
        owner = next(iter(owners)) if len(owners) == 1 else _node_in_path({path for _host, path in same}, names)
        plan.files[reader][path] = None if _is_output_of_many_nodes(listings[reader].slurm_job, path) else owner
        plan.nodes_served[reader].update([owner] if owner else filter(None, owners))
    return plan


def _is_output_of_many_nodes(slurm_job: AccountedJob | None, path: str) -> bool:
    """Whether it is the output of a Slurm job on several nodes, which all goes to one file, even on a local disk."""
    return slurm_job is not None and path in slurm_job.paths and re.search(r"[,\[]", slurm_job.nodes) is not None


def _folder_of_nodes(paths: Sequence[str], searched: Sequence[str], insist: bool) -> str | None:
    """The folder whose subfolders are nodes. Unless `insist`, only if the user gave it, or all of its subfolders."""
    if not paths:
        return None
    folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    names = {rest.split("/")[0] for path in paths if "/" in (rest := posixpath.relpath(path, folder))}
    fits = len(names) > 1 and not any(map(_NOT_A_NODE.fullmatch, names))
    if not insist:
        # Homes, or two unrelated places, also differ in one folder's name.
        tops = {re.split(r"/[^/]*[*?[]", place)[0].rstrip("/") for place in searched}
        given = len(tops) == 1 or {posixpath.dirname(top) for top in tops} == {folder}
        return folder if fits and given and folder not in ("/", "/home") else None
    while not fits and folder != "/":
        folder, name = posixpath.split(folder)
        fits = not _NOT_A_NODE.fullmatch(name)
    return folder


def _node_in_path(paths: set[str], names: Mapping[str, str]) -> str | None:
    """The one node that a shared file's path names. Shared storage often has a folder or a file for each."""
    if len(paths) > 1:
        return None
    pieces = re.split(r"[/.]", next(iter(paths)))
    words = {name[start:end] for name in pieces for start in _word_edges(name, 1) for end in _word_edges(name, 0)}
    named = {names[word] for word in words & names.keys()}
    return named.pop() if len(named) == 1 else None


def _word_edges(text: str, shift: int) -> list[int]:
    return [0, len(text), *(match.start() + shift for match in re.finditer("[-_]", text))]
