"""The container launcher with real Docker, OpenSSH and Open MPI."""

import hashlib
import json

import pytest
from lab.namespace_hosts.host import wait_until
from lab.virtual_machines import benchmark_image
from lab.virtual_machines.disk import RAIL

ARCHIVE = "/var/tmp/images/benchmark.tar"
SESSIONS = "/run/gpu_cluster_readiness/launch"
APPARMOR = "/sys/module/apparmor/parameters/enabled"
HOOK = "/usr/bin/nvidia-container-runtime-hook"
GENTLE = {"message_bytes": 1024, "queue_pairs": 1, "duration_s": 20, "peer_timeout_s": 120, "start_window_s": 1200}


@pytest.fixture(scope="module")
def sources(lab):
    """The first guest has the archive, and the second must download it from there."""
    head, member = lab.guests
    member.check_output("ssh-keygen -q -t ed25519 -N '' -f /var/tmp/image-key")
    archive = benchmark_image.archive(member.check_output("cat /var/tmp/image-key.pub"))
    head.write(ARCHIVE, archive)
    head.check_output(f"systemd-run --unit images python3 -m http.server -b {head.address} -d /var/tmp/images 8000")
    for guest in lab.guests:
        guest.write(HOOK, "#!/bin/sh\ncat >/dev/null\n", 0o755)  # Without one, Docker refuses --gpus.
        # The guests' kernel has AppArmor, but they lack the tools with which Docker would load a profile.
        guest.check_output(f"echo N > /run/no-apparmor && mount --bind /run/no-apparmor {APPARMOR}")
        guest.check_output("systemctl start docker")
    image = {"image": benchmark_image.NAME}
    checksum = f"sha256:{hashlib.sha256(archive).hexdigest()}"
    yield {
        head.name: {**image, "archive": ARCHIVE},
        member.name: {**image, "url": f"http://{head.address}:8000/benchmark.tar", "checksum": checksum},
    }
    for guest in lab.guests:
        guest.run(f"docker rmi {benchmark_image.NAME}; systemctl stop docker docker.socket images")
        guest.run(f"umount {APPARMOR}; rm -rf {HOOK} /var/tmp/images /var/tmp/image-key*")


@pytest.fixture
def call(lab, sources):
    def call_module(guest, state, **more):
        arguments = {
            "state": state,
            "session": "lab",
            "container": sources[guest.name],
            "address": guest.address,
            "vendor": "nvidia",
            "device_count": 1,
            "min_bytes": 4096,
            "max_bytes": 4096,
            "mpi_network": "management",
            "probe_timeout": 600,
            "timeout_s": 1200,
            "lifetime_s": 3600,
            **more,
        }
        result = lab.module("collective_benchmark", arguments, pattern=guest.name)[guest.name]
        assert result.get("problem", "none") is None, json.dumps(result, indent=1)
        return result

    return call_module


def leftovers(guest):
    return guest.check_output(f"docker ps --all --quiet; ls {SESSIONS}; ss -Hltn sport = :9001")


def test_the_images_perftest_measures_a_rail_without_privilege(lab, sources):
    def ask(guest, **arguments):
        given = {"container": sources[guest.name], "probe_timeout": 600, **arguments}
        result = lab.module("rdma_bandwidth", given, pattern=guest.name)[guest.name]
        assert not result.get("failed") and not result.get("reason"), json.dumps(result, indent=1)
        return result

    head, member = lab.guests
    for guest, peer in ((member, head), (head, member)):
        assert ask(guest, state="inspected")["perftest"]["version"]
        gid = guest.check_output(f"grep -l ':ffff:' /sys/class/infiniband/{RAIL}/ports/1/gids/?")[-1]
        rails = [{"device": RAIL, "gid_index": int(gid)}]
        ask(guest, peer=peer.address, sends_first=guest is head, rails=rails, **GENTLE)
        if guest is member:
            server = wait_until(lambda: member.run("pgrep -x ib_write_bw").stdout.strip(), "the server", 600)
            status = " ".join(member.check_output(f"cat /proc/{server}/status /proc/{server}/limits").split())
    assert all(it in status for it in ("Uid: 65534", f"CapBnd: {0:016}", "locked memory unlimited unlimited")), status
    for guest in lab.guests:
        sent = ask(guest, state="collected")["rails"][0]["sent"]
        assert sent["average_gbits_s"] and sent["command"].endswith(f"in the image {benchmark_image.NAME}"), sent
        wait_until(lambda guest=guest: not leftovers(guest), "the container to be gone", 600)


def test_a_locally_built_image_runs_unprivileged_on_both_guests(lab, call):
    head, member = lab.guests
    leader = {"address": head.address, "public_key": call(head, "prepared")["public_key"]}
    other = {"address": member.address, "public_key": call(member, "prepared", head=leader)["public_key"]}

    (container,) = json.loads(member.check_output("docker inspect gpu_cluster_readiness-lab"))
    granted = container["HostConfig"]
    assert (granted["Privileged"], granted["CapDrop"], granted["PidMode"]) == (False, ["ALL"], "")
    assert (container["Config"]["User"], granted["CapAdd"] or []) == ("65534:65534", [])
    assert member.check_output(f"ps -o user= -p $(pgrep -of 'sshd.* -f {SESSIONS[:-1]}[h]')") == "nobody"
    assert {device["PathOnHost"].rpartition("/")[2] for device in granted["Devices"]} <= {"uverbs0", "rdma_cm"}
    assert granted["Ulimits"] == [{"Name": "memlock", "Hard": -1, "Soft": -1}]
    assert granted["DeviceRequests"][0]["Capabilities"] == [["gpu"]]
    assert benchmark_image.ENTRY_POINT_MARK not in member.check_output("docker diff gpu_cluster_readiness-lab")
    ssh = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p 9001"
    assert "Permission denied" in member.run(f"{ssh} -i /var/tmp/image-key {member.address} true").stderr
    with_key = f"{ssh} -i {SESSIONS}/lab/home/key"
    assert head.check_output(f"{with_key} nobody@{member.address} echo admitted") == "admitted"
    assert "Permission denied" in head.run(f"{with_key} root@{member.address} true").stderr

    (run,) = call(head, "measured", members=[leader, other])["attempts"][0]["runs"]
    assert (run["host_names"], run["complete"], run["wrong_values"]) == ([head.name, member.name], True, 0)
    assert call(member, "stopped")["network_log"]["networks"] == [f"MPI {member.name} none"]
    assert [leftovers(guest) for guest in lab.guests] == ["", ""]


def test_an_abandoned_container_and_its_key_go_at_the_deadline(lab, call):
    guest = lab.guests[0]
    stranger = {"address": lab.guests[1].address, "public_key": "ecdsa-sha2-nistp256 AAAA"}
    call(guest, "prepared", head=stranger, lifetime_s=7777)
    assert len(leftovers(guest).splitlines()) == 3
    # No lifetime is both short and sure to outlast preparing in a guest, so the test makes the timer run out.
    guest.check_output("kill $(pgrep -xf 'sleep 7777')")
    wait_until(lambda: not leftovers(guest), "the deadline to clear everything", 1200)
