"""The training team's Python."""

SITE_PACKAGES = "/usr/lib/python3/site-packages"


def add_pytorch(machine, version, **build):
    """`build` is one of `cuda`, `hip` and `torch_npu`, with its version."""
    machine.tools["/usr/bin/python3"] = "framework.python"
    machine.quirks["torch"] = {"version": version, **build}
    if "torch_npu" in build:
        machine.files[f"{SITE_PACKAGES}/torch_npu-{build['torch_npu']}.dist-info/METADATA"] = "Name: torch-npu\n"


def add_bash(machine):
    """For a toolkit whose environment comes from a script."""
    machine.tools["/usr/bin/bash"] = "framework.bash"
