"""Where a run keeps its state between tasks.

Each task runs in a forked worker. Host variables could carry the state, but their cost grows with every value and
every host, and what a node printed would pass through the templating engine. A private folder has neither flaw.
"""

from __future__ import annotations

import contextlib
import gc
import hashlib
import json
import pickle
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from .._base.errors import UserError
from .._base.packing import pack_now
from .._model.calls import Reply, SentCall
from .._model.catalogue import Catalogue
from .._model.run import Decision, Run
from .masking import Masker, for_the_console

_CALLS, _REPLIES = "calls", "replies"
_NOT_TAKEN = "the play skipped the task that calls {}, or the node has left the play"


class Workspace:
    def __init__(self, private_folder: str | Path) -> None:
        self._folder = Path(private_folder) / "gpu_cluster_readiness"

    def call_for(self, node: str, key: str) -> SentCall | None:
        path = self._path(_CALLS, node, key)
        return json.loads(path.read_text())[2] if path.exists() else None

    def put_reply(self, node: str, key: str, reply: Reply) -> None:
        self._put(_REPLIES, node, key, vars(reply))
        self._path(_CALLS, node, key).unlink(missing_ok=True)

    def load(self, catalogue: Catalogue) -> Run | None:
        """The run, with the replies that arrived since it was saved. A call that no task took has failed."""
        if not (self._folder / "run").exists():
            return None
        with (self._folder / "run").open("rb") as file:
            run = Run(**{**pickle.load(file), "catalogue": catalogue})
        for box in (_CALLS, _REPLIES):
            for path in (self._folder / box).glob("*"):
                node, key, it = json.loads(path.read_text())
                reply = Reply(**it) if box == _REPLIES else Reply({}, "failed", _NOT_TAKEN.format(it["module"]))
                (run.nodes.get(node) or run.borrowed[node]).replies[key] = reply
                path.unlink()
        return run

    def save(self, run: Run) -> int:
        """Store the run, and hand out the calls that a stage sent. Returns their number."""
        calls = 0
        for node in (*run.nodes.values(), *run.borrowed.values()):
            while node.outbox:
                self._put(_CALLS, node.name, *node.outbox.popitem())
                calls += 1
            pack_now(node)
        self._folder.mkdir(exist_ok=True)
        with (self._folder / "run").open("wb") as file:
            pickle.dump({**vars(run), "catalogue": None}, file, pickle.HIGHEST_PROTOCOL)  # That is code, not state.
        return calls

    def decide(
        self, catalogue: Catalogue, stage: Callable[[Run], Decision], present: Collection[str] | None = None
    ) -> Decision:
        """Call a stage with the stored run, and store what it leaves. `present` has the hosts still in the play."""
        with _without_garbage_collection():
            run = self.load(catalogue)
            if run is None:
                raise UserError("This is a step of another role of gpu_cluster.readiness, and cannot come first.")
            for name in run.nodes.keys() - {*present, *run.borrowed} if present is not None else ():
                run.nodes[name].is_absent = True
            try:
                decision = for_the_console(run, stage(run))
            except UserError as error:
                raise UserError(Masker.of(run).console(error.message)) from None
            calls = self.save(run)
            return replace(decision, values={"goes_on": bool(calls), "calls": calls, **decision.values})

    def clear(self) -> None:
        """Forget an earlier run in the same playbook."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _put(self, box: str, node: str, key: str, content: object) -> None:
        path = self._path(box, node, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([node, key, content], default=str))

    def _path(self, box: str, node: str, key: str) -> Path:
        # A node's name is text from the inventory, never a path.
        return self._folder / box / hashlib.sha256(f"{node}\0{key}".encode(errors="replace")).hexdigest()


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The run is millions of objects that live until the end. Searching them for cycles would double the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
