# Two QEMU guests under software emulation. Needs root, and takes too long for `make test`.
.PHONY: test-vm
test-vm: setup ## Reboots, ACS, Soft-RoCE and Docker in virtual machines; needs root
	.venv/bin/pytest tests/vm
