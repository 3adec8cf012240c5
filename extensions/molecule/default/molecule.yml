---
# The playbook on a simulated cluster as delivered. It needs no root.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/cluster/inventory
        - --extra-vars=readiness_report_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/reports
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
    ANSIBLE_DISPLAY_SKIPPED_HOSTS: "false"
    # The inventory does not exist until `create` has run.
    ANSIBLE_INVENTORY_UNPARSED_WARNING: "false"
verifier:
  name: testinfra
  options:
    ansible-inventory: ${MOLECULE_EPHEMERAL_DIRECTORY}/cluster/inventory
    # pyproject.toml turns testinfra's plugin off, since its fixture `host` would shadow the unit tests' own.
    override-ini: addopts=--import-mode=importlib -ra
scenario:
  test_sequence: [create, check, converge, idempotence, verify, destroy]
