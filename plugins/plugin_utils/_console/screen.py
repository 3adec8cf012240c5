"""What the callback `console` prints for this collection's tasks."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._model.phases import BEGUN_BY, TITLES
from .bar import Bar, Step, on_a_clock

_TOLD_BY_THE_SUMMARY = "; see the summary."


class Screen:
    def __init__(self, say: Callable[[str], None], bar: Bar | None) -> None:
        self._say, self._bar = say, bar
        self._began_at = time.monotonic()
        self._phase: str | None = None
        self._announced: str | None = None
        self._step: Step | None = None
        self._errors: set[str] = set()

    def begin_stage(self, stage: str) -> None:
        if stage == "role.summary":
            self.end()
        elif stage in BEGUN_BY:
            self._phase, self._step = BEGUN_BY[stage], None

    def end_stage(self, values: Mapping[str, Any]) -> None:
        """A phase that finds nothing to do gets no line."""
        takes_s, calls = values.get("takes_s", 0), values.get("calls", 0)
        if takes_s or (calls and not (self._step and self._step.takes_s)):
            self._step = Step(time.monotonic(), takes_s, calls)
        if values.get("goes_on"):
            self._announce()
        self._draw()

    def count_answer(self) -> None:
        if self._step:
            self._step.answers += 1
            self._draw()

    def is_new_error(self, message: str) -> bool:
        is_new = message not in self._errors and not message.endswith(_TOLD_BY_THE_SUMMARY)
        self._errors.add(message)
        return is_new

    def end(self) -> None:
        self._phase = self._announced = self._step = None
        self._draw()

    @contextlib.contextmanager
    def making_room(self) -> Iterator[None]:
        """For whatever is printed: under its phase's line, and above the bar."""
        self._announce()
        with self._bar.lifted() if self._bar else contextlib.nullcontext():
            yield

    def _announce(self) -> None:
        if self._phase and self._phase != self._announced:
            self._announced = self._phase
            self._say(f"== {TITLES[self._phase]} (at {on_a_clock(time.monotonic() - self._began_at)})")

    def _draw(self) -> None:
        if self._bar:
            self._bar.show(TITLES[self._phase] if self._phase else "", self._step)
