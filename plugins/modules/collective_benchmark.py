#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: collective_benchmark
short_description: Run a collective benchmark inside a node or across nodes
version_added: 1.0.0
description:
  - Runs nccl-tests, its counterpart from another vendor, or C(torch.distributed), and returns the parsed result.
    It sets no pass mark, and a run that goes wrong is returned as RV(problem) without failing the task.
  - One call measures a single node. For a group, first prepare every node under the same O(session), then measure on
    the head, then stop the session on the others. With O(launcher=torch) every node measures.
  - Needs no SSH between the nodes. For mpirun, each node but the head runs a private sshd that admits only the key
    which the head made for this session. No private key leaves its node.
  - The ranks, mpirun and that sshd run as O(user), without privilege.
  - Every process, container and key of a session ends after O(lifetime_s), even if the controller never comes back.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
  - gpu_cluster.readiness._guard
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Starts nothing and measures nothing.
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It never reports a change. Only a container image that it loaded stays on the node.
options:
  state:
    description: What to do.
    type: str
    choices:
      measured: Run, end the session and return the result. Prepares first if that needs no other node.
      started: The same in the background, so that many nodes can run at once with few forks.
      collected: Wait for what was started, and return its result.
      prepared: Open the session, without starting any load.
      image_loaded: Only get the image of O(container), which may take longer than a session should last.
      stopped: End the session, and return this node's RV(network_log) and RV(watch).
    default: measured
  session:
    description: Names the run on all of its nodes, in up to 40 letters, digits, dashes and underscores.
    type: str
    default: benchmark
  launcher:
    description:
      - What starts the ranks. A single node needs neither mpirun nor srun, and runs the binary itself.
      - V(pyxis) is srun with the Slurm plugin of that name, which runs the ranks in O(container), on a single node too.
    type: str
    choices: [mpirun, srun, pyxis, torch]
    default: mpirun
  vendor:
    description: Whose benchmark to run, as M(gpu_cluster.readiness.node_facts) names it. By default it is detected.
    type: str
  device_count:
    description: The accelerators to use on each node. By default all that this node has.
    type: int
  collective:
    description: The operation to measure.
    type: str
    choices: [all_reduce, all_gather, reduce_scatter, all_to_all]
    default: all_reduce
  min_bytes:
    description: The smallest message. Sizes double from here.
    type: int
    default: 1073741824
  max_bytes:
    description: The largest message.
    type: int
    default: 8589934592
  iterations:
    description: Timed operations for each size.
    type: int
    default: 20
  warmup_iterations:
    description: Operations before the timed ones.
    type: int
    default: 5
  check_iterations:
    description: How often the values are verified for each size.
    type: int
    default: 1
  algorithm:
    description: An algorithm to force, such as V(Ring).
    type: str
  duration_s:
    description: Repeat the run until this many seconds have passed, or until it fails.
    type: int
    default: 0
  timeout_s:
    description: Seconds that one run may take.
    type: int
    default: 300
  lifetime_s:
    description: Seconds after which the session ends by itself. By default O(timeout_s) plus O(duration_s) plus 120.
    type: int
  env:
    description: Environment variables for this node's ranks, such as C(NCCL_IB_HCA). Nodes may differ.
    type: dict
    default: {}
  user:
    description:
      - The existing account to run as, which cannot be root. It needs no password, shell or home folder.
      - For the run it gets the groups of the accelerators' device files, and unlimited locked memory.
      - Where Slurm does not start the job for this account, srun runs as root.
      - A step of O(slurm_job_id) runs as the owner of that job instead.
    type: str
    default: nobody
  address:
    description: This node's IPv4 or IPv6 management address. Set it only for a run with other nodes.
    type: str
  port:
    description: The port of the private sshd, or of torch's rendezvous.
    type: int
    default: 9001
  mpi_network:
    description:
      - The interface names or IPv4 subnets for Open MPI's own traffic, separated by commas.
      - The value that a node is prepared with is its ranks', and may name only interfaces that the node has.
    type: str
  head:
    description:
      - The node that leads the run. With mpirun or srun, give it to every other node; with torch, to every node.
      - A node that is prepared with it watches its devices until its session is stopped.
    type: dict
    suboptions:
      address:
        description: Its O(address).
        type: str
        required: true
      public_key:
        description: The RV(public_key) that preparing it returned. For mpirun.
        type: str
  members:
    description: Every node of the run, in rank order and with the head first. For the head, with mpirun or srun.
    type: list
    elements: dict
    default: []
    suboptions:
      address:
        description: Its O(address). For mpirun.
        type: str
      public_key:
        description: The RV(public_key) that preparing it returned, which is pinned as its host key. For mpirun.
        type: str
      slurm_name:
        description: Its name in Slurm. For srun.
        type: str
  container:
    description:
      - Run in a container, which gets the accelerators, the RDMA devices, locked memory and the node's network.
      - Docker or Podman runs it, or enroot with O(launcher=pyxis).
      - It is never privileged. The image's entry point, keys and sshd configuration are not used.
    type: dict
    suboptions:
      image:
        description:
          - The image's name. One that the node lacks is loaded from the archive or URL, or else pulled.
          - Required, unless O(container.archive) is a squashfs file.
        type: str
      archive:
        description: A file on the node, made by C(docker save) or C(podman save); for pyxis, a C(.sqsh) file.
        type: path
      url:
        description: Where to download such a file. Needs O(container.checksum). Not for pyxis.
        type: str
      checksum:
        description: The file's checksum, as V(sha256:) or V(sha512:) and hexadecimal digits.
        type: str
  slurm:
    description: Settings for srun. With O(slurm_job_id), the run is a step of that job instead of a job of its own.
    type: dict
    suboptions:
      partition:
        description: The partition.
        type: str
      reservation:
        description: The reservation.
        type: str
      mpi:
        description: The value for C(srun --mpi).
        type: str
        default: pmix
      gres:
        description: The generic resource to ask for O(device_count) of, such as V(gpu). Not used for a step.
        type: str
      cpus_per_task:
        description: The CPUs for each rank, where Slurm would give one. Not used for a step.
        type: int
      arguments:
        description: Further arguments, such as an account.
        type: list
        elements: str
  torch:
    description: Settings for C(torch.distributed).
    type: dict
    suboptions:
      python:
        description: The Python that has PyTorch.
        type: str
        default: python3
      setup_script:
        description: A file for Bash to source first.
        type: str
      user:
        description: The user to run as, in place of O(user). Not used in a container.
        type: str
      device_type:
        description: With V(cpu) it uses gloo, and so measures TCP and not the accelerators.
        type: str
        choices: [accelerator, cpu]
        default: accelerator
      node_rank:
        description: This node's place in the group. The head is 0, and only it returns a table.
        type: int
        default: 0
      node_count:
        description: The nodes in the group.
        type: int
        default: 1
