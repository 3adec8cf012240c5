---
- name: Remove the simulated cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the nodes and their reports
      ansible.builtin.file:
        path: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/{{ item }}"
        state: absent
      loop: [cluster, reports]
