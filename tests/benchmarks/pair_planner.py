"""Seeded trials of the pair planner with the product's marks, beside plain bisection and a two-round scheme.

Each measurement is one direction of one rail: 95% of line rate times the slowest part on the way, plus Gaussian noise
of 2% of line rate. All three methods get the same clusters, the same mark and a figure for every rail.
"""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "collections"))

from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.blame import (
    Attempt,
    Cause,
    PairEvidence,
    pair_of,
)
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.pairing import next_round
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.marks import rail_mark

SIZES = (15, 16, 63, 64, 232, 255, 1023, 1024, 4095, 4096)
RAILS = tuple(f"mlx5_{number}" for number in range(8))
HEALTHY, NOISE, FAULTY_SHARE = 0.95, 0.02, 0.05
MARK = rail_mark(1, "line rate").minimum


class Cluster:
    def __init__(self, size, seed, faulty):
        self.random = random.Random(f"{size} {seed} {faulty}")
        self.nodes = [f"n{number:04}" for number in range(size)]
        self.slow_nodes = {}  # node -> rail -> share of normal
        self.slow_paths = {}  # pair -> rail -> share of normal
        self.crossed = set()
        if faulty:
            self._plant(max(1, round(FAULTY_SHARE * size)))

    def _plant(self, count):
        """Two-node faults go where they hurt most, on a pair of the first round; half the paths go anywhere."""
        taken = set()
        while len(taken) < count:
            kind = self.random.choice(("rail", "node", "both ends", "path"))
            first = 2 * self.random.randrange(len(self.nodes) // 2)
            where = self.nodes[first : first + 2]
            if kind in ("rail", "node") or (kind == "path" and self.random.random() < 0.5):
                where = self.random.sample(self.nodes, 2 if kind == "path" else 1)
            if not taken.isdisjoint(where):
                continue
            taken.update(where)
            is_one_rail = kind == "rail" or (kind != "node" and self.random.random() < 0.5)
            rails = [self.random.choice(RAILS)] if is_one_rail else RAILS
            if kind == "path":
                self.slow_paths[pair_of(*where)] = dict.fromkeys(rails, self.random.uniform(0.5, 0.8))
            else:
                self.slow_nodes.update({node: dict.fromkeys(rails, self.random.uniform(0.5, 0.8)) for node in where})

    def misses(self, ring):
        """The rails under the mark when `ring`, which is most often a pair, runs."""
        slow = [self.slow_nodes[node] for node in ring if node in self.slow_nodes]
        for hop in map(pair_of, ring, (*ring[1:], ring[0])):
            if hop in self.slow_paths:
                self.crossed.add(hop)
                slow.append(self.slow_paths[hop])
        gauss, misses = self.random.gauss, {}
        for rail in RAILS:
            true = HEALTHY * min(part.get(rail, 1) for part in slow) if slow else HEALTHY
            measured = min(gauss(true, NOISE), gauss(true, NOISE))
            if measured < MARK:
                misses[rail] = measured / MARK
        return misses


def ladder(cluster):
    """Each method returns its rounds, and the rails that it blames by node or by pair."""
    rails_of, attempts, rounds = dict.fromkeys(cluster.nodes, frozenset(RAILS)), [], 0
    while planned := next_round(evidence := PairEvidence(rails_of, attempts), cluster.nodes, rounds):
        rounds += 1
        busy = [node for pair in (*planned.at_once, *planned.retests) for node in pair]
        assert len(busy) == len(set(busy)), "a node is in two pairs of one round"
        attempts += [Attempt(pair, False, cluster.misses(pair)) for pair in planned.at_once]
        attempts += [Attempt(pair, True, cluster.misses(pair)) for pair in planned.retests]
    named = (Cause.NODE, Cause.RAIL, Cause.PATH, Cause.FABRIC)
    blames = evidence.blames()
    left_open = {blame.nodes[0] for blame in blames if blame.cause in (Cause.UNDETERMINED, Cause.UNTESTED)}
    return rounds, {blame.nodes: set(blame.rails) for blame in blames if blame.cause in named}, left_open


def _with_good_partners(cluster, suspects, good):
    pairs = zip(suspects, good, strict=False)
    return {(suspect,): set(misses) for suspect, partner in pairs if (misses := cluster.misses((suspect, partner)))}


def two_rounds(cluster):
    """Pair everyone; pair each end of a bad pair with a good node; blame whoever misses again."""
    suspects, good = cluster.nodes[len(cluster.nodes) // 2 * 2 :], []
    for pair in zip(cluster.nodes[::2], cluster.nodes[1::2], strict=False):
        (suspects if cluster.misses(pair) else good).extend(pair)
    return 1 + bool(suspects), _with_good_partners(cluster, suspects, good), set()


def bisection(cluster):
    """Halve every group that misses, all at once, down to two or three nodes; then try each with a good node."""
    groups, suspects, good, rounds = [cluster.nodes], [], [], 0
    while groups:
        rounds += 1
        failed = []
        for group in groups:
            (failed.append if cluster.misses(group) else good.extend)(group)
        suspects += [node for group in failed if len(group) < 4 for node in group]
        halves = ((group[: len(group) // 2], group[len(group) // 2 :]) for group in failed if len(group) >= 4)
        groups = [half for both in halves for half in both]
    return rounds + bool(suspects), _with_good_partners(cluster, suspects, good), set()


METHODS = {"ladder": ladder, "two rounds": two_rounds, "bisection": bisection}


@dataclass
class Score:
    crossed: int = 0
    named: int = 0
    healthy_blamed: int = 0
    healthy_left_open: int = 0
    rounds: Counter = field(default_factory=Counter)
    healthy_rounds: Counter = field(default_factory=Counter)

    def add(self, cluster, method):
        rounds, blamed, left_open = method(cluster)
        faults = {(node,): set(rails) for node, rails in cluster.slow_nodes.items()}
        faults.update({pair: set(cluster.slow_paths[pair]) for pair in cluster.crossed})
        (self.rounds if cluster.slow_nodes or cluster.slow_paths else self.healthy_rounds)[rounds] += 1
        self.crossed += len(faults)
        self.named += sum(blamed.get(part) == rails for part, rails in faults.items())
        self.healthy_blamed += sum(part not in faults for part in blamed)
        self.healthy_left_open += len(left_open - cluster.slow_nodes.keys())

    @property
    def meets_target(self):
        is_quick = max(self.rounds) <= 4 and max(self.healthy_rounds) <= 3
        return is_quick and self.named >= 0.99 * self.crossed and not self.healthy_blamed


def score(method, size, trials):
    result = Score()
    for seed in range(trials):
        result.add(Cluster(size, seed, faulty=True), method)
        result.add(Cluster(size, seed, faulty=False), method)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    print("| Nodes | Method | Faults crossed | Named | Healthy blamed | Left open | Most rounds | If healthy |")
    print("|---|---|---|---|---|---|---|---|")
    missed = False
    for size in options.sizes:
        for name, method in METHODS.items():
            result = score(method, size, options.trials)
            cells = [size, name, result.crossed, f"{result.named / result.crossed:.3%}", result.healthy_blamed]
            cells += [result.healthy_left_open, max(result.rounds), max(result.healthy_rounds)]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            missed |= method is ladder and not result.meets_target
    return "The ladder missed its target." if missed else None


if __name__ == "__main__":
    sys.exit(main())
