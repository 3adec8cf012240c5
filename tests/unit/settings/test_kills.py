"""A run is killed just before one of its writes or commands. A new run and a restore must each end correctly.

The killed process is controller and module at once. KILL_POINTS=all tries every point instead of a seeded sample,
and KILL_POINTS=cluster_firewall every point of one module.
"""

import itertools
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._configure.firewall import roster
from support import settings
from support.settings import configure, restore, setting_problems, small_cluster

SEED = 3
SAMPLE = {"configure": 14, "restore": 6}
# The one node has no peers, so without the extra one its firewall would need no change.
VARIABLES = {
    "readiness_acs": "disable",
    "readiness_gpu_clocks": "lock",
    "readiness_firewall_extra_peers": ["192.0.2.7"],
}
RUNS = {"configure": lambda cluster: configure(cluster, **VARIABLES), "restore": restore}
_CHANGING_EVENTS = {"os.rename", "os.remove", "os.symlink", "os.mkdir", "os.rmdir", "os.chmod", "subprocess.Popen"}


def run_until(point, phase, cluster):
    """Run in a child that kills itself at `point`. Returns the module of each point that it passed."""
    reader, writer = os.pipe()
    child = os.fork()
    if child:
        os.close(writer)
        with open(reader) as passed:
            modules = passed.read().split()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == (0 if point is None else -signal.SIGKILL), f"{phase} ended after {len(modules)} points"
        return modules
    try:
        os.getppid = os.getpid  # The lease then names this process as the controller.
        _count_points_in_modules(point, writer)
        RUNS[phase](cluster)
        os._exit(0)
    finally:
        os._exit(1)


def _count_points_in_modules(point, writer):
    counter, running, call = itertools.count(), [], settings.call

    def watched_call(name, *args, **options):
        running[:] = [name] * (name != "node_facts")
        return call(name, *args, **options)

    def on_event(event, args):
        writes = event == "open" and isinstance(args[0], str) and args[2] & (os.O_WRONLY | os.O_RDWR)
        if running and (event in _CHANGING_EVENTS or (writes and args[0] != os.devnull)):
            if next(counter) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            os.write(writer, f"{running[0]} ".encode())

    settings.call = watched_call
    sys.addaudithook(on_event)


class Scene:
    """One node, which is put back to a saved state in the same place, since boot scripts name their root."""

    def __init__(self, folder):
        wants = "/etc/systemd/system/multi-user.target.wants"
        self.cluster = small_cluster(folder / "cluster", faults=["1:acs_on"], files={f"{wants}/ondemand.service": ""})
        self._root, self._folder = self.cluster.roots["node001"], folder
        self.original = self.cluster.snapshot()
        self.save("configure")
        # Once here first, because what the modules do when they are imported would count as points in one run only.
        for run in RUNS.values():
            run(self.cluster)
        self.points = {"configure": run_until(None, "configure", self.cluster)}
        self.configured = self.lasting_state()
        assert "192.0.2.7" in (self._root / "etc/ufw/before.rules").read_text()
        self.save("restore")
        self.points["restore"] = run_until(None, "restore", self.cluster)

    def lasting_state(self):
        """Without the notes of locks, which name an inode, the drafts that a kill leaves, and the roster's dates."""
        entries = self.cluster.snapshot().items()
        state = {
            path: digest for path, digest in entries if "/clock-lock-" not in path and Path(path).suffix != ".draft"
        }
        for path in [path for path in state if path.endswith("/firewall_roster")]:
            peers = roster.unpack((self._root.parent / path).read_text())
            state[path] = {name: peer.addresses for name, peer in peers.items()}
            assert state[path]
        return state

    def save(self, name):
        _copy(self._root, self._folder / name)

    def load(self, name):
        # The driver's folder stays, because a new one would mean that the driver was loaded again.
        driver = self._root / "sys/module/nvidia"
        kept = driver.rename(self._folder / "driver")
        _copy(self._folder / name, self._root)
        shutil.rmtree(driver)
        kept.rename(driver)


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, symlinks=True)


def chosen_points(modules, count):
    """The sample has one point in the firewall's module, which has a flow of its own, whatever else it draws."""
    wanted, chance = os.environ.get("KILL_POINTS"), random.Random(SEED)
    if wanted:
        return [point for point, module in enumerate(modules) if wanted in ("all", module)]
    in_firewall = chance.choice([point for point, module in enumerate(modules) if module == "cluster_firewall"])
    return [in_firewall, *chance.sample([point for point in range(len(modules)) if point != in_firewall], count - 1)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("kills"))


@pytest.mark.parametrize("phase", SAMPLE)
def test_a_new_run_and_a_restore_both_end_correctly_after_a_kill(scene, phase):
    points = chosen_points(scene.points[phase], SAMPLE[phase])
    assert points
    print(f"killing {phase} at {len(points)} of {len(scene.points[phase])} points")
    for point in points:
        scene.load(phase)
        run_until(point, phase, scene.cluster)
        scene.save("killed")
        assert restore(scene.cluster).startswith("RESTORED"), point
        assert scene.cluster.snapshot() == scene.original, point

        scene.load("killed")
        run = configure(scene.cluster, **VARIABLES)
        assert (setting_problems(run), run.nodes["node001"].busy) == (set(), None), point
        assert scene.lasting_state() == scene.configured, point
