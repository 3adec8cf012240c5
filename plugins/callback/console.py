# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: console
type: stdout
short_description: A line for each phase of a readiness run, in place of a banner for each task
version_added: 1.0.0
description:
  - For this collection's tasks it prints a line for each phase, the problems as they are found, and the summary.
    On a terminal, the last line has a progress bar and the time left.
  - All other tasks, diffs, warnings and the recap are printed as by the default callback. With C(-v), everything is.
  - No verdict, file or exit code depends on it.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - ansible.builtin.default_callback
  - ansible.builtin.result_format_callback
requirements:
  - Set C(stdout_callback = gpu_cluster.readiness.console) in ansible.cfg, or C(ANSIBLE_STDOUT_CALLBACK).
"""

import os
import sys
from typing import Any

from ansible import constants

from ..plugin_utils._base.lines import printable
from ..plugin_utils._console.bar import Bar
from ..plugin_utils._console.screen import Screen
from ..plugin_utils._engine.ansible_internals import COLLECTION, DefaultCallback

_DECIDE, _DISPATCH = f"{COLLECTION}internal_decide", f"{COLLECTION}internal_dispatch"


class CallbackModule(DefaultCallback):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = f"{COLLECTION}console"

    def __init__(self) -> None:
        super().__init__()
        has_bar = not self.verbosity and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        bar = Bar(sys.stdout.fileno()) if has_bar else None
        self._screen = Screen(lambda line: self.say(line, constants.COLOR_HIGHLIGHT), bar)
        self._is_in_our_task = False
        if not self.verbosity:
            self.surround_all_output(self._screen.making_room)

    def _is_quiet(self, task: Any) -> bool:
        return not self.verbosity and self.is_of_our_roles(task)

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._screen.end()
        super().v2_playbook_on_play_start(play)

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        self._is_in_our_task = self._is_quiet(task)
        if not self._is_in_our_task:
            self._screen.end()
            super().v2_playbook_on_task_start(task, is_conditional)
            return
        self.forget_task_name()
        if task.action == _DECIDE:
            self._screen.begin_stage(str(task.args["stage"]))

    def v2_playbook_on_handler_task_start(self, task: Any) -> None:
        self._screen.end()
        super().v2_playbook_on_handler_task_start(task)

    def v2_runner_on_ok(self, result: Any) -> None:
        _host, task, values = self.read(result)
        if not self._is_quiet(task) or (values.get("diff") and values.get("changed") and task.diff):
            super().v2_runner_on_ok(result)  # Its line says whose diff that was.
        else:
            self.show_warnings(values)
        if self._is_quiet(task) and task.action == _DECIDE:
            self._screen.end_stage(values)
        elif task.action == _DISPATCH:
            self._screen.count_answer()

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        host, task, values = self.read(result)
        if not self._is_quiet(task):
            super().v2_runner_on_failed(result, ignore_errors)
        elif task.action == _DISPATCH and ignore_errors:
            self._screen.count_answer()  # The next stage makes a finding of it.
        else:
            self._tell_error(host, task, values)

    def _tell_error(self, host: str, task: Any, values: Any) -> None:
        self.show_warnings(values)
        failed = [it for it in values.get("results", ()) if it.get("failed") or it.get("unreachable")] or [values]
        for message in (str(it.get("msg") or f"The task '{task.name}' failed; -v shows why.") for it in failed):
            message = message if task.run_once is True else f"{printable(host)}: {message}"
            if self._screen.is_new_error(message):
                self.say(message, constants.COLOR_ERROR, self.get_option("display_failed_stderr"))

    def v2_runner_on_unreachable(self, result: Any) -> None:
        host, task, values = self.read(result)
        if self._is_quiet(task):
            self._tell_error(host, task, values)
        else:
            super().v2_runner_on_unreachable(result)

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        if not self._is_quiet(task):
            super().v2_runner_on_start(host, task)

    def v2_runner_on_skipped(self, result: Any) -> None:
        if not self._is_in_our_task:
            super().v2_runner_on_skipped(result)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        if not self._is_in_our_task:
            super().v2_runner_item_on_ok(result)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        if not self._is_in_our_task:
            super().v2_runner_item_on_failed(result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        if not self._is_in_our_task:
            super().v2_runner_item_on_skipped(result)

    def v2_playbook_on_include(self, included_file: Any) -> None:
        if not self._is_in_our_task:
            super().v2_playbook_on_include(included_file)

    def v2_playbook_on_no_hosts_remaining(self) -> None:
        if not self._is_in_our_task:
            super().v2_playbook_on_no_hosts_remaining()

    def v2_playbook_on_stats(self, stats: Any) -> None:
        self._screen.end()
        super().v2_playbook_on_stats(stats)
