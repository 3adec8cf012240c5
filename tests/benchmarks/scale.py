"""`make bench`: the playbook's cost on simulated clusters, beside its targets. See docs/reference/performance.md."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from lab.simulator import build
from lab.simulator.standin import CPU_LOG
from support.call_counts import CallCounts
from usage import measure

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
MAIN_JOB = PROJECT / "cluster_ready.yml"
# The fault, then the check and the component that must be named. The last three show only under load.
FAULTS = {
    "node017": ("rail_down:mlx5_3", "rdma.port_state", "mlx5_3"),
    "node064": ("remap_failed:5", "gpu.row_remap", "GPU5"),
    "node101": ("slow_gpu:2", "framework.matmul_speed", "GPU2"),
    "node200": ("slow_rail:mlx5_6", "benchmark.rail_bandwidth", "mlx5_6"),
    "node251": ("socket_fallback", "benchmark.transport", None),
}


def show(label, value):
    print(f"  {label:<66}{value}", flush=True)


def judged(label, value, target, is_met):
    show(label, f"{value:<10}target: {target}  {'met' if is_met else 'MISSED'}")
    return is_met


def at_most(label, value, limit):
    return judged(label, f"{value:.2f}" if isinstance(value, float) else value, f"at most {limit}", value <= limit)


def run(label, folder, *command, returncode=0):
    log = folder / "output"
    env = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    usage = measure(command, log, cwd=folder, env={**env, "ANSIBLE_CONFIG": str(PROJECT / "ansible.cfg")})
    if usage.returncode != returncode:
        before_recap = log.read_text().partition("PLAY RECAP")[0]
        sys.exit(f"{before_recap[-5000:]}\n{label}: exit status {usage.returncode}, not {returncode}")
    show(label, f"{usage.cpu_s:.1f} s of CPU in {usage.wall_s:.1f} s")
    return usage


def check(folder, cluster):
    label = f"--check of {len(cluster.roots):,} tuned nodes"
    return run(label, folder, "ansible-playbook", "-i", cluster.inventory, MAIN_JOB, "--check")


def counted_run(label, folder, cluster, *arguments, returncode=0):
    counts = CallCounts(cluster)
    command = ["ansible-playbook", "-i", cluster.inventory, MAIN_JOB, "-e", json.dumps(counts.variables), *arguments]
    return run(label, folder, *command, returncode=returncode), counts.by_node()


def with_stand_ins(cluster, measured):
    """Also the CPU time that went to the stand-in tools, which is not the product's."""
    log = cluster.directory / CPU_LOG
    log.write_text("")
    usage = measured()
    return usage, sum(map(float, log.read_text().split()))


def baselines(folder):
    """--check and a watch against `ansible -m ping`"""
    cluster = build(folder / "cluster", 64, tuned=True)
    ping = ("ansible -m ping", folder, "ansible", "all", "-i", cluster.inventory, "-m", "ping")
    before = run(*ping)
    ours, stand_ins_s = with_stand_ins(cluster, lambda: check(folder, cluster))
    command = ("ansible-playbook", "-i", cluster.inventory, PROJECT / "cluster_watch.yml")
    watch, in_watch_s = with_stand_ins(cluster, lambda: run("a watch, with that report as history", folder, *command))
    ping_s = (before.cpu_s + run(*ping).cpu_s) / 2
    yield at_most("CPU of --check over that of ping", ours.cpu_s / ping_s, 2.5)
    show("the same without the stand-in tools", f"{(ours.cpu_s - stand_ins_s) / ping_s:.2f}")
    yield at_most("CPU of the watch over that of ping", watch.cpu_s / ping_s, 2.5)
    show("the same without the stand-in tools", f"{(watch.cpu_s - in_watch_s) / ping_s:.2f}")


def tasks(folder):
    """--check against 35 command tasks"""
    cluster = build(folder / "cluster", 64, tuned=True)
    ours = check(folder, cluster)
    usual = run("35 command tasks", folder, "ansible-playbook", "-i", cluster.inventory, HERE / "command_tasks.yml")
    saving = usual.cpu_s / ours.cpu_s
    yield judged("CPU of the 35 tasks over that of --check", f"{saving:.2f}", "at least 8", saving >= 8)


