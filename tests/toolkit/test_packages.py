"""`internal_packages` against the real apt, and with SLOW_TESTS against the real dnf and zypper."""

import json
import os
from dataclasses import replace

import pytest
from ansible_collections.gpu_cluster.readiness.plugins.module_utils._base.paths import (
    LOCK,
    PACKAGES_RECORD,
    STATE_DIR,
)
from lab.package_nodes.distributions import (
    ADDRESS,
    DRIVER_LIST,
    NEW,
    OLD,
    REPOSITORY,
    VENDORS,
    Debian,
    Made,
    RedHat,
    Suse,
)
from lab.package_nodes.node import (
    KILL_THE_MANAGER,
    KILL_THE_MODULE,
    KILL_THE_RUN,
    STORE,
    PackageNode,
    why_unavailable,
)

slow = pytest.mark.skipif("SLOW_TESTS" not in os.environ, reason="needs SLOW_TESTS=1")
APT, DNF, ZYPPER = (
    pytest.param(Debian, id="apt"),
    pytest.param(RedHat, id="dnf", marks=slow),
    pytest.param(Suse, id="zypper", marks=slow),
)
NOWHERE = "http://operator:secret@127.0.0.9:9/repository"  # on the node's own loopback, where nothing listens
LEASE = json.dumps({"run": "other", "owner": "ann@login", "process": "", "seconds": 600, "expires": 2**40})
TAKE_THE_NODE = f"mkdir -p {os.path.dirname(LOCK)}; echo '{LEASE}' >{LOCK}"


def only(*kinds):
    return pytest.mark.parametrize("system", kinds, indirect=True)


@pytest.fixture(scope="module")
def bare_layers(tmp_path_factory):
    """For each distribution, a node without the packages, whose repository has them."""
    if reason := why_unavailable():
        pytest.skip(reason)
    store, made = tmp_path_factory.mktemp("store"), {}

    def layers(kind):
        if kind not in made:
            system = kind(PackageNode([kind.tree()], tmp_path_factory.mktemp("bare"), store))
            system.prepare()
            system.offer(*system.everything(), Made("extras"))
            system.node.mark()
            system.node.stop()
            made[kind] = system.node.layers
        return made[kind], store

    return layers


@pytest.fixture(params=[APT, DNF, ZYPPER])
def system(request, bare_layers, tmp_path):
    layers, store = bare_layers(request.param)
    system = request.param(PackageNode(layers, tmp_path, store))
    yield system
    system.node.stop()


@pytest.fixture
def node(system):
    return system.node


def names(packages):
    return sorted(package.name for package in packages)


def versions(packages):
    return {package.name: package.version for package in packages}


def succeeded(result):
    assert not result.get("failed"), result["msg"]
    return result


def recorded(node):
    return sorted(package["name"] for package in json.loads(node.path(PACKAGES_RECORD).read_text())["packages"])


def traces(system):
    """What differs from the mark, but for the manager's own logs, caches and database."""
    return {path for path in system.node.changed() if not path.startswith((*system.records, "/etc/ld.so.cache"))}


def written(node):
    """Even a query opens the side files of rpm's SQLite database."""
    return {path for path in node.written() if not path.startswith("/var/lib/rpm/rpmdb.sqlite")}


def refusal(system, **arguments):
    """The message of a run that fails and leaves the node as it was."""
    before = system.installed()
    system.node.mark()
    result = system.node.module(**arguments)
    assert result.get("failed") and not result["changed"], result
    assert (system.installed(), traces(system)) == (before, set())
    return result["msg"]


def assert_restores(system, before):
    succeeded(system.node.module(state="absent"))
    assert (system.installed().items() ^ before.items(), traces(system)) == (set(), set())


def assert_completes(system, before):
    succeeded(system.node.module(lock_timeout_s=120))
    assert system.installed() == {**before, **versions(system.everything())}
    assert recorded(system.node) == names(system.everything())
    assert not system.node.module()["changed"]


