---
# The baseline of `make bench`: the checklist's read-only steps as 35 tasks, on a simulated cluster.
# Where the simulator has no stand-in for a tool, such as ibstat or lspci, the task reads the tool's source in sysfs.
- name: Inspect the nodes the usual way
  hosts: all
  gather_facts: false
  module_defaults:
    ansible.builtin.command:
      chdir: "{{ readiness_root }}"
  tasks:
    - name: List the GPUs
      ansible.builtin.command: usr/bin/nvidia-smi -L
      changed_when: false
    - name: Read the GPUs
      ansible.builtin.command: usr/bin/nvidia-smi -q -x
      changed_when: false
    - name: Read the driver version
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=driver_version --format=csv
      changed_when: false
    - name: Read the GPU models
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=name --format=csv
      changed_when: false
    - name: Read the temperatures
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=temperature.gpu --format=csv
      changed_when: false
    - name: Read the power limits
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=power.limit --format=csv
      changed_when: false
    - name: Read the application clocks
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=clocks.applications.graphics --format=csv
      changed_when: false
    - name: Read the highest clocks
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=clocks.max.graphics --format=csv
      changed_when: false
    - name: Read the persistence mode
      ansible.builtin.command: usr/bin/nvidia-smi --query-gpu=persistence_mode --format=csv
      changed_when: false
    - name: List the GPUs' processes
      ansible.builtin.command: usr/bin/nvidia-smi --query-compute-apps=pid --format=csv
      changed_when: false
    - name: Read the topology
      ansible.builtin.command: usr/bin/nvidia-smi topo -m
      changed_when: false
    - name: Read peer access
      ansible.builtin.command: usr/bin/nvidia-smi topo -p2p r
      changed_when: false
    - name: Read the NVLinks
      ansible.builtin.command: usr/bin/nvidia-smi nvlink -s
      changed_when: false
    - name: Read the addresses
      ansible.builtin.command: usr/bin/ip -o addr show
      changed_when: false
    - name: Read the routes
      ansible.builtin.command: usr/bin/ip -o route show table all
      changed_when: false
    - name: Read the firewall's rules
      ansible.builtin.command: usr/bin/iptables-save -t filter
      changed_when: false
    - name: Ask ufw
      ansible.builtin.command: usr/bin/ufw status
      changed_when: false
    - name: Read the RDMA stack
      ansible.builtin.command: usr/bin/ofed_info -s
      changed_when: false
    - name: Look for nvidia_peermem
      ansible.builtin.command: usr/bin/modinfo nvidia_peermem
      changed_when: false
    - name: Ask for Fabric Manager
      ansible.builtin.command: usr/bin/systemctl is-active nvidia-fabricmanager # noqa: command-instead-of-module
      changed_when: false
    - name: Read Fabric Manager's version
      ansible.builtin.command: usr/bin/nv-fabricmanager --version
      changed_when: false
    - name: List the containers
      ansible.builtin.command: usr/bin/docker ps
      changed_when: false
    - name: Read the container toolkit's version
      ansible.builtin.command: usr/bin/nvidia-ctk --version
      changed_when: false
    - name: Read the kernel log
      ansible.builtin.command: usr/bin/dmesg
      changed_when: false
    - name: Read the disks
      ansible.builtin.command: usr/bin/df -P -k -l
      changed_when: false
    - name: Find mpirun
      ansible.builtin.command: usr/bin/mpirun --version
      changed_when: false
    - name: List the HCAs
      ansible.builtin.command: ls -l sys/class/infiniband
      changed_when: false
    - name: Read the HCAs' NUMA nodes
      ansible.builtin.command: find sys/devices -name numa_node -exec cat {} +
      changed_when: false
    - name: Read the ports' states
      ansible.builtin.command: find sys/devices -path '*/ports/*' -name state -exec cat {} +
      changed_when: false
    - name: Read the ports' rates
      ansible.builtin.command: find sys/devices -name rate -exec cat {} +
      changed_when: false
    - name: Read the HCAs' firmware
      ansible.builtin.command: find sys/devices -name fw_ver -exec cat {} +
      changed_when: false
    - name: Read the CPU governors
      ansible.builtin.command: grep -r . sys/devices/system/cpu/cpufreq
      changed_when: false
    - name: List the kernel modules
      ansible.builtin.command: cat proc/modules
      changed_when: false
    - name: List the PCI devices
      ansible.builtin.command: ls sys/bus/pci/devices
      changed_when: false
    - name: Read the locked-memory limit
      ansible.builtin.command: grep -r memlock etc/security
      changed_when: false
