"""`readiness_keep_reports`, and the metrics' place."""

import pytest
from support.site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, 2)


def kept(site):
    return sorted(path.parent for path in site.reports.glob("2*/report.json") if not path.is_symlink())


def watches(site, count, *limit, **variables):
    return [site.watch(*limit, **variables).folder for _ in range(count)]


def test_all_is_kept_by_default_and_otherwise_the_newest(site):
    assert watches(site, 3) == kept(site)
    signed = kept(site)[0].rename(site.reports / "2027-03-01T090100Z-signed")
    site.diagnose()

    newest = watches(site, 2, keep_reports=2)

    assert kept(site) == [signed, *newest]
    assert list(site.reports.glob("2*/diagnosis.json"))


def test_the_run_that_found_a_failure_under_load_stays_until_it_is_cleared(site):
    site.faults["gpu02"].add("slow_gpu")
    failed = site.run().folder
    site.faults["gpu02"].clear()

    *_, last = watches(site, 3, keep_reports=1)

    assert kept(site) == [failed, last] and (failed / "vendor/gpu02.tar.gz").exists()
    assert site.latest().slurm_exclude == "gpu02"
    assert [site.run(keep_reports=1).folder] == kept(site)


def test_the_run_that_saw_an_xid_stays_after_a_reboot_until_the_part_is_replaced(site):
    site.watch()
    site.faults["gpu01"].add("xid:3")
    first, _second, third = watches(site, 3, keep_reports=1)
    assert kept(site) == [first, third]
    site.faults["gpu01"].clear()

    watches(site, 3, keep_reports=1)

    assert first in kept(site) and len(kept(site)) == 3
    site.replace_gpus("gpu01", [3])
    assert watches(site, 1, keep_reports=1) == kept(site)


def test_reports_of_other_nodes_and_of_a_failed_node_that_has_left_the_inventory_stay(tmp_path):
    site, other = Site(tmp_path, 3), Site(tmp_path, 6)
    other.numbers = {name: number for name, number in other.numbers.items() if number > 3}
    site.faults["gpu03"].add("slow_gpu")
    theirs, failed = other.watch().folder, site.run().folder
    del site.numbers["gpu03"]

    *_, last = watches(site, 3, keep_reports=1)

    assert set(kept(site)) == {theirs, failed, last}


def test_a_long_run_survives_the_pruning_of_its_baseline(site):
    baseline = site.watch().folder
    site.meanwhile = lambda: watches(site, 2, keep_reports=1)

    assert site.recheck("gpu01").exits_0 and not baseline.exists()


def test_the_metrics_replace_one_file_that_others_can_read(site, tmp_path):
    textfiles = tmp_path / "textfiles"

    *_, last = watches(site, 2, prometheus_dir=str(textfiles))

    (placed,) = textfiles.iterdir()
    assert (placed.name, placed.stat().st_mode & 0o777) == ("gpu_cluster_readiness.prom", 0o644)
    assert placed.read_text() == (last / "metrics.prom").read_text()
    failed = site.watch(prometheus_dir=str(placed))
    assert not failed.exits_0 and "could not be placed" in failed.summary and failed.report["verdict"] == "audited"


def test_the_metrics_keep_a_failure_of_a_node_that_is_not_selected(site):
    site.faults["gpu02"].add("rail_down:mlx5_3")
    site.watch()

    text = (site.watch("gpu01").folder / "metrics.prom").read_text()

    assert 'gpu_cluster_readiness_check_failed{node="gpu02",check="rdma.port_state",part="mlx5_3"} 1\n' in text
    assert 'gpu_cluster_readiness_nodes{status="not_ready"} 1\n' in text
