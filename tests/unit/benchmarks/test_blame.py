"""Pairing and blame, on fabrics that are a function from a pair to its slow rails."""

import itertools

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks import pairing, schedule
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.blame import (
    Attempt,
    Cause,
    PairEvidence,
)
from benchmarks import pair_planner

RAILS = ("r0", "r1")
SLOW = dict.fromkeys(RAILS, 0.6)


def settle(nodes, misses, rack_of=None):
    """The rounds and the blame. `misses(pair, others)` also gets the pairs that run beside it."""
    rails_of, attempts, rounds = dict.fromkeys(nodes, frozenset(RAILS)), [], []
    while planned := pairing.next_round(evidence := PairEvidence(rails_of, attempts), nodes, len(rounds), rack_of):
        rounds.append(planned)
        for is_quiet, wave in [
            *((True, wave) for wave in schedule.retest_waves(planned.retests, None)),
            (False, planned.at_once),
        ]:
            attempts += [Attempt(pair, is_quiet, misses(pair, wave)) for pair in wave]
    return rounds, {("".join(blame.nodes), blame.cause, blame.rails) for blame in evidence.blames()}


def bad_nodes(names):
    return lambda pair, _others: SLOW if set(pair) & set(names) else {}


@pytest.mark.parametrize(("nodes", "rounds"), [("ab", 1), ("abc", 2), ("abcdefgh", 1), ("abcdefg", 2)])
def test_a_healthy_pool_takes_one_round_or_two_if_odd(nodes, rounds):
    planned, blames = settle(nodes, bad_nodes(""))
    assert (len(planned), blames) == (rounds, set())


@pytest.mark.parametrize("size", range(3, 10))
def test_any_one_bad_node_is_named(size):
    nodes = "abcdefghi"[:size]
    for bad in nodes:
        assert settle(nodes, bad_nodes(bad))[1] == {(bad, Cause.NODE, RAILS)}


@pytest.mark.parametrize("size", range(4, 10))
def test_any_two_bad_nodes_never_condemn_a_third(size):
    nodes = "abcdefghi"[:size]
    for bad in itertools.combinations(nodes, 2):
        blames = settle(nodes, bad_nodes(bad))[1]
        assert {name for name, _, _ in blames} == set(bad)
        # In the smallest pools, finding the good nodes can use up the rounds.
        assert {cause for _, cause, _ in blames} <= ({Cause.NODE} if size > 5 else {Cause.NODE, Cause.UNDETERMINED})


def test_both_ends_of_a_pair_are_blamed_for_their_own_rails():
    def misses(pair, _others):
        return {rail: 0.6 for node, rail in (("a", "r0"), ("b", "r1")) if node in pair}

    assert settle("abcdef", misses)[1] == {("a", Cause.RAIL, ("r0",)), ("b", Cause.RAIL, ("r1",))}


def test_two_nodes_alone_cannot_be_told_apart():
    assert settle("ab", bad_nodes("a"))[1] == {("a", Cause.UNDETERMINED, RAILS), ("b", Cause.UNDETERMINED, RAILS)}


def test_a_bad_path_blames_neither_end():
    _, blames = settle("abcdef", lambda pair, _others: {"r1": 0.6} if set(pair) == set("ab") else {})
    assert blames == {("ab", Cause.PATH, ("r1",))}


@pytest.mark.parametrize("size", [3, 4, 5, 16, 17])
def test_a_rail_that_is_slow_for_everyone_is_the_fabric(size):
    nodes = "abcdefghijklmnopq"[:size]
    assert settle(nodes, lambda *_: {"r0": 0.6})[1] == {(name, Cause.FABRIC, ("r0",)) for name in nodes}


def test_an_oversubscribed_spine_blames_no_node():
    nodes = [f"{rack}{number}" for number in range(8) for rack in "xy"]

    def misses(pair, others):
        crossing = [other for other in others if other[0][0] != other[1][0]]
        return SLOW if pair in crossing and len(crossing) > 2 else {}

    assert {cause for _, cause, _ in settle(nodes, misses)[1]} == {Cause.CONGESTION}


def test_with_racks_every_node_is_tested_within_and_across():
    nodes = [f"{rack}{number}" for number in range(4) for rack in "xyz"]
    (within, across), blames = settle(nodes, bad_nodes(""), {name: name[0] for name in nodes})
    assert all(one[0] == other[0] for one, other in within.at_once)
    assert all(one[0] != other[0] for one, other in across.at_once)
    assert (len(within.at_once), len(across.at_once), blames) == (6, 6, set())


def test_a_bad_uplink_blames_paths_and_no_node():
    nodes = [f"{rack}{number}" for rack in "xy" for number in range(4)]
    _, blames = settle(
        nodes, lambda pair, _: {} if pair[0][0] == pair[1][0] else SLOW, {name: name[0] for name in nodes}
    )
    assert [cause for _, cause, _ in blames] == [Cause.PATH] * 4


def test_one_narrow_miss_is_noise_but_a_lasting_one_is_named():
    flukes = iter([{"r0": 0.99}])
    rounds, blames = settle("abcd", lambda *_: next(flukes, {}))
    assert (len(rounds), blames) == (2, set())
    assert settle("abcd", lambda pair, _: {"r0": 0.98} if "a" in pair else {})[1] == {("a", Cause.RAIL, ("r0",))}


def test_a_broken_transfer_that_does_not_come_back_is_still_reported():
    flukes = iter([{"r0": 0.0}])
    assert settle("abcd", lambda *_: next(flukes, {}))[1] == {("ab", Cause.UNSTEADY, ("r0",))}


def test_a_rail_that_the_partner_lacks_is_tested_with_another():
    rails_of = {**dict.fromkeys("bcd", frozenset(RAILS)), "a": frozenset({"r0"})}
    evidence = PairEvidence(rails_of, [Attempt(("a", "b"), False, {}), Attempt(("c", "d"), False, {})])
    assert pairing.next_round(evidence, "abcd", 1).retests == [("b", "d")]


@pytest.mark.parametrize("nodes", ["ab", "abcde", "abcdef"])
def test_all_pairs_meets_everyone_once(nodes):
    rounds = list(pairing.all_pairs(nodes))
    assert sorted(tuple(sorted(pair)) for pairs in rounds for pair in pairs) == list(itertools.combinations(nodes, 2))
    assert all(len({node for pair in pairs for node in pair}) == 2 * len(pairs) for pairs in rounds)


def test_waves_keep_to_the_limit_and_never_split_a_group():
    assert schedule.full_waves(["ab", "cd", "ef"], 5) == [["ab", "cd"], ["ef"]]
    assert schedule.full_waves(["ab", "cd"], 1) == [["ab"], ["cd"]]
    assert schedule.retest_waves(["ab", "cd", "ef", "gh", "ij"], None) == [["ab", "ij"], ["cd"], ["ef"], ["gh"]]


@pytest.mark.parametrize(("size", "trials"), [(15, 60), (64, 30), (255, 10), (1023, 2)])
def test_the_seeded_benchmark_meets_its_target(size, trials):
    score = pair_planner.score(pair_planner.ladder, size, trials)
    assert score.crossed >= trials
    assert score.meets_target, score


def test_the_seeded_benchmark_can_be_failed():
    assert not pair_planner.score(pair_planner.two_rounds, 64, 30).meets_target
