"""What holds the roles, the stages and the catalogue together, and the rules of the library's layout."""

import ast
import importlib
import inspect
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import load_test
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._engine.workspace import Workspace
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.calls import Call
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.catalogue import Catalogue
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.finding import LoadTest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.run import Decision, Node
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._play.catalogue import CATALOGUE, STAGE_FILES
from support.engine import new_run, validate
from support.runs import PROJECT

PLUGINS = PROJECT / "plugins"
LIBRARY = sorted(path for side in ("module_utils", "plugin_utils") for path in (PLUGINS / side).rglob("*.py"))
ACTION = "gpu_cluster.readiness.internal_"


def controller_files():
    names = (
        ".".join(path.relative_to(PROJECT).with_suffix("").parts) for path in LIBRARY if "plugin_utils" in path.parts
    )
    return [importlib.import_module(f"ansible_collections.gpu_cluster.readiness.{name}") for name in names]


def tasks(listed=None):
    if listed is None:
        listed = [task for path in PROJECT.glob("roles/*/tasks/*.yml") for task in yaml.safe_load(path.read_text())]
    for task in listed:
        yield task
        for section in ("block", "always"):
            yield from tasks(task.get(section, []))


def test_the_roles_name_every_stage_and_no_other():
    stages = {
        f"{key}.{name}"
        for key, file in STAGE_FILES.items()
        for name, function in inspect.getmembers(file, inspect.isfunction)
        if function.__module__ == file.__name__
        and not name.startswith("_")
        and function.__annotations__["return"] == "Decision"
        and set(inspect.signature(function).parameters) <= {"run", "wave"}
    }

    assert {task[ACTION + "decide"]["stage"] for task in tasks() if ACTION + "decide" in task} == stages


def test_the_roles_have_a_task_for_every_call_and_for_no_other():
    calls = {it for file in controller_files() for it in vars(file).values() if isinstance(it, Call)}
    calls |= {setting.call for setting in CATALOGUE.settings}
    dispatches = [task for task in tasks() if ACTION + "dispatch" in task]
    named = {(it["module"], it.get("step")) for it in (task[ACTION + "dispatch"] for task in dispatches)}
    on_partners = {task["vars"]["_readiness_step"] for task in tasks() if "_readiness_step" in task.get("vars", ())}

    # The role restore loops over the modules that its stage names, and only it sweeps.
    assert {it for it in named if "{{" not in str(it)} | {("internal_sweep", None)} == {
        (it.module, it.step) for it in calls
    }
    assert on_partners == {it.step for it in calls if it.module == "collective_benchmark"}
    assert all((PLUGINS / "modules" / f"{call.module}.py").exists() for call in calls)
    for task in dispatches:
        module = task[ACTION + "dispatch"]["module"]
        assert task["ignore_errors"] and ("{{" in module or task["name"].endswith(f"({module})")), task["name"]


def test_mitogen_knows_every_module_that_runs_on_a_node_for_one_in_python():
    texts = {path.name: path.read_text() for path in (PLUGINS / "modules").glob("*.py")}

    assert [name for name, it in texts.items() if "def main" in it and "from ansible.module_utils." not in it] == []


def test_the_checklist_has_each_setting_under_its_tag():
    checklist = yaml.safe_load((PROJECT / "roles/configure/tasks/checklist.yml").read_text())
    listed = [(task[ACTION + "dispatch"]["module"], task["tags"]) for task in checklist]

    assert sorted(listed) == sorted((it.name, [it.name]) for it in CATALOGUE.settings)


def test_the_catalogue_lists_every_file_that_declares_something():
    everything = Catalogue(controller_files(), CATALOGUE.read_history)

    assert (everything.checks, set(everything.rules)) == (CATALOGUE.checks, set(CATALOGUE.rules))
    assert all(len({check.scope for check in rule.checks}) == 1 for rule in CATALOGUE.rules)


def test_a_call_that_no_task_took_has_failed(tmp_path):
    call, workspace = Call("node_facts", dict), Workspace(tmp_path)
    run = new_run({"gpu1": Node("gpu1", validate({}))})
    run.nodes["gpu1"].send(call, {}, 1)
    workspace.save(run)

    decision = workspace.decide(CATALOGUE, lambda run: Decision(run.nodes["gpu1"].receive(call).reason))

    assert "skipped the task that calls node_facts" in decision.message


@pytest.mark.parametrize(("check_mode", "test"), [(True, LoadTest("soak")), (False, None)])
def test_no_load_can_be_sent_under_check_or_without_a_health_check_to_follow(check_mode, test):
    run = new_run({"gpu1": Node("gpu1", validate({}), under_test=test)}, check_mode=check_mode)

    with pytest.raises(RuntimeError):
        load_test.send_load(run, run.nodes["gpu1"], Call("framework_probe", dict), {}, 1)
    assert not run.nodes["gpu1"].outbox


def test_no_class_name_is_defined_twice():
    nodes = (node for path in LIBRARY for node in ast.parse(path.read_text()).body)
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))

    assert [name for name, count in counts.items() if count > 1] == []


def test_only_one_file_uses_private_attributes_that_it_does_not_define():
    users = set()
    for path in (it for it in PLUGINS.rglob("*.py") if "module_utils" not in it.parts):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        attributes = [it for it in nodes if isinstance(it, ast.Attribute) and it.attr.startswith("_")]
        defined = {it.attr for it in attributes if isinstance(it.ctx, ast.Store)}
        defined |= {it.name for it in nodes if isinstance(it, ast.FunctionDef)}
        meets_ansible = path.parent.name in ("action", "lookup", "filter", "callback", "_engine", "_play")
        if meets_ansible and any(it.attr not in defined and not it.attr.startswith("__") for it in attributes):
            users.add(path.name)

    assert users == {"ansible_internals.py"}


def test_a_misspelt_option_or_report_key_is_a_type_error(tmp_path):
    (tmp_path / "misspelt.py").write_text(
        "from plugins.plugin_utils._model.report_types import Report\n"
        "from plugins.plugin_utils._model.run import Node\n"
        "def f(node: Node, report: Report) -> object:\n"
        "    return node.options.gpu_clokcs, node.options.gpu_clocks == 'leaf', report['nodez'], report['nodes']\n"
    )

    said = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "misspelt.py"], cwd=PROJECT, capture_output=True, text=True
    )

    assert all(word in said.stdout for word in ("gpu_clokcs", "leaf", "nodez", "Found 3 errors")), said.stdout
