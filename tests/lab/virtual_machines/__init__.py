"""Two QEMU guests with a real kernel: ACS, cpufreq, Soft-RoCE and reboots.

See docs/contributing/virtual-machines.md.
"""
