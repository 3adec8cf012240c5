---
# No node is touched. Under --limit a play on localhost alone would be skipped, and the playbook would exit 0.
- name: Merge the reports of a cluster's parts
  hosts: "{{ ['localhost', 'all'] if ansible_limit is defined else 'localhost' }}"
  strategy: linear
  gather_facts: false
  tags: [always]
  tasks:
    - name: Merge
      ansible.builtin.import_role: {name: gpu_cluster.readiness.merge, rolespec_validate: false}
