---
- name: Remove the namespace hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End the lab
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.namespace_hosts.scenario, destroy]
        chdir: "{{ playbook_dir }}/../../../tests"
      environment:
        PYTHONPATH: ../collections
      changed_when: true