"""

EXAMPLES = r"""
- name: All-reduce over the GPUs of each node
  gpu_cluster.readiness.collective_benchmark:
  register: inside

- name: All-reduce across the hosts of the play
  vars:
    leader: "{{ ansible_play_hosts[0] }}"
  module_defaults:
    gpu_cluster.readiness.collective_benchmark:
      session: whole
      address: "{{ ansible_host }}"
      mpi_network: bond0
      env: {NCCL_SOCKET_IFNAME: "=bond0"}
  block:
    - name: Prepare the head
      gpu_cluster.readiness.collective_benchmark:
        state: prepared
      when: inventory_hostname == leader
      register: first

    - name: Let the head into the others
      gpu_cluster.readiness.collective_benchmark:
        state: prepared
        head:
          address: "{{ hostvars[leader].ansible_host }}"
          public_key: "{{ hostvars[leader].first.public_key }}"
      when: inventory_hostname != leader
      register: others

    - name: Introduce each node
      ansible.builtin.set_fact:
        member:
          address: "{{ ansible_host }}"
          public_key: "{{ first.public_key | default(others.public_key) }}"

    - name: Measure
      gpu_cluster.readiness.collective_benchmark:
        members: "{{ ansible_play_hosts | map('extract', hostvars, 'member') }}"
      when: inventory_hostname == leader
      register: across
  always:
    - name: End the session
      gpu_cluster.readiness.collective_benchmark:
        state: stopped
"""

RETURN = r"""
problem:
  description:
    - Null, or one of V(missing), V(busy), V(setup), V(timed_out) and V(failed).
    - Wrong values also give V(failed), so look at RV(attempts) whatever this says.
  type: str
  returned: always
reason:
  description: The problem in words.
  type: str
  returned: always
busy:
  description: Why the node was not free before or during the run, or null. Such a result must not be judged.
  type: str
  returned: always
