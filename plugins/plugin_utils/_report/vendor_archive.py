"""One archive for each failed node, to attach to a support case."""

from __future__ import annotations

import io
import itertools
import json
import shutil
import tarfile
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ...module_utils import _evidence
from ...module_utils._base.process import TIMED_OUT
from ...module_utils._facts import deadline_s
from .._base import clock
from .._engine.masking import Masker
from .._model.calls import Answer, Answered, Call, Failed
from .._model.evidence.rule import GOOD
from .._model.report_types import NodeRecord, Report
from .._model.run import Node, Run
from .._store import deltas
from .._store.folder import name_for
from .names import file_name
from .wording import as_text

EVIDENCE = Call("internal_evidence", lambda result: str(result["evidence"]), root_optional=True)
_OUTPUTS = "outputs/"
_HARDWARE_SECTIONS = ("gpu", "rdma", "pci", "cpu")


@dataclass
class Sources:
    """What a node's archive is made from. It is kept, in case the report has to be written again elsewhere."""

    answer: Answer[str] | None = None
    is_merged: bool = False
    earlier: Path | None = None  # in a merge, the archive that the node's own run wrote


def ask_for_evidence(run: Run) -> None:
    nodes = [node for node in _failed(run) if not _reason_not_to_ask(node)]
    for node in nodes:
        node.send(EVIDENCE, {}, deadline_s(node.options.probe_timeout))


def write_all(run: Run, document: Report, folder: Path, masker: Masker) -> None:
    records = document["nodes"]
    peers = {
        pool: next((name for name in content["nodes"] if records[name]["status"] in GOOD), None)
        for pool, content in document["pools"].items()
    }
    for node in _failed(run):
        target = path_in(folder, node.name)
        target.parent.mkdir(exist_ok=True)
        earlier = _earlier_files(node)
        files = earlier or {
            "summary.txt": "\n".join(_summary(node.name, peers.get(node.pool or ""), document)) + "\n",
            **_raw_outputs(node),
            "hardware.json": json.dumps(_hardware(node), indent=1) + "\n",
        }
        masked = dict(_masked(files, masker))
        if masked == earlier:
            shutil.copyfile(str(node.state(Sources).earlier), target)
        else:
            _write(target, file_name(node.name), masked)


def path_in(folder: Path, node: str) -> Path:
    return folder / "vendor" / f"{file_name(node)}.tar.gz"


def links(run: Run, document: Report, folder: Path) -> dict[str, str]:
    """Each failed node's archive, as a URL. One that was not checked now has it in its own run's folder."""
    found = {node.name: path_in(Path(), node.name) for node in _failed(run)}
    for name, record in document["nodes"].items():
        if name not in run.nodes and "not_ready" in (record["status"], record["last_known"]) and record["checked_at"]:
            earlier = folder.parent.glob(f"{name_for(clock.parsed(record['checked_at']))}-*")
            if kept := next((it for it in earlier if path_in(it, name).is_file()), None):
                found[name] = path_in(Path("..", kept.name), name)
    return {name: quote(str(path)) for name, path in found.items()}


def _failed(run: Run) -> list[Node]:
    return [node for node in run.nodes.values() if node.inspected and run.status(node) == "not_ready"]


def _reason_not_to_ask(node: Node) -> str | None:
    if node.state(Sources).is_merged:
        return "a merge asks no node, and the node's own part has no readable archive of it"
    if any(problem.kind == TIMED_OUT for problem in node.facts.gpu.problems):
        return "the accelerator tool hung, and each further call could be one more process that cannot be killed"
    return None if node.has_accelerator else "the node has no accelerator"


