"""What happens when a role begins: a run is started or goes on, under the variables that the role was given."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from ansible import context

from .._base.errors import UserError
from .._base.node_ranges import compress
from .._configure.tools import removal
from .._engine.ansible_internals import COLLECTION, PlayAction, TaskInfo, plain, private_folder
from .._engine.command_line import is_only_ours
from .._engine.workspace import Workspace
from .._inspect.inspection import absorb_facts
from .._model import waivers
from .._model.cluster_size import require_known_size
from .._model.history import History
from .._model.run import Node, Run
from .._options.spec import PREFIX, options_by_role
from .._options.typed import Options
from .._options.validation import validate_all
from .._recheck.baseline import open_baseline
from .._store.folder import require_writable
from .catalogue import CATALOGUE

_ADDRESS = "ansible_host"
_MARK, _ENTERED = "_readiness_role", "entered"  # as roles/prepare/tasks/catch_up.yml sets it on each host
_TESTS = {"benchmark_rdma": "rdma", "benchmark_collective": "collective"}
_LAST_ROLES = ("report", "restore", "merge", "tools")
_BY_THEMSELVES = ("merge", "drain")  # They work from stored reports, and are runs of their own.
_INSPECTING = ("inspect", "watch")
_IN_A_WATCH = (*_INSPECTING, "prepare", "fabric", "release", "report")
_UNJUDGED = ("restore", "tools")  # They serve a node whatever inspection has found.
# What one role was allowed is not allowed to the next.
_PERMISSIONS = {"ignore_busy", "resident_processes", "slurm_job_id", "take_over"}
_READ_ON_THE_NODE = {"root", "tool_paths", "library_paths", "tools_dir"}
_DEFINE_WHAT_WAS_TESTED = {"root", "pool", "rails", "storage_subnets", "management_subnet"}


@dataclass
class _Play:
    id: str = ""
    has_history: bool = False


@dataclass
class _Given:
    """What was given to single roles for one node. It lasts, so that the report judges by what was done."""

    values: dict[str, tuple[str, Any]] = field(default_factory=dict)  # by variable: the role, and the value
    of_play: dict[str, Any] = field(default_factory=dict)  # what the play had for it at the last role


def enter_role(action: PlayAction) -> dict[str, bool]:
    """Returns what the role's other tasks need to know."""
    task, role = action.describe_task(), str(action.task_vars["ansible_role_name"]).removeprefix(COLLECTION)
    _require_one_linear_play(task)
    # Nobody else's task can come between the roles of a shipped playbook, so those need none of what follows.
    is_alone = is_only_ours(list(context.CLIARGS.get("args", ())))
    later = [] if is_alone else action.later_roles()
    last = next((it for it in later if it.name in _LAST_ROLES), None)
    follows = last.name if last and last.is_certain else None
    only_reads = role in (*_UNJUDGED, "diagnose", "merge") or (role == "inspect" and follows in _UNJUDGED)
    needs_history = _has_judging_role(action) if role == "prepare" else not only_reads
    if role == "recheck" and follows != "report":
        raise UserError("The role recheck is a step of a whole run: the role report must follow it in the play.")

    workspace = Workspace(private_folder())
    run = workspace.load(CATALOGUE)
    if run and (run.state(_Play).id != task.play_id or run.summary or (needs_history > run.state(_Play).has_history)):
        run = None
    if run:
        _require_its_place(run, role)
    changed: set[str] = set()
    is_new = run is None or role in _BY_THEMSELVES
    if run is None or is_new:
        workspace.clear()
        run = _new_run(action, task, role, needs_history, is_alone)
    if not (is_new and role in ("prepare", *_BY_THEMSELVES)):
        plans_before = [run.will_run(test) for test in _TESTS.values()]
        run.check_mode, run.diff_mode = action.check_mode or run.is_watch, task.diff_mode
        _note_what_the_play_does(action, run, task, [role, *(it.name for it in later)])
        try:
            changed = _take_variables(action, run, task, role)
        except UserError as error:
            lines = str(error).replace("No node was touched", f"The role {role} did not start").splitlines()
            raise UserError(*lines) from None
        has_other_plans = plans_before != [run.will_run(test) for test in _TESTS.values()]
        if (changed or has_other_plans) and any(node.contact for node in run.nodes.values()):
            _judge_again(run, "waivers" in changed)
    workspace.save(run)

    present = [node for node in run.nodes.values() if not node.is_absent]
    is_idle = role in ("diagnose", "prepare", "tools", *_BY_THEMSELVES) or (
        role == "configure" and not run.chosen_settings
    )
    inspects = not is_idle and (bool(changed & _READ_ON_THE_NODE) or any(node.contact is None for node in present))
    is_held = any(node.under_test or node.has_lease for node in present)
    return {
        "is_alone": is_alone,
        "releases": is_held and (inspects or role in (*_INSPECTING, "report", "tools")),
        "inspects": inspects and role not in _INSPECTING,
        "publishes": not is_idle,
        "gives_verdict": not (is_idle or only_reads or "report" in (role, follows)),
    }


