---
name: test
"on":
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last one is the default. `make test-cores` needs both of the others.
          python-version: |
            3.10
            3.13
            ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
      - name: Let mmdebstrap verify Debian's packages
        run: sudo apt-get update -qq && sudo apt-get install -y -qq debian-archive-keyring
      # .ci/run installs the rest and calls `make test`. The namespace hosts need root.
      - name: Run make test
        run: sudo env "PATH=$PATH" .ci/run
