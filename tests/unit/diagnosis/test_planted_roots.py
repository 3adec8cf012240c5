"""64 nodes and 512 ranks, from raw log text to the root. Clocks are up to 5 minutes off, and in four time zones."""

import os
import shutil

import pytest
from support.diagnosis import diagnose, root_of
from support.failed_jobs import KINDS

TRIALS = int(os.environ.get("DIAGNOSIS_TRIALS", "1"))
each_kind = pytest.mark.parametrize(("job_type", "kind"), KINDS, ids=lambda value: getattr(value, "__name__", value))


def named_root(folder, job, unreachable=()):
    """As if copied to one machine: no node can be asked for its time."""
    files = {
        f"{node}/{name}": text
        for node, logs in job.files.items()
        for name, text in logs.items()
        if node not in unreachable
    }
    root = root_of(diagnose(folder, {"desk": files}))
    shutil.rmtree(folder)
    return root


@each_kind
def test_the_planted_root_is_named(tmp_path, job_type, kind):
    for seed in range(TRIALS):
        job = job_type(kind, seed)
        assert named_root(tmp_path, job) == job.root, f"seed {seed}"


@each_kind
def test_no_wrong_root_is_named_when_logs_are_missing(tmp_path, job_type, kind):
    """The root's own node is lost in every other trial, and an innocent rank's last words always."""
    named = 0
    for seed in range(TRIALS):
        job = job_type(kind, f"damaged {seed}")
        lost = {*job.rng.sample(job.names, 2), *([job.root[0]] * ((seed + len(kind)) % 2))}
        innocent = job.rng.choice(job.strangers)
        files = job.files[job.node(innocent)]
        for name in list(files):
            marks = (f"[rank{innocent}]", f"[ERROR] HCCL({job.pids[innocent]},")
            files[name] = "".join(line for line in files[name].splitlines(True) if not line.startswith(marks))
        root = named_root(tmp_path, job, lost)
        named += root is not None
        # A node whose logs are lost can only be named by its address.
        node = job.root[0] if root is None or root[0] != job.server(job.culprit) else root[0]
        for part, planted in zip(root or (), (node, *job.root[1:]), strict=False):
            assert part in (None, planted), f"seed {seed}: {root} is not {job.root}"
    print(f"{job_type.__name__} {kind}: a root in {named} of {TRIALS} damaged trials")
