"""The toolkit's part in a restore. It goes last, since the other steps may run in its Python."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._base.node_ranges import compress
from ..._model.calls import Answered, Failed
from ..._model.run import Node, Run
from . import calls

TAG = "tools"


@dataclass
class Removal:
    done: list[str] = field(default_factory=list)
    problem: str | None = None


def has_no_python(node: Node) -> bool:
    """Then only the shell can tell what of ours it has, such as a toolkit that was never finished."""
    return node.contact is not None and node.contact.failure == "no_python" and not node.contact.root_refusal


def send_removal(run: Run, node: Node) -> None:
    if has_no_python(node) or node.facts.tools.has_toolkit_files:
        calls.send_remove(run, node)


def receive_removals(run: Run) -> dict[str, Removal]:
    answers = {node: answer for node in run.nodes.values() if (answer := node.receive(calls.REMOVE))}
    leaving = {calls.file_name(node) for node, answer in answers.items() if isinstance(answer, Answered)}
    removals = {}
    for node, answer in answers.items():
        removal = removals[node.name] = Removal(problem=answer.reply.trouble if isinstance(answer, Failed) else None)
        said = answer.value if isinstance(answer, Answered) else {}
        folders = " and ".join(said.get("folder", ()))
        staying = [name.removeprefix("node-") for name in said.get("sharer", ()) if name not in leaving]
        if staying:
            removal.done.append(f"kept the shared toolkit in {folders} for {compress(staying)}")
        elif folders:
            removal.done.append(f"{'would remove' if run.check_mode else 'removed'} the toolkit in {folders}")
        if has_no_python(node) and "trace" in said:
            removal.problem = f"it has {said['trace'][0]}, but no Python to restore with; run cluster_tools.yml first"
    return removals
