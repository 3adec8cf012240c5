"""rdma_bandwidth with the real ib_write_bw, over Soft-RoCE."""

import pytest
from lab.virtual_machines.disk import RAIL, RAIL_INTERFACE

# Emulated guests move a few megabytes a second, and a burst of large messages overflows the UDP wire between them.
GENTLE = {"message_bytes": 1024, "queue_pairs": 1, "duration_s": 20, "peer_timeout_s": 120, "start_window_s": 600}
LINK_GBITS_S = 2.5


@pytest.fixture(scope="module")
def rails(lab):
    """Each guest's rail, with the GID of its IPv4 address."""
    find = f"grep -l ':ffff:' /sys/class/infiniband/{RAIL}/ports/1/gids/?"
    return {guest: {"device": RAIL, "gid_index": int(guest.check_output(find)[-1])} for guest in lab.guests}


def measure(lab, rails):
    for guest, peer in (lab.guests, lab.guests[::-1]):
        pair = {"peer": peer.address, "sends_first": guest.number == 1, "rails": [rails[guest]]}
        started = lab.module("rdma_bandwidth", {**pair, **GENTLE}, pattern=guest.name)[guest.name]
        assert not started.get("failed"), started
    return [result["rails"][0] for result in lab.module("rdma_bandwidth", {"state": "collected"}).values()]


def test_a_link_is_measured_in_both_directions(lab, rails):
    for rail in measure(lab, rails):
        print(rail["sent"])
        assert rail["sent"]["error"] is None, rail
        assert 0 < rail["sent"]["average_gbits_s"] < LINK_GBITS_S


def test_a_link_that_is_down_is_reported_and_gives_no_figure(lab, rails):
    lab.guests[1].check_output(f"ip link set {RAIL_INTERFACE} down")
    try:
        transfers = [rail[way] for rail in measure(lab, rails) for way in ("sent", "received") if rail[way]]
    finally:
        lab.guests[1].check_output(f"ip link set {RAIL_INTERFACE} up")
    print(transfers)
    assert [transfer["average_gbits_s"] for transfer in transfers] == [None] * len(transfers)
    assert any("down" in transfer["error"].lower() for transfer in transfers)
