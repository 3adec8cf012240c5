import subprocess

import pytest
from lab.simulator import build


class Lab:
    """A simulated cluster whose stand-ins run as processes, with no environment but what a test gives."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.started = []

    def start(self, number, command, **env):
        root = self.cluster.roots[f"node{number:03}"]
        tool, *args = command.split()
        folder = "opt/nccl_tests/build" if tool.endswith("_perf") else "usr/bin"
        process = subprocess.Popen(
            [root / folder / tool, *args],
            env={"PATH": f"{root}/usr/bin", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self.started.append(process)
        return process

    def run(self, number, command, **env):
        process = self.start(number, command, **env)
        output, _ = process.communicate(timeout=120)
        return process.returncode, output

    def machine(self, number):
        return self.cluster.node(f"node{number:03}").machine


@pytest.fixture
def lab(tmp_path):
    labs = []

    def make(*args, **kwargs):
        labs.append(Lab(build(tmp_path / f"cluster{len(labs)}", *args, **kwargs)))
        return labs[-1]

    yield make
    for process in (process for made in labs for process in made.started):
        process.kill()
        process.wait()
        process.stdout.close()
