"""The only file that uses Ansible's private attributes. `make test-cores` tries it on the oldest and newest release."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.playbook.block import Block
from ansible.playbook.role_include import IncludeRole
from ansible.plugins.action import ActionBase
from ansible.plugins.callback import default

from .._base.errors import UserError
from .._options.spec import is_variable

COLLECTION = "gpu_cluster.readiness."

_FIRST_INCLUDE = "catch_up.yml"  # of every role, through roles/prepare/tasks/before.yml
_UP_TO_THE_RESULT = re.compile(r".*^[ \t]*\{[^\n]*\}(?=\s*$)", re.DOTALL | re.MULTILINE)


class LaterRole(NamedTuple):
    name: str
    is_certain: bool  # nothing can skip it


class TaskInfo(NamedTuple):
    play_id: str
    is_serial: bool
    strategy: str
    diff_mode: bool
    tags: list[str]
    has_condition: bool
    own_variables: set[str]  # the names of the role's parameters, and of `vars` around the task


class ActionPlugin(ActionBase):
    """An action plugin. A subclass names its `options` and does its work in `act`."""

    options: ClassVar[tuple[str, ...]] = ()
    needs_connection = True

    def __init_subclass__(cls) -> None:
        cls._VALID_ARGS, cls._requires_connection = frozenset(cls.options), cls.needs_connection

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.args: dict[str, Any] = dict(self._task.args)
        self.task_vars: dict[str, Any] = task_vars
        self.check_mode = bool(self._task.check_mode)
        self.verbosity: int = self._display.verbosity
        return self.act()

    def act(self) -> dict[str, Any]:
        raise NotImplementedError

    def show(self, text: str) -> None:
        self._display.display(str(text))


class NodeAction(ActionPlugin):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        if send := getattr(self._connection, "_send_initial_data", None):
            # A command that ends without reading its input, as when Python is absent, breaks the pipe to ssh. Ansible
            # calls the node unreachable unless ssh exits within a millisecond. Its exit status tells which it was.
            self._connection._send_initial_data = partial(_despite_broken_pipe, send)
        return super().run(tmp, task_vars)

    @property
    def is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def run_module(self, module: str, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(COLLECTION + module, dict(args), task_vars=task_vars)
        return result

    def run_shell(self, command: str, as_root: bool, stdin: bytes | None) -> tuple[str, str]:
        """Returns its standard output and standard error."""
        done = self._low_level_execute_command(command, sudoable=as_root, in_data=stdin)
        return str(done["stdout"]), str(done["stderr"])

    def give_up_root(self) -> None:
        self._connection.set_become_plugin(None)

    def leave_temporary_folder(self) -> None:
        """For a node that does not answer, since removing the folder would wait for it again."""
        self._connection._shell.tmpdir = None

    @contextlib.contextmanager
    def new_connection(self) -> Iterator[None]:
        connection = self._connection
        if connection.transport != "ssh":
            connection.reset()
            yield
            return
        usual = connection.get_option("ssh_args")
        connection.set_option("ssh_args", f"-o ControlPath=none {usual or ''}")  # ssh keeps an option's first value
        try:
            if "mitogen" in type(connection).__module__:
                connection.reset()  # It keeps its own ssh running between calls.
            yield
        finally:
            connection.set_option("ssh_args", usual)

    def _parse_returned_data(self, res: dict[str, Any], *more: Any, **named: Any) -> Any:
        """Ansible would print whatever a node writes after its result, as it is and on lines of its own."""
        kept = _UP_TO_THE_RESULT.match(res.get("stdout") or "")
        return super()._parse_returned_data({**res, "stdout": kept[0]} if kept else res, *more, **named)


class PlayAction(ActionPlugin):
    """Runs once for all hosts, on the controller."""

    needs_connection = False

    def describe_task(self) -> TaskInfo:
        task, play = self._task, self._task.get_play()
        return TaskInfo(
            play_id=str(play._uuid),
            is_serial=bool(play.serial),
            strategy=str(play.strategy),
            diff_mode=bool(task.diff),
            tags=plain(list(task.tags)),
            has_condition=bool(task.when),
            own_variables={
                *task.get_vars(),
                *task.get_include_params(),
                *task._role.get_role_params(task.get_dep_chain()),
            },
        )

    def variables_of(self, name: str, *others: str, of_role: bool = True) -> dict[str, Any]:
        """Our variables and the `others`, as this task would see them on that host, or else as the play does."""
        manager, task = self._task.get_variable_manager(), self._task
        host = manager._inventory.get_host(name)
        known = manager.get_vars(task.get_play(), host, task if of_role else None, _hosts=[name], _hosts_all=[name])
        templar = self._templar.copy_with_new_env(available_variables=known)
        given = {}
        for variable in (it for it in known if is_variable(it) or it in others):
            try:
                given[variable] = templar.template(known[variable])
            except AnsibleError as error:
                if of_role:
                    raise UserError(f"No node was touched: {variable} has no value for {name}: {error}") from None
        values: dict[str, Any] = plain(given)
        return values

    def later_roles(self) -> list[LaterRole]:
        """Our roles that the play names after this task and that its tags select. One in an include cannot be seen."""
        tasks = list(_tasks_in(self._task.get_play().compile()))
        position = {task._uuid: at for at, task in enumerate(tasks)}
        own = self._task
        while own is not None and own._uuid not in position:
            own = own._parent
        tags, skip_tags = set(self.task_vars["ansible_run_tags"]), set(self.task_vars["ansible_skip_tags"])
        runs_untagged = bool(tags & {"all", "untagged"}) and not skip_tags & {"all", "untagged"}
        later = tasks[position[own._uuid] + 1 :] if own else []
        roles, may_have_ended = [], False
        for task in (it for it in later if it.evaluate_tags(tags, skip_tags, self.task_vars)):
            may_have_ended |= task.action.endswith("meta") and str(task.args.get("_raw_params")).startswith("end_")
            if role := _role_begun_by(task, runs_untagged):
                roles.append(LaterRole(role.name, role.is_certain and not may_have_ended))
        return roles


class DefaultCallback(default.CallbackModule):
    """Ansible's usual output, for a subclass to leave some of it out."""

    @property
    def verbosity(self) -> int:
        return int(self._display.verbosity)

    def say(self, text: str, color: str, is_to_stderr: bool = False) -> None:
        self._display.display(text, color=color, stderr=is_to_stderr)

    def surround_all_output(self, context: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        """Also the messages of actions and Ansible's warnings, which reach the display without any callback."""
        display, own_pid = self._display.display, os.getpid()

        def surrounded(*arguments: Any, **named: Any) -> None:
            if os.getpid() != own_pid:  # A worker only passes its text on to this process.
                display(*arguments, **named)
                return
            with context():
                display(*arguments, **named)
                with contextlib.suppress(OSError):  # The reader of a pipe may have gone.
                    sys.stdout.flush()

        self._display.display = surrounded

    def forget_task_name(self) -> None:
        """A banner that is printed after all, as for a diff, then takes the name of its own task."""
        self._last_task_name = None

    def show_warnings(self, values: Any) -> None:
        self._handle_warnings(values)

    @staticmethod
    def is_of_our_roles(task: Any) -> bool:
        return bool(task._role and task._role.get_name().startswith(COLLECTION))

    @staticmethod
    def read(result: Any) -> tuple[str, Any, Any]:
        """The host's name, the task and what it returned. They are public from ansible-core 2.19 on."""
        if hasattr(result, "result"):
            return result.host.get_name(), result.task, result.result
        return result._host.get_name(), result._task, result._result


def _despite_broken_pipe(send: Callable[..., None], *arguments: Any) -> None:
    with contextlib.suppress(AnsibleConnectionFailure):
        send(*arguments)


def _tasks_in(items: list[Any]) -> Iterator[Any]:
    """Without those that run only after a failure."""
    for item in items:
        yield from _tasks_in([*item.block, *item.always]) if isinstance(item, Block) else [item]


def _role_begun_by(task: Any, runs_untagged: bool) -> LaterRole | None:
    if isinstance(task, IncludeRole):
        is_narrowed = task.when or task.loop or task._from_files or {"tags", "when"} & {*task.args.get("apply", ())}
        name, is_certain = str(task._role_name), runs_untagged and not is_narrowed
    elif task._role and task.action == f"{COLLECTION}internal_start":
        name, is_certain = task._role.get_name(), not task.when
    elif task._role and _FIRST_INCLUDE in (task.args.get("_raw_params"), task.args.get("file")):
        name, is_certain = task._role.get_name(), len(task.when) == 1  # its own
    else:
        return None
    return LaterRole(name.removeprefix(COLLECTION), is_certain) if name.startswith(COLLECTION) else None


def plain(value: Any) -> Any:
    """Without Ansible's own string and container types."""
    return json.loads(json.dumps(value, default=str))


def private_folder() -> str:
    return str(constants.DEFAULT_LOCAL_TMP)


def playbook_pid() -> int:
    """Actions run in workers, which are children of ansible-playbook."""
    return os.getppid()


def inventory_of(lookup: Any, groups: dict[str, list[str]]) -> InventoryManager:
    """A lookup is not given Ansible's own."""
    inventory = InventoryManager(lookup._loader, parse=False)
    for group, names in groups.items():
        inventory.add_group(group)
        for name in names:
            inventory.add_host(name, group)
    return inventory