def test_a_bare_node_is_equipped_once_and_restored_once(system, node):
    before, wanted = system.installed(), names(system.everything())

    assert node.module() == {"changed": True, "added": wanted, "is_resolved": True}
    assert system.installed() == {**before, **versions(system.everything())}
    assert recorded(node) == wanted and os.listdir(node.path(STATE_DIR)) == ["packages.json"]
    assert node.module() == {"changed": False, "added": [], "is_resolved": True}

    system.point_at(NOWHERE)
    assert node.module(state="absent") == {"changed": True, "removed": wanted, "kept": []}
    system.point_at(ADDRESS)
    assert (system.installed(), traces(system)) == (before, set())
    assert node.module(state="absent") == {"changed": False, "removed": [], "kept": []}


@only(APT)
def test_debians_own_packages_come_from_a_folder_and_leave_only_their_group(system, node):
    system.offer_files(*(f"{STORE}/{name}.deb" for name in system.real_names))
    system.point_at(f"file:{REPOSITORY}")
    node.mark()

    assert succeeded(node.module())["added"] == list(system.real_names)
    assert "Version" in node.sh("ib_write_bw --version || true")
    assert succeeded(node.module(state="absent"))["removed"] == list(system.real_names)
    assert {path.rstrip("-") for path in traces(system)} == {"/etc/group", "/etc/gshadow"}
    assert "/var/lib/dpkg/status" not in node.changed()


def test_a_preview_and_a_second_run_write_nothing(system, node):
    preview = succeeded(node.module(check=True))
    assert preview["changed"] and "perftest" in preview["added"] and not preview["is_resolved"]
    assert written(node) == set()

    succeeded(node.module())
    node.mark()
    assert not node.module()["changed"] and not node.module(check=True)["changed"]
    assert node.module(check=True, state="absent")["removed"] == names(system.everything())
    assert written(node) == set()


@only(APT)
def test_with_lists_a_preview_names_the_dependencies_and_foresees_a_refusal(system, node):
    system.offer(*system.libraries(NEW), system.perftest(verbs=NEW))
    system.fetch_lists()
    node.mark()
    assert node.module(check=True) == {"changed": True, "added": names(system.everything()), "is_resolved": True}
    assert node.written() == set()

    system.install(*system.libraries(OLD))
    assert "would upgrade" in refusal(system, check=True)


def test_what_was_there_is_neither_upgraded_nor_removed(system, node):
    *present, missing = system.libraries(OLD)
    system.install(*present)
    system.offer(*system.everything(), *system.libraries(NEW), system.perftest("24.1-1", NEW))
    before = system.installed()
    node.mark()

    assert succeeded(node.module())["added"] == [missing.name, "perftest"]
    assert system.installed() == {**before, missing.name: OLD, "perftest": "4.5-1"}
    assert_restores(system, before)


def test_an_upgrade_is_refused(system):
    system.install(*system.libraries(OLD))
    system.offer(*system.libraries(NEW), system.perftest(verbs=NEW))

    message = refusal(system)

    assert message.startswith("cannot install perftest: that would upgrade") and system.library in message


def test_a_package_in_the_way_is_not_removed(system):
    system.install(*system.libraries(), Made("site-benchmarks"))
    system.offer(replace(system.perftest(), conflicts=("site-benchmarks",)))

    assert "site-benchmarks" in refusal(system)


def test_the_libraries_come_even_if_there_is_no_perftest(system, node):
    system.offer(*system.libraries())

    result = node.module()

    assert result["msg"].startswith("cannot install perftest: ") and result["changed"]
    assert system.library in result["added"] and result["added"] == recorded(node)


def test_a_vendors_libraries_get_nothing_of_the_distributions_beside_them(system):
    *present, missing = system.libraries(VENDORS)
    system.install(*present)
    system.offer(Made(missing.name, OLD, files=missing.files), system.perftest())

    assert f"add {missing.name} from another source, on a node with a vendor's OFED" in refusal(system)