def _require_its_place(run: Run, role: str) -> None:
    if role in _BY_THEMSELVES and any(node.contact for node in run.nodes.values()):
        raise UserError(f"The role {role} cannot come between the roles of a run. Put the role report before it.")
    if run.is_watch and role not in _IN_A_WATCH:
        raise UserError(f"The role {role} cannot be part of a watch, which only reads. Put the role report before it.")


def _require_one_linear_play(task: TaskInfo) -> None:
    if task.is_serial:
        raise UserError(
            "No node was touched: these roles cannot run under `serial`, since they compare all nodes and test them "
            "together. They change one node of each pool first, and readiness_max_parallel limits the load."
        )
    if not task.strategy.endswith(("linear", "debug")):
        raise UserError(f"No node was touched: these roles need `strategy: linear`, not {task.strategy}.")


def judges_readiness(run: Run) -> bool:
    return run.state(_Play).has_history


def _has_judging_role(action: PlayAction) -> bool:
    """A damaged report must not stand in the way of a restore or a diagnosis."""
    roles = {name.removeprefix(COLLECTION) for name in action.task_vars.get("ansible_role_names", ())}
    return "configure" in roles or roles.isdisjoint({*_UNJUDGED, "diagnose"})


def _new_run(action: PlayAction, task: TaskInfo, role: str, needs_history: bool, is_alone: bool) -> Run:
    inventory, variables = plain(action.args["inventory"]), action.task_vars
    if role == "merge":
        run = Run(CATALOGUE, _nodes(action, inventory or ["localhost"]))
    else:
        nodes = _nodes(action, plain(list(variables["ansible_play_hosts_all"])))
        run = Run(
            CATALOGUE,
            nodes,
            not_selected=[name for name in inventory if name not in nodes],
            has_inventory=bool(variables["groups"]["all"]),
            inventory_sources=plain(list(variables.get("ansible_inventory_sources", ()))),
            check_mode=action.check_mode,
            diff_mode=task.diff_mode,
            tags=plain(list(variables["ansible_run_tags"])),
            skip_tags=plain(list(variables["ansible_skip_tags"])),
            forks=int(variables["ansible_forks"]),
        )
        # Every other role goes on to `_take_variables`, which notes what it was given.
        for node in nodes.values() if role == "prepare" and not is_alone else ():
            _variables_for(action, task, node, role, action.variables_of(node.name))
        require_known_size(run, variables)
        if needs_history:
            open_baseline(run, lambda names: _nodes(action, names))
    require_writable(run.options.report_dir)
    run.start(_Play(task.play_id, needs_history))
    return run


def _nodes(action: PlayAction, names: list[str]) -> dict[str, Node]:
    given = {name: action.variables_of(name, _ADDRESS) for name in names}
    addresses = {name: given[name].pop(_ADDRESS, name) for name in names}
    options = validate_all(given, CATALOGUE.waivable)
    return {name: Node(name, options[name], str(addresses[name])) for name in names}


