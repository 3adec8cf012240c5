"""How each command of the pages is tested. The last section of docs/evidence.md says the same to the reader."""

import ast
import re
from functools import cache
from pathlib import Path

# What cannot be used as typed, and what is typed in its place. `~` is a private home.
SUBSTITUTES = {
    "readiness_soak_s=8h": "readiness_soak_s=5s",
    "17 * * * * cd /srv/readiness": "cd ~/readiness",
    "/media/usb": "~/usb",
    "/tmp/lab": "~/lab",
    "large_merge.py 410 4096": "large_merge.py 8",
    "firewall_scale.py": "firewall_scale.py --nodes 2 --tools nftables",
    "sudo apt-get install": "/usr/bin/apt-get --simulate install",
}

# These are tests, benchmarks or large downloads themselves, so they only say what they would do.
_DRY_RUNS = {
    re.compile(r"(sudo )?make (?=test|bench|lint|types|pictures|setup-torch)"): "make --dry-run ",
    re.compile(r"(sudo )?(\.venv/bin/)?pytest "): "pytest --collect-only ",
}

RUN_BY_ANOTHER_TEST = {
    "awx import < awx/templates.json": (
        "tests/packaging/test_shipped_files.py",
        "test_awx_import_creates_the_templates_and_the_approval_between_audit_and_apply",
    ),
    "journalctl -u gpu-cluster-readiness": (
        "extensions/molecule/hosts/tests/test_settings.py",
        "test_a_step_that_fails_at_boot_is_in_the_journal_and_the_others_still_run",
    ),
    "kubectl annotate node NAME gpu-cluster-readiness/cordoned-for-": (
        "tests/services/test_kubernetes.py",
        "test_a_node_whose_annotation_was_removed_stays_cordoned_after_its_repair",
    ),
    "nft list ruleset": (
        "extensions/molecule/hosts/tests/test_firewalls.py",
        "test_ipv6_peers_and_rules_that_the_site_has_saved_over_ours",
    ),
    # The firewall's module starts this very line.
    "firewall-cmd --list-all-zones": (
        "extensions/molecule/hosts/tests/test_firewalls.py",
        "test_firewalld_with_a_zone_set_at_run_time_and_an_init_script",
    ),
}

NOT_RUN = {
    "ansible-builder build --tag REGISTRY/gpu-readiness": "It needs a container engine and a registry.",
    "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml": "It needs a real GPU.",
}

# These look like commands, but their sentences only name a tool, or say what the collection runs.
ONLY_NAMED = {
    "ansible -m ping",
    "conda pack",
    "kubectl cordon",
    "kubectl describe pod",
    "kubectl drain",
    "nvidia-ctk --version",
    "python3 -V",
}


def substituted(command):
    for documented, typed in SUBSTITUTES.items():
        command = command.replace(documented, typed)
    return command


def dry_run_of(command):
    """None for a command that is to be run for real."""
    for start, replacement in _DRY_RUNS.items():
        if match := start.match(command):
            return replacement + command[match.end() :]
    return None


@cache
def run_here():
    """The commands that the tests of this folder give to `Clone.documented`."""
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in Path(__file__).parent.glob("test_*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {ast.literal_eval(call.args[0]) for call in calls if getattr(call.func, "attr", None) == "documented"}
