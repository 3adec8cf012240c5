# Two QEMU guests under software emulation. Needs root, and takes too long for `make test`.
.PHONY: test-vm
test-vm: setup
	.venv/bin/pytest tests/vm
