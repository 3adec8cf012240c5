#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_facts
short_description: Gather accelerator, RDMA, PCI, CPU, network and software facts in one call
version_added: 1.0.0
description:
  - Reads kernel state from sysfs and procfs, and runs the vendor's tools side by side, each under a deadline.
  - A tool that is missing, hangs or prints something unreadable does not fail the task.
    The value is null, and the section's C(problems) say why.
  - Without root, ACS, the firewall, the BMC, the memory modules and the kernel log cannot be read.
author: gpu_cluster.readiness maintainers
extends_documentation_fragment:
  - gpu_cluster.readiness._node
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Returns what it changed.
    support: none
    details: It changes nothing.
  facts:
    description: Returns an C(ansible_facts) dictionary.
    support: full
options:
  tools_dir:
    description: Where to look first for the toolkit that C(cluster_tools.yml) places.
    type: path
    default: /opt/gpu_cluster_readiness/tools
  gather_subset:
    description: What to gather. V(gpu) and V(errors) include V(pci).
    type: list
    elements: str
    choices: [all, gpu, rdma, pci, cpu, network, firewall, software, host, errors, bmc]
    default: [all]
"""

EXAMPLES = r"""
- name: Gather GPU and RDMA facts
  gpu_cluster.readiness.node_facts:
    gather_subset: [gpu, rdma]
  become: true

- name: Show the driver version
  ansible.builtin.debug:
    var: ansible_facts.node_facts.gpu.driver_version
"""

RETURN = r"""
ansible_facts:
  description: Facts about the node.
  returned: always
  type: dict
  contains:
    node_facts:
      description: One section for each thing gathered. Units are in the names, and a value that was not given is null.
      returned: always
      type: dict
      contains:
        is_live:
          description: False under another O(root).
          type: bool
        is_privileged:
          description: Whether the facts were read as root.
          type: bool
        started_at:
          description: The node's clock when gathering began, in seconds since 1970.
          type: float
        finished_at:
          description: The node's clock when gathering ended.
          type: float
        problems:
          description: Sections that could not be read at all, each with C(subject), C(kind), C(source) and C(reason).
          type: list
          elements: dict
        gpu:
          description:
            - C(vendor) (null without accelerators), C(driver_version), C(pci_addresses) and C(devices), and what the
              vendor adds. For NVIDIA that is topology, peer access, NVLinks and their errors, Xids, Fabric Manager,
              GPUDirect and CUDA.
          type: dict
          sample: {vendor: nvidia, driver_version: "580.105.08", devices: [{name: GPU0, max_graphics_mhz: 1980}]}
        pci:
          description: C(devices), each with ids, the bridges above it, link width and speed, IOMMU mode and ACS.
          type: dict
        errors:
          description:
            - C(counts) of the PCIe, CPU, memory, NVMe and mlx5 errors that the kernel has logged or counted since boot.
            - C(link_flaps) says how often each link has gone down in the last day.
          type: dict
          sample: {counts: [{kind: pcie_fatal, part: "0000:00:03.0", count: 1, last_s: 8112.4}]}
        bmc:
          description: The C(fans), C(power_supplies) and last day's C(events), where C(ipmitool) works in band.
          type: dict
        rdma:
          description:
            - C(ports), each with state, rate, PCI address, interfaces, RoCE v2 GIDs, partitions and error counters.
            - The C(wires) of an Ethernet port have its LLDP neighbour, and its settings of PFC, ECN and trust.
          type: dict
          sample: {ports: [{device: mlx5_0, port: 1, state: ACTIVE, rate_gbits_s: 400.0}]}
        cpu:
          description: C(model), C(count), C(numa_nodes), and the frequency C(policies) grouped by equal values.
          type: dict
        network:
          description: C(interfaces) with their addresses, and the default and attached C(routes).
          type: dict
        firewall:
          description: Which tools filter incoming traffic, and whom they trust.
          type: dict
        software:
          description: The RDMA stack, and Docker or Podman. Part of the V(software) subset.
          type: dict
        tools:
          description: The benchmarks, launchers and toolkit found. Part of the V(software) subset.
          type: dict
        host:
          description:
            - Identity, kernel, memory and its modules, disks, NVMe drives, mounts, limits and stuck processes.
            - Part of the V(host) subset.
          type: dict
        activity:
          description:
            - Slurm's view of the node, whether a kubelet runs, and any run that holds it or left load.
            - Part of the V(host) subset.
          type: dict
        settings:
          description: What this collection has set, and what would undo it. Part of the V(host) subset.
          type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import host_of, node_argument_spec
from ..module_utils._base.paths import TOOLS_DIR
from ..module_utils._facts import SUBSETS, gather


def main() -> None:
    subset_option = {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]}
    spec = node_argument_spec(gather_subset=subset_option, tools_dir={"type": "path", "default": TOOLS_DIR})
    module = AnsibleModule(spec, supports_check_mode=True)
    subsets = module.params["gather_subset"]
    facts = gather(host_of(module), list(SUBSETS) if "all" in subsets else subsets, module.params["tools_dir"])
    module.exit_json(changed=False, ansible_facts={"node_facts": facts})


if __name__ == "__main__":
    main()
