"""Child processes with a deadline that holds even when the child cannot be killed."""

from __future__ import annotations

import contextlib
import os
import selectors
import shlex
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from typing import IO, Mapping, Sequence

MAX_OUTPUT_BYTES = 32 * 1024 * 1024
_GRACE_S = 2.0
_POLL_S = 0.1
_LARGEST_PIPE_BYTES = 1 << 20

MISSING = "missing"
TIMED_OUT = "timed_out"
TOO_LARGE = "too_large"
FAILED = "failed"


@dataclass
class CommandResult:
    argv: list[str]
    returncode: int | None = None
    stdout: str = ""
    stderr: str = ""
    problem: str | None = None  # MISSING, TIMED_OUT, TOO_LARGE or FAILED
    reason: str = ""  # the problem, in one line for a person

    @property
    def ok(self) -> bool:
        return self.problem is None

    @property
    def command(self) -> str:
        return " ".join(shlex.quote(word) for word in self.argv)

    @property
    def program(self) -> str:
        return os.path.basename(self.argv[2 if self.argv[0] == "chroot" else 0])


class Running:
    """A command that has been started."""

    @property
    def running(self) -> bool:
        raise NotImplementedError

    def wait(self, timeout_s: float) -> CommandResult:
        raise NotImplementedError


class Process(Running):
    """A child in a process group of its own, whose output is drained from the moment it starts."""

    def __init__(self, argv: Sequence[str], executable: str, env: Mapping[str, str], stdin: str | None = None) -> None:
        self.argv = list(argv)
        self._child = subprocess.Popen(
            [executable, *argv[1:]],
            env=dict(env),
            cwd="/",
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._output = {pipe: bytearray() for pipe in (self._child.stdout, self._child.stderr) if pipe}
        for pipe in self._output:
            os.set_blocking(pipe.fileno(), False)
        self._reading = threading.Lock()
        self._too_large = False
        self._drained = threading.Event()
        threading.Thread(target=self._drain, daemon=True).start()
        if stdin is not None and self._child.stdin:
            threading.Thread(target=_feed, args=(self._child.stdin, stdin), daemon=True).start()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait(self, timeout_s: float) -> CommandResult:
        """Return the result, stopping the child if it is still running after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        # A daemon that the child left behind may hold the pipes open, so their end is not the only signal.
        while self.running and not self._drained.is_set() and time.monotonic() < deadline:
            self._drained.wait(min(_POLL_S, max(0.0, deadline - time.monotonic())))
        timed_out = self._too_large or not self._exits_within(deadline - time.monotonic())
        if timed_out:
            self.stop()
        self._drained.wait(_GRACE_S)
        # On an overloaded node, the draining thread may not have had its turn yet.
        for pipe in self._output:
            self._read(pipe)
        stdout, stderr = (bytes(stream).decode("utf-8", "replace") for stream in self._output.values())
        result = CommandResult(self.argv, self._child.returncode, stdout, stderr)
        name = result.program
        if self._too_large:
            result.problem, result.reason = TOO_LARGE, f"{name} printed more than {MAX_OUTPUT_BYTES >> 20} MiB"
        elif timed_out:
            result.problem, result.reason = TIMED_OUT, f"{name} did not finish within {timeout_s:g} s"
        elif result.returncode:
            said = " ".join((stderr.strip() or stdout.partition("<?xml")[0]).split())[:300]
            result.problem, result.reason = FAILED, f"{name} exited with {result.returncode}: {said}".rstrip(": ")
        return result

    def take_lines(self) -> list[str]:
        """The whole lines of standard output so far. They leave the result, so a long run's memory stays bounded."""
        pipe, printed = next(iter(self._output.items()))
        self._read(pipe)
        with self._reading:
            whole = printed[: printed.rfind(b"\n") + 1]
            del printed[: len(whole)]
        return whole.decode("utf-8", "replace").splitlines()

    def stop(self) -> None:
        """End the child's process group. A child stuck in the kernel is left behind."""
        if not self.running:
            return
        for stop_signal in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(OSError):
                os.killpg(self.pid, stop_signal)
            self._exits_within(_GRACE_S)

    def _exits_within(self, seconds: float) -> bool:
        try:
            self._child.wait(max(seconds, 0.0))
        except subprocess.TimeoutExpired:
            return False
        return True

    def _drain(self) -> None:
        with selectors.DefaultSelector() as selector:
            for pipe in self._output:
                selector.register(pipe, selectors.EVENT_READ, pipe)
            while selector.get_map() and not self._too_large:
                for key, _events in selector.select():
                    if not self._read(key.data):
                        selector.unregister(key.fileobj)
                self._too_large = sum(map(len, self._output.values())) > MAX_OUTPUT_BYTES
        with self._reading:
            for pipe in self._output:
                pipe.close()
        self._drained.set()

    def _read(self, pipe: IO[bytes]) -> bool:
        """Take all that is in the pipe. False at its end."""
        with self._reading, contextlib.suppress(BlockingIOError):
            chunk = b"" if pipe.closed else os.read(pipe.fileno(), _LARGEST_PIPE_BYTES)
            self._output[pipe].extend(chunk)
            return bool(chunk)
        return True


def _feed(pipe: IO[bytes], text: str) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(text.encode())
