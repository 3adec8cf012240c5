---
# The playbook on namespace hosts, and every test that needs them. It needs root: run `make test-hosts`.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory.json
        - --extra-vars=readiness_report_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/reports
        # The shared kernel has no RDMA. The launchers have tests of their own.
        - --skip-tags=benchmark
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
    # The inventory does not exist until `create` has run.
    ANSIBLE_INVENTORY_UNPARSED_WARNING: "false"
verifier:
  name: testinfra
  options:
    durations: "10"
    numprocesses: "2"
    dist: loadfile
    # pyproject.toml turns testinfra's plugin off, and molecule passes options of that plugin.
    override-ini: addopts=--import-mode=importlib -ra
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