def _summary(name: str, peer: str | None, document: Report) -> Iterator[str]:
    record = document["nodes"][name]
    peer_findings = document["nodes"][peer]["findings"] if peer else []
    yield f"Node {as_text(name)}, checked {record['checked_at']}" + (
        "" if record["is_live"] else " (not a live machine)"
    )
    for finding in record["findings"]:
        if finding["status"] == "fail" and not finding["waiver"]:
            yield f"\nFAIL {finding['check']} {as_text(finding['component'] or '')}".rstrip()
            yield f"  Seen:      {as_text(finding['observed'])}"
            if "switch_ports" in finding:
                yield f"  Cabled to: {as_text(finding['switch_ports'])}"
            yield f"  Expected:  {as_text(finding['expected'])}"
            yield f"  From:      {as_text(finding['source'])}"
            yield f"  Advice:    {as_text(finding['remedy'])}"
            passed = [it for it in peer_findings if it["check"] == finding["check"] and it["status"] == "pass"]
            yield from (f"  Healthy peer {as_text(peer)}: {as_text(it['observed'])}" for it in passed[:1])
    yield from _benchmarks("Benchmarks", record)
    if peer:
        yield from _benchmarks(f"Benchmarks on the healthy peer {as_text(peer)}", document["nodes"][peer])
    yield "\nParts"
    for part in record["parts"]:
        yield f"  {as_text({key: value for key, value in part.items() if value and key != 'kind'})}"


def _benchmarks(title: str, record: NodeRecord) -> Iterator[str]:
    rails, collectives = record["measurements"]["rails"], record["measurements"]["collectives"]
    results = [(name, it["gbits_s"], "Gb/s", it["command"]) for name, it in rails.items()]
    results += [(it["operation"], it["busbw_gbytes_s"], "GB/s", it["command"]) for it in collectives]
    if results:
        yield f"\n{title}"
    for name, figure, unit, command in results:
        yield f"  {as_text(name)}: {as_text(figure)} {unit}" + (f"  from: {as_text(command)}" if command else "")


def _raw_outputs(node: Node) -> dict[str, str]:
    sources = node.state(Sources)
    answer = sources.answer = sources.answer or node.receive(EVIDENCE)
    outputs = dict(node.measurements.outputs)
    files = {}
    try:
        collected = _evidence.unpack(answer.value) if isinstance(answer, Answered) else None
    except ValueError:
        collected = None
    if collected:
        outputs.update(collected.outputs)
        files["kernel.log"] = collected.kernel_log
    else:
        why = _reason_not_to_ask(node) or (isinstance(answer, Failed) and answer.reason) or "the node did not send them"
        files["not_collected.txt"] = f"The tools' outputs and the kernel log are missing: {why}.\n"
    for number, (command, output) in enumerate(outputs.items(), 1):
        files[f"{_OUTPUTS}{number}"] = f"$ {command}\n{output}"
    return files


def _earlier_files(node: Node) -> dict[str, str]:
    """The files of a slice's archive, which may have been masked less well. Empty if it is missing or damaged."""
    path = node.state(Sources).earlier
    if path is None:
        return {}
    try:
        with tarfile.open(path) as archive:
            opened = ((it.name.partition("/")[2], archive.extractfile(it)) for it in archive if it.isfile())
            return {name: file.read().decode(errors="replace") for name, file in opened if file}
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        return {}


def _masked(files: Mapping[str, str], masker: Masker) -> Iterator[tuple[str, str]]:
    """Mask each file. An output is named after its command only then, so that no secret gets into the name."""
    numbers = itertools.count(1)
    for path, text in files.items():
        masked = masker.text(text)
        if path.startswith(_OUTPUTS):
            tool, _space, arguments = masked.partition("\n")[0].removeprefix("$ ").partition(" ")
            words = (file_name(word.strip("-")) for word in [Path(tool).name, *arguments.split()[:3]])
            yield f"{_OUTPUTS}{next(numbers):02}_{'_'.join(filter(None, words))[:60]}.txt", masked
        else:
            yield file_name(path), masked


def _hardware(node: Node) -> dict[str, object]:
    facts = {name: deltas.plain(getattr(node.facts, name)) for name in _HARDWARE_SECTIONS}
    for device in facts["gpu"]["devices"]:
        del device["processes"]
    return {"kernel": node.facts.host.kernel, "os": node.facts.host.os, **facts}


def _write(target: Path, name: str, files: Mapping[str, str]) -> None:
    with tarfile.open(target, "w:gz", compresslevel=5) as archive:
        for path, text in files.items():
            content = text.encode(errors="backslashreplace")
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