def _note_what_the_play_does(action: PlayAction, run: Run, task: TaskInfo, roles: list[str]) -> None:
    run.planned_tests = {*(run.planned_tests or ()), *(_TESTS[role] for role in roles if role in _TESTS)}
    inherited, only = [tag for tag in task.tags if tag != "always"], action.args.get("only")
    names = [setting.name for setting in CATALOGUE.settings if not only or setting.name == only]
    names += [removal.TAG] if roles[0] == "restore" else []
    run.chosen_settings = {name for name in names if run.is_tag_selected(*inherited, name)}


def _take_variables(action: PlayAction, run: Run, task: TaskInfo, role: str) -> set[str]:
    """Returns the options that have changed on any node."""
    given, in_play = {}, set(action.task_vars["ansible_play_hosts"])
    nodes = {name: node for name, node in run.nodes.items() if name not in run.borrowed}
    for name, node in nodes.items():
        seen = action.variables_of(name, _MARK)
        has_entered = seen.pop(_MARK, None) == _ENTERED or role == "prepare"
        node.is_absent = not has_entered or name not in in_play
        given[name] = _variables_for(action, task, node, role, seen)
    skipped = [name for name, node in run.nodes.items() if node.is_absent and name in in_play]
    if skipped and task.has_condition:
        raise UserError(f"`when` skips the role on {compress(skipped)} only. For that, use include_role.")
    options = validate_all(given, CATALOGUE.waivable)
    changed = {it for name, node in nodes.items() for it in _differences(node.options, options[name])}
    is_touched = any(node.changes or any(it.test for it in node.stage_findings) for node in run.nodes.values())
    if is_touched and (name := min(changed & _DEFINE_WHAT_WAS_TESTED, default="")):
        raise UserError(f"{PREFIX}{name} cannot change once nodes were changed or tested. Give it to the whole play.")
    for name, node in nodes.items():
        differences, node.options = _differences(node.options, options[name]), options[name]
        node.busy = None if differences & _PERMISSIONS else node.busy
        if "waivers" in differences:
            node.waivers = waivers.waivers_for(name, node.options.waivers)
    require_known_size(run, action.task_vars)
    if changed & {"report_dir", "baseline", "waivers"} and run.state(_Play).has_history:
        require_writable(run.options.report_dir)
        open_baseline(run, lambda names: _nodes(action, names))
        run.state(History).folders = None
    return changed


def _variables_for(action: PlayAction, task: TaskInfo, node: Node, role: str, seen: dict[str, Any]) -> dict[str, Any]:
    """What the role sees, together with what earlier roles were given and nothing has replaced."""
    of_play, given = action.variables_of(node.name, of_role=False), node.state(_Given)
    own = {name for name, value in seen.items() if name in task.own_variables or of_play.get(name) != value}
    set_since = {name for name, value in of_play.items() if given.of_play.get(name) != value}
    declared = seen.keys() & options_by_role()[role].keys()
    earlier = {
        name: (giver, value)
        for name, (giver, value) in given.values.items()
        if giver != role and name not in own | set_since and (giver == "prepare" or name not in declared)
    }
    lasting = (name for name in own if role == "prepare" or name.removeprefix(PREFIX) not in _PERMISSIONS)
    node.start(_Given({**earlier, **{name: (role, seen[name]) for name in lasting}}, of_play))
    return {**seen, **{name: value for name, (_giver, value) in earlier.items()}}


def _differences(before: Options, after: Options) -> set[str]:
    names = (it.name for it in fields(Options)) if before != after else ()
    return {name for name in names if getattr(before, name) != getattr(after, name)}


def _judge_again(run: Run, has_other_waivers: bool) -> None:
    absorb_facts(run)
    for node in run.nodes.values() if has_other_waivers else ():
        node.stage_findings = [waivers.apply(node.waivers, finding) for finding in node.stage_findings]
