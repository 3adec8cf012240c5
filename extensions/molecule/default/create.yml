---
- name: Create a simulated cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Write two nodes of the checklist's site, as delivered
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - "{{ playbook_dir }}/../../../tests/lab/simcluster"
          - "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/cluster"
          - --nodes=2
          - --profile=a800
      changed_when: true
