import math

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._benchmarks.collective.bisection import narrow


def bisect(size, fails):
    nodes, passed, rounds = tuple(range(size)), {}, 0
    while (narrowing := narrow(nodes, passed, nodes)).trials:
        rounds += 1
        members = [node for trial in narrowing.trials for node in trial.members]
        assert len(members) == len(set(members))
        assert all(len(trial.members) > 1 for trial in narrowing.trials)
        passed.update({trial: not fails(set(trial.members)) for trial in narrowing.trials})
    return narrowing, rounds


@pytest.mark.parametrize("size", [4, 6, 7, 8, 13, 64])
def test_one_node_that_spoils_every_group_is_found_in_logarithmic_rounds(size):
    for bad in range(size):
        narrowing, rounds = bisect(size, lambda members, bad=bad: bad in members)
        assert (narrowing.culprits, narrowing.groups) == ([bad], [])
        assert rounds <= math.ceil(math.log2(size)) + 2


def test_two_nodes_far_apart_are_both_found():
    assert bisect(16, lambda members: members & {2, 13})[0].culprits == [2, 13]


def test_a_fault_that_needs_a_large_group_is_followed_with_fillers():
    assert bisect(32, lambda members: 5 in members and len(members) >= 8)[0].culprits == [5]


def test_a_path_is_left_as_a_group_and_blames_no_node():
    narrowing, _ = bisect(16, lambda members: members >= {2, 3})
    assert (narrowing.culprits, narrowing.groups) == ([], [(2, 3)])


def test_a_hop_between_the_halves_is_found_too():
    assert bisect(16, lambda members: members >= {7, 8})[0].groups == [(7, 8)]


def test_a_failure_of_only_the_whole_blames_no_node():
    narrowing, rounds = bisect(16, lambda members: len(members) > 8)
    assert (narrowing.culprits, narrowing.groups, rounds) == ([], [tuple(range(16))], 2)


def test_a_failure_of_every_group_blames_no_node():
    assert bisect(16, lambda members: True)[0].culprits == []


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("path", [(0, 1), (0, 2), (1, 2)])
def test_a_path_among_three_nodes_is_narrowed_to_its_ends(size, path):
    narrowing, _ = bisect(size, lambda members: members >= set(path))
    assert (narrowing.culprits, narrowing.groups) == ([], [path])


@pytest.mark.parametrize("bad", range(3))
def test_one_of_three_nodes_is_named_if_the_other_two_pass_together(bad):
    assert bisect(3, lambda members: bad in members)[0].culprits == [bad]


@pytest.mark.parametrize("fails", [lambda members: True, lambda members: len(members) == 3])
def test_three_nodes_whose_pairs_all_do_alike_stay_one_group(fails):
    narrowing, _ = bisect(3, fails)
    assert (narrowing.culprits, narrowing.groups) == ([], [(0, 1, 2)])
