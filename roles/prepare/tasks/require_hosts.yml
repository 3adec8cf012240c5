---
# A play without hosts is skipped, and the playbook would exit 0 with nothing checked.
- name: Stop if the inventory has no nodes
  ansible.builtin.assert:
    that: query('ansible.builtin.inventory_hostnames', readiness_hosts | default('all', true)) | length > 0
    fail_msg: >-
      No host matches '{{ readiness_hosts | default("all", true) }}'. Copy inventory.example to a file named inventory
      and list your nodes in it, or give an inventory with -i.
    quiet: true
