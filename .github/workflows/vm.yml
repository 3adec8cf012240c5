---
name: Virtual machines

"on":
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test-vm:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Install QEMU and the tools that build the guests
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            acpica-tools debian-archive-keyring e2fsprogs mmdebstrap python3-venv qemu-system-x86 qemu-utils
      - name: Test
        run: sudo make test-vm
