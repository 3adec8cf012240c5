"""A waiver accepts one known finding."""

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.plugin_utils._model.readings import is_no_worse
from support.fleets import port


def waive(site, check, reason="accepted by the site", **more):
    site.variables["readiness_waivers"] = [{"check": check, "reason": reason, **more}]


def with_xid(code):
    def edit(facts):
        errors = facts["gpu"]["driver_errors"]
        errors += [{**errors[0], "code": code}] if errors else []

    return edit


def at_rate(gbits_s):
    return lambda facts: next(it for it in facts["rdma"]["ports"] if it["device"] == "mlx5_3").update(
        rate_gbits_s=gbits_s
    )


def test_what_was_not_measured_cannot_be_waived(site):
    site.faults.update(gpu01={"busy"}, gpu02={"busy"}, gpu03={"busy"}, gpu04={"no_framework"})
    checks = ("benchmark.rail_bandwidth", "benchmark.pool_collective", "framework.verified")
    site.variables["readiness_waivers"] = [{"check": check, "reason": "never mind"} for check in checks]

    outcome = site.run()

    assert outcome.statuses["gpu04"] == "unproven"
    assert outcome.against("gpu04") >= {"benchmark.pool_collective", "framework.verified"}


@pytest.mark.parametrize("was_seen_unwaived", [False, True])
def test_a_waiver_of_one_xid_hides_no_other_even_after_a_reboot(site, was_seen_unwaived):
    site.faults["gpu02"] = {"xid:3"}
    if was_seen_unwaived:
        site.run()
    waive(site, "gpu.xid")
    assert site.run().exits_0
    site.faults.update(gpu02=set(), gpu03={"xid:3"})
    assert site.run().exits_0

    site.edits["gpu03"].append(with_xid(95))
    outcome = site.run(check=True)

    assert outcome.slurm_exclude == "gpu03"
    assert "FAIL gpu.xid on 1 node\n  gpu03 GPU3: Xid 95" in outcome.summary
    assert "the waiver of gpu.xid is for GPU3 Xid 119" in outcome.summary


def test_a_new_waiver_is_for_what_the_last_report_showed(site):
    site.faults["gpu02"] = {"xid:3"}
    site.run()
    waive(site, "gpu.xid")
    site.edits["gpu02"].append(with_xid(95))

    assert site.run().slurm_exclude == "gpu02"


def test_a_slower_link_counts_again_and_a_renewed_waiver_does_not_accept_it(site):
    site.edits["gpu02"] = [at_rate(100)]
    waive(site, "rdma.port_rate", nodes="gpu02", component="mlx5_3", expires="2027-04-01")
    assert site.run(check=True).exits_0

    site.edits["gpu02"] = [at_rate(50)]
    assert site.run(check=True).against("gpu02") == {"rdma.port_rate"}
    waive(site, "rdma.port_rate", nodes="gpu02", component="mlx5_3", expires="2027-05-01")
    assert site.run(check=True).against("gpu02") == {"rdma.port_rate"}
    waive(site, "rdma.port_rate", "the 50G cable is all we have")
    assert site.run(check=True).exits_0


@pytest.mark.parametrize(
    ("waiver", "is_covered"),
    [
        ({"reason": "100G cable until the replacement arrives"}, False),
        ({"reason": "50G cable"}, True),
        ({"reason": "waiting for the 200G cable, case 4711"}, True),
        ({"observed": "100 Gb/s"}, False),
        ({"observed": "25 gb/s"}, True),
    ],
)
def test_without_a_report_the_waivers_own_words_say_which_rate(site, waiver, is_covered):
    site.edits["gpu02"] = [at_rate(50)]
    waive(site, "rdma.port_rate", **waiver)

    assert site.run(check=True).exits_0 == is_covered


@pytest.mark.parametrize(
    ("waiver", "is_covered"),
    [
        ({"reason": "Xid 119 is a known driver bug"}, False),
        ({"reason": "XIDs 95 and 119, case 1"}, True),
        ({"observed": "xid 119"}, False),
        ({"observed": "Xid 9"}, False),
    ],
)
def test_without_a_report_the_waivers_own_words_say_which_xid(site, waiver, is_covered):
    site.faults["gpu02"], site.edits["gpu02"] = {"xid:3"}, [with_xid(95)]
    waive(site, "gpu.xid", **waiver)

    assert site.run(check=True).exits_0 == is_covered