def test_a_vendors_node_is_completed_from_the_vendors_repository(system, node):
    *present, missing = system.libraries(VENDORS)
    system.install(*present)
    system.offer(*system.everything(), *system.libraries(VENDORS), *system.libraries("2410mlnx54-1.2410068"))
    before = system.installed()

    succeeded(node.module())

    assert system.installed() == {**before, missing.name: VENDORS, "perftest": "4.5-1"}


@only(APT)
def test_libraries_built_by_hand_get_no_rival(system, node):
    node.write("/usr/local/lib/libibverbs.so.1", "")

    assert "beside a libibverbs that no package installed" in refusal(system)


def test_a_package_that_brings_udev_rules_is_refused(system):
    system.install(*system.libraries())
    system.offer(system.perftest(files=("/usr/lib/udev/rules.d/60-rdma.rules",)))

    assert "would add /usr/lib/udev/rules.d/60-rdma.rules" in refusal(system)


def test_a_file_that_no_package_owns_is_not_overwritten(system, node):
    node.write("/usr/lib/librdmacm.so.1", "the site's own")

    assert "would overwrite /usr/lib/librdmacm.so.1" in refusal(system)


def test_an_unreachable_repository_is_named_without_its_password(system):
    system.point_at(NOWHERE)

    message = refusal(system)

    assert "could not be fetched" in message and "127.0.0.9" in message and "secret" not in message
    assert message.endswith("or install them yourself")


def test_one_unreachable_repository_among_others_does_no_harm(system, node):
    system.point_at(NOWHERE, ADDRESS)

    assert succeeded(node.module())["added"] == names(system.everything())


def test_a_package_that_cannot_be_downloaded_stops_the_run_before_any_change(system, node):
    node.sh(f"rm {REPOSITORY}/perftest-*")

    assert refusal(system).startswith("cannot download ")


def test_a_held_lock_is_reported_and_stops_a_restore_too(system, node):
    succeeded(node.module(parts=["libibverbs"]))
    before, ours = system.installed(), recorded(node)
    hold = f"import fcntl; file = open('{system.lock}', 'w'); fcntl.lockf(file, fcntl.LOCK_EX); print(); input()"
    holder = node.start("python3", "-uc", hold)
    holder.stdout.readline()

    for state in ("present", "absent"):
        result = node.module(state=state)
        assert result["msg"].startswith("the package manager is in use") and not result["changed"]
    assert (system.installed(), recorded(node)) == (before, ours)
    holder.communicate("\n")


def test_what_another_installs_during_the_download_is_not_ours(system, node):
    theirs = system.libraries()
    files = " ".join(map(system.file_of, theirs))
    if system.tool == "apt-get":
        node.before("dpkg-deb", "--contents", f"dpkg --install {files} >/dev/null")
    else:
        node.before("rpm", "--list", f"rpm --install {files}")

    assert succeeded(node.module(lock_timeout_s=120))["added"] == recorded(node) == ["perftest"]


@only(APT)
def test_a_busy_node_is_left_alone_even_if_it_becomes_so_during_the_download(system, node):
    before = system.installed()
    node.before("dpkg-deb", "--contents", TAKE_THE_NODE)

    assert "ann@login" in node.module()["busy"]
    assert (system.installed(), traces(system)) == (before, set())

    node.path(LOCK).unlink()
    succeeded(node.module())
    node.mark()
    node.sh(TAKE_THE_NODE)
    assert "ann@login" in node.module(state="absent")["busy"] and node.written() == set()


def test_restore_keeps_what_another_package_has_come_to_need(system, node):
    before = system.installed()
    succeeded(node.module())
    system.install(Made("mpi", needs=(system.library,)))

    result = succeeded(node.module(state="absent"))

    assert {"name": system.library, "cause": "needed", "needed_by": ["mpi"]} in result["kept"]
    assert {"perftest", system.libraries()[-1].name} <= set(result["removed"])
    assert system.installed().keys() - before.keys() == {"mpi", *(package["name"] for package in result["kept"])}
    assert not node.path(STATE_DIR).exists()


