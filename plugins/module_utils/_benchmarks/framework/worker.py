"""Work that may crash or hang, in a process of its own. It travels with `child.py`."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import tempfile
import time
import traceback
from typing import Any, Callable

_LOG_TAIL_BYTES = 2000


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


class Worker:
    """A forked process that writes down each step before it takes it, so that its last words survive a crash."""

    def __init__(self, work: Callable[[Callable[..., None]], None], timeout_s: int) -> None:
        self.notes = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.timeout_s = timeout_s
        self.deadline = time.monotonic() + timeout_s
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._work(work)
            finally:
                os._exit(0)

    def _note(self, **values: Any) -> None:
        self.notes.write(json.dumps(values) + "\n")
        self.notes.flush()

    def _work(self, work: Callable[[Callable[..., None]], None]) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.alarm(self.timeout_s + 5)  # ends the load even if nobody is left to do it
        for stream in (1, 2):
            os.dup2(self.log.fileno(), stream)
        try:
            work(self._note)
            self._note(status="ok", step=None)
        except Exception as error:
            traceback.print_exc()
            self._note(status="error", reason=describe(error))

    def _wait(self) -> dict[str, Any]:
        """What to report if the worker has left no verdict of its own."""
        hung = {"status": "hung", "reason": f"no end within {self.timeout_s} s"}
        while True:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid and os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
                return hung
            if pid and os.WIFSIGNALED(status):
                return {"status": "crashed", "reason": f"killed by {signal.Signals(os.WTERMSIG(status)).name}"}
            if pid:
                return {"status": "crashed", "reason": f"exited with {os.WEXITSTATUS(status)}"}
            if time.monotonic() > self.deadline:
                os.kill(self.pid, signal.SIGKILL)  # and no waiting: a process stuck in the driver never ends
                return hung
            time.sleep(0.02)

    def result(self) -> dict[str, Any]:
        with self.notes, self.log:
            outcome = self._wait()
            self.notes.seek(0)
            for line in self.notes:
                with contextlib.suppress(ValueError):
                    outcome.update(json.loads(line))
            self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            output = self.log.read().decode("utf-8", "replace")
        if outcome["status"] == "ok":
            # The log is kept where it may say why no device was found.
            return {**outcome, "reason": None, "output": output if outcome.get("device_count") == 0 else None}
        return {**outcome, "output": output}