image_id:
  description: The id of the container's image.
  type: str
  returned: always
public_key:
  description: The public half of the key that the node made for the session.
  type: str
  returned: always
user:
  description: The account that the ranks ran as.
  type: str
  returned: always
rank_command:
  description: What each rank of this node runs, with its environment.
  type: str
  returned: always
command:
  description: The launcher's command line, if there was one.
  type: str
  returned: always
output:
  description: The end of what the last attempt printed.
  type: str
  returned: always
attempts:
  description: One entry for each run, as the filter C(parse_output) returns it for V(nccl_tests).
  type: list
  elements: dict
  returned: always
  sample:
    - runs:
        - ranks: 16
          hosts: 2
          groups: 1
          complete: true
          wrong_values: 0
          rows: [{bytes: 8589934592, busbw_gbytes_s: 371.2}]
network_log:
  description:
    - What the library on this node logged, once the session has ended.
    - It has C(version), C(networks), C(socket_hosts), C(net_channels), C(gdrdma_channels), C(hosts_without_gdrdma),
      C(warnings), C(nics), the NIC that each GPU used, and C(hosts), with the library's version, its network
      plugin and the state of NVLink SHARP.
  type: dict
  returned: always
watch:
  description:
    - C(samples) holds each device's clock, slowdown reasons and PCIe link under load.
    - C(port_errors) and C(device_errors) hold the counters that grew during the run.
    - If a run is too short for a sample on every node, the load is kept up for about ten seconds more.
    - C(sampling_problem) says why the devices could not be read.
  type: dict
  returned: always
"""

from dataclasses import asdict
from typing import Any

# Mitogen knows a module in Python by this import.
from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.discreet_module import DiscreetModule
from ..module_utils._base.module import node_argument_spec
from ..module_utils._benchmarks.collective import states
from ..module_utils._benchmarks.collective.benchmark import CollectiveReport
from ..module_utils._benchmarks.collective.launchers import LAUNCHERS
from ..module_utils._benchmarks.collective.options import container_argument_spec
from ..module_utils._guard.guard import guard_argument_spec, guard_of
from ..module_utils._vendors.suite import COLLECTIVES


def _option(kind: str = "str", default: object = None, **more: object) -> dict[str, Any]:
    return {"type": kind, **({} if default is None else {"default": default}), **more}


def main() -> None:
    public_key = _option(no_log=False)
    member = {"address": _option(), "public_key": public_key, "slurm_name": _option()}
    slurm = {
        "partition": _option(),
        "reservation": _option(),
        "mpi": _option(default="pmix"),
        "gres": _option(),
        "cpus_per_task": _option("int"),
        "arguments": _option("list", elements="str"),
    }
    torch = {
        "python": _option(default="python3"),
        "setup_script": _option(),
        "user": _option(),
        "device_type": _option(default="accelerator", choices=["accelerator", "cpu"]),
        "node_rank": _option("int", 0),
        "node_count": _option("int", 1),
    }
    module: AnsibleModule = DiscreetModule(
        argument_spec=node_argument_spec(
            **guard_argument_spec(),
            state=_option(default="measured", choices=list(states.STATES)),
            session=_option(default="benchmark"),
            launcher=_option(default="mpirun", choices=list(LAUNCHERS)),
            vendor=_option(),
            device_count=_option("int"),
            collective=_option(default="all_reduce", choices=list(COLLECTIVES)),
            min_bytes=_option("int", 1 << 30),
            max_bytes=_option("int", 8 << 30),
            iterations=_option("int", 20),
            warmup_iterations=_option("int", 5),
            check_iterations=_option("int", 1),
            algorithm=_option(),
            duration_s=_option("int", 0),
            timeout_s=_option("int", 300),
            lifetime_s=_option("int"),
            env=_option("dict", {}),
            user=_option(default="nobody"),
            address=_option(),
            port=_option("int", 9001),
            mpi_network=_option(),
            head=_option("dict", options={"address": _option(required=True), "public_key": public_key}),
            members=_option("list", [], elements="dict", options=member),
            container=container_argument_spec(),
            slurm=_option("dict", options=slurm),
            torch=_option("dict", options=torch),
        ),
        supports_check_mode=True,
    )
    guard = guard_of(module)
    try:
        result = asdict(CollectiveReport()) if module.check_mode else states.run(guard, module.params)
    except states.BadOptionError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
