"""The last line of a terminal, with the progress of the current phase."""

from __future__ import annotations

import atexit
import contextlib
import datetime
import os
import shutil
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

_CELLS = 20
_TICK_S = 1
_ERASE = "\r\x1b[K"


@dataclass
class Step:
    """Some work within a phase. A load tells how long it takes, and other work how many calls it has."""

    began_at: float
    takes_s: float = 0
    calls: int = 0
    answers: int = 0

    def text(self, now: float) -> str:
        spent = now - self.began_at
        if self.takes_s:
            left = f"about {on_a_clock(self.takes_s - spent)} left in this step"
            late = f"{on_a_clock(spent)} so far, longer than expected"
            return _bar(min(spent / self.takes_s, 0.99), left if spent < self.takes_s else late)
        share = min(self.answers / self.calls, 1) if self.calls else 0
        return _bar(share, f"about {on_a_clock(spent / share - spent)} left in this step" if 0 < share < 1 else "")


def on_a_clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def _bar(share: float, words: str) -> str:
    filled = int(share * _CELLS)
    return f"[{'#' * filled}{'-' * (_CELLS - filled)}] {share:4.0%} {words}".rstrip()


class Bar:
    """It writes past Python's buffers and locks, which a worker that is forked meanwhile would inherit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._lock = descriptor, threading.RLock()
        self._title, self._is_drawn = "", False
        self._step: Step | None = None
        threading.Thread(target=self._tick, daemon=True).start()
        atexit.register(self.show, "", None)  # After Ctrl-C, no callback is called.

    def show(self, title: str, step: Step | None) -> None:
        with self.lifted():
            self._title, self._step = title, step

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """For anything else that is printed."""
        with self._lock:
            self._write(_ERASE * self._is_drawn)
            self._is_drawn = False
            yield
            if self._step:
                width = shutil.get_terminal_size().columns
                self._write(f"{self._title} {self._step.text(time.monotonic())}"[: width - 1] + "\r")
                self._is_drawn = True

    def _tick(self) -> None:
        """Only under load. At the first contact, ssh may be asking about a host key on this very line."""
        while True:
            time.sleep(_TICK_S)
            with self._lock:
                if self._step and self._step.takes_s:
                    self.show(self._title, self._step)

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # A terminal that has hung up must not stop the run.
            os.write(self._descriptor, text.encode())