@only(APT)
def test_restore_keeps_what_somebody_has_asked_for_since(node):
    succeeded(node.module())
    node.sh("apt-mark manual librdmacm1; apt-mark hold ibverbs-providers")

    result = succeeded(node.module(state="absent"))

    assert result["removed"] == ["perftest"]
    assert [package["cause"] for package in result["kept"]] == ["marked", "needed", "marked"]


def test_restore_keeps_what_a_vendors_stack_has_replaced(system, node):
    succeeded(node.module())
    system.install(*system.libraries(VENDORS))

    result = succeeded(node.module(state="absent"))

    assert result["removed"] == ["perftest"] and {package["cause"] for package in result["kept"]} == {"replaced"}


@only(APT)
def test_restore_keeps_the_configuration_that_an_earlier_installation_left(system, node):
    system.install(*system.libraries())
    node.write(DRIVER_LIST, "driver edited\n")
    node.sh(f"dpkg --remove {' '.join(names(system.libraries()))}")
    before = system.installed()
    node.mark()

    succeeded(node.module())

    assert_restores(system, before)


@only(APT)
def test_anothers_unfinished_installation_is_not_finished_for_them(system, node):
    node.sh(f"dpkg --unpack {system.file_of(Made('driver'))}")

    assert "an earlier installation of driver was left unfinished" in refusal(system)


@pytest.mark.parametrize("script", ["exit 1", KILL_THE_MANAGER], ids=["fails", "killed"])
def test_a_transaction_that_breaks_off_is_reported_and_leaves_whole_packages(system, node, script):
    before = system.installed()
    node.when("perftest", "preinst", script)

    result = node.module()

    assert result["msg"].startswith("installing ") and result["changed"], result
    assert system.installed() == {**before, **dict.fromkeys(result["added"], OLD)}
    assert_completes(system, before)


def kill_at(system, moment):
    if moment == "download":
        system.node.before(
            *(("dpkg-deb", "--contents") if system.tool == "apt-get" else ("rpm", "--list")), KILL_THE_RUN
        )
    elif moment == "start":
        system.node.before(system.tool, system.transaction, KILL_THE_RUN)
    elif moment == "trigger":
        system.node.sh("mv /usr/sbin/ldconfig /run")
        system.node.write("/usr/sbin/ldconfig", f"#!/bin/sh\nmv /run/ldconfig $0\n{KILL_THE_RUN}\n", 0o755)
    else:
        system.node.when(*moment.replace("library", system.library).split("."), KILL_THE_RUN)


MOMENTS = [
    *(pytest.param(it, marks=slow) for it in ("download", "start", "library.preinst", "library.postinst")),
    *("perftest.preinst", pytest.param("perftest.postinst", marks=slow)),
]


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("then", ["rerun", "restore"])
def test_a_killed_installation_is_completed_by_a_rerun_and_undone_by_a_restore(system, node, moment, then):
    before = system.installed()
    kill_at(system, moment)
    assert node.module() is None

    if then == "rerun":
        assert_completes(system, before)
    assert_restores(system, before)


@pytest.mark.parametrize("moment", ["perftest.prerm", pytest.param("library.postrm", marks=slow)])
def test_a_second_restore_completes_a_killed_one(system, node, moment):
    before = system.installed()
    succeeded(node.module())
    kill_at(system, moment)
    assert node.module(state="absent") is None

    assert_restores(system, before)


@only(APT)
def test_a_kill_in_another_packages_trigger_is_repaired_both_ways(system, node):
    before = system.installed()
    kill_at(system, "trigger")
    assert node.module() is None
    assert_completes(system, before)

    kill_at(system, "trigger")
    assert node.module(state="absent") is None
    assert_restores(system, before)


def test_a_rerun_waits_for_a_manager_that_has_outlived_its_module(system, node):
    before = system.installed()
    node.sh("mkfifo /run/gate")
    node.when("perftest", "preinst", f"{KILL_THE_MODULE}; cat /run/gate")
    assert node.module() is None

    assert node.module()["msg"].startswith("the package manager is in use")
    node.sh(": >/run/gate")
    assert_completes(system, before)