def calls(folder):
    """Module calls for each node"""
    most = {}
    for size in (4, 16):
        cluster = build(folder / "cluster", size, tuned=True)
        _, by_node = counted_run(f"--check of {size} tuned nodes", folder, cluster, "--check")
        yield at_most("calls beyond one for each node and one for the subnet", by_node.total() - size - 1, 0)
        _, by_node = counted_run(f"full run on {size} tuned nodes", folder, cluster)
        most[size] = max(by_node.values())
    yield judged("most calls on a node, of 4 and of 16", f"{most[4]}, {most[16]}", "equal", most[4] == most[16])


def growth(folder):
    """--check of 1,024 nodes against 128"""
    small, large = (check(folder, build(folder / "cluster", size, tuned=True)) for size in (128, 1024))
    yield at_most("ratio of the times", large.wall_s / small.wall_s, 10)
    yield at_most("ratio of the CPU times", large.cpu_s / small.cpu_s, 10)
    yield at_most("main process, MB", round(large.main_mb), 1000)
    show("largest worker, MB", round(large.largest_mb))


def reports(folder):
    """Judging and writing all reports for 4,096 nodes against 410"""
    script, usages = (sys.executable, HERE / "large_report.py"), []
    for size in (410, 4096):
        part = folder / str(size)
        part.mkdir()
        run(f"making up {size:,} nodes, which does not count", part, *script, "answer", part, str(size))
        usages.append(run(f"judging {size:,} nodes and writing their reports", part, *script, "judge", part))
    for name in ("report.json", "report.html"):
        show(f"{name}, MB", f"{(part / 'reports/latest' / name).stat().st_size / 1e6:.1f}")
    yield at_most("ratio of the CPU times", usages[1].cpu_s / usages[0].cpu_s, 12)
    yield at_most("peak memory, MB", round(usages[1].largest_mb), 2000)
    run("making them up again, which does not count", part, *script, "answer", part, "4096")
    again = run("the same, with that report as history", part, *script, "judge", part)
    yield at_most("peak memory with history, MB", round(again.largest_mb), 2000)


def faults(folder):
    """A full run on 256 tuned nodes, five of them broken"""
    cluster = build(
        folder / "cluster", 256, tuned=True, faults=[f"{node}:{fault[0]}" for node, fault in FAULTS.items()]
    )
    usage, by_node = counted_run("full run", folder, cluster, returncode=2)
    nodes = json.loads((folder / "reports/latest/report.json").read_text())["nodes"]
    named = {
        name: {(it["check"], it["component"]) for it in node["findings"] if it["status"] in ("fail", "unknown")}
        for name, node in nodes.items()
        if node["status"] != "ready"
    }
    for name, findings in named.items():
        show(name, ", ".join(sorted(" ".join(filter(None, finding)) for finding in findings)))
    is_exact = named.keys() == FAULTS.keys() and all(FAULTS[name][1:] in named[name] for name in named)
    counts = sorted(by_node.values())
    show("calls on a node: median, most", f"{counts[len(counts) // 2]}, {counts[-1]}")
    yield judged("nodes that are not ready", len(named), "the 5, each for its fault", is_exact)
    yield at_most("memory of all processes, MB", round(usage.total_mb), 4000)


def demo(folder):
    """make demo, after set-up"""
    usage = run("make demo", folder, "make", "-C", PROJECT, "demo")
    yield judged("time, s", round(usage.wall_s), "about 60 on two cores", usage.wall_s <= 75)


def main():
    cases = {case.__name__: case for case in (baselines, tasks, calls, growth, reports, faults, demo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"of {', '.join(cases)}; by default all")
    names = parser.parse_args().names or list(cases)
    if unknown := set(names) - cases.keys():
        parser.error(f"no case {', '.join(sorted(unknown))}; there are {', '.join(cases)}")
    results = []
    for name in names:
        print(f"{name}: {cases[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            results += cases[name](Path(folder))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