@pytest.mark.parametrize("change", ["expired", "withdrawn"])
def test_a_failure_under_load_counts_again_when_its_waiver_ends(site, change):
    site.faults["gpu02"] = {"slow_gpu"}
    waive(site, "framework.matmul_speed", expires="2027-03-02")
    assert site.run().exits_0 and site.run().exits_0 and site.run("gpu02", check=True).exits_0

    if change == "expired":
        site.wait(days=3)
    else:
        del site.variables["readiness_waivers"]

    assert not site.recheck("gpu01").exits_0
    assert site.run(check=True).slurm_exclude == "gpu02"


@pytest.mark.parametrize(
    ("known", "observed", "expected", "is_covered"),
    [
        ("216 Gb/s, 54% of 400, with node001", "210 Gb/s, 52% of 400, with node003", "at least 350 Gb/s", True),
        ("216 Gb/s, 54% of 400", "150 Gb/s, 38% of 400", "at least 350 Gb/s", False),
        ("216 Gb/s, 54% of 400", "no transfer: timed out", "at least 350 Gb/s", False),
        ("350 TFLOPS, 50% of the mark", "300 TFLOPS, 43% of the mark", "at least 90% of 700 TFLOPS", False),
        ("350 TFLOPS, 50% of the mark", "400 TFLOPS, 57% of the mark", "at least 90% of 700 TFLOPS", True),
        ("80 C", "90 C", "under 75 C", False),
        ("2 uncorrected", "3 uncorrected", "none", False),
        ("link_downed grew by 3", "link_downed grew by 1", "no growth", True),
        ("link_downed grew by 3", "link_downed grew by 30", "no growth", False),
        ("7", 6, 8, False),
        ("7", 7, 8, True),
        ("Xid 119: timed out", "Xid 120: timed out", "none", False),
        ("535.104.05", "535.54.03", "550", False),
        ("2 nodes have 12.2.2, this one has 13.0.2", "9 nodes have 12.2.2, these 2 have 13.0.2", "12.2.2", True),
        ("x8 at 0000:1c:00.0", "x4 at 0000:1c:00.0", "x16", False),
        ("Bad signal (raw bit error rate 2e-06)", "Bad signal (raw bit error rate 0.0002)", "a good signal", False),
    ],
)
def test_a_reading_is_covered_unless_it_is_worse_or_different(known, observed, expected, is_covered):
    assert is_no_worse(observed, known, expected) == is_covered


def test_a_further_part_of_the_node_counts(site):
    site.faults["gpu02"] = {"rail_down:mlx5_3"}
    waive(site, "rdma.port_state")
    assert site.run(check=True).exits_0

    def pull_another(facts):
        ports = {port["device"]: port for port in facts["rdma"]["ports"]}
        ports["mlx5_5"].update({key: ports["mlx5_3"][key] for key in ("state", "physical_state")})

    site.edits["gpu02"].append(pull_another)
    assert "FAIL rdma.port_state on 1 node\n  gpu02 mlx5_5:" in site.run(check=True).summary


def test_an_xid_that_was_waived_counts_after_the_waiver_and_a_reboot(site):
    site.faults["gpu02"] = {"xid:3"}
    waive(site, "gpu.xid", expires="2027-03-02")
    site.run()
    site.faults["gpu02"] = set()
    assert site.run(check=True).exits_0
    site.wait(days=3)

    assert site.run(check=True).against("gpu02") == {"history.cleared_errors"}


def test_what_a_waiver_accepted_under_a_key_holds_for_the_part_that_is_named_later(site):
    """As in a report of the first release, which listed all the parts' values under the key."""
    waiver = {"check": "node.as_ordered", "component": "rail_firmware_version", "reason": "flash planned"}
    variables = {"check": True, "expect": {"rail_firmware_version": "20.39.1002"}, "waivers": [waiver]}

    def flash(versions):
        site.edits["gpu02"].append(
            lambda facts: [port(facts, it).update(firmware_version=versions[it]) for it in versions]
        )
        return site.run(**variables).against("gpu02")

    assert not flash(dict.fromkeys(("mlx5_2", "mlx5_3", "mlx5_5", "mlx5_6"), "20.31.1014"))
    assert not flash({"mlx5_2": "20.39.1002"})
    assert flash({"mlx5_3": "20.28.1002"}) == {"node.as_ordered"}
