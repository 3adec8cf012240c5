---
- name: Create the namespace hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start two nodes behind firewalls, and a stranger
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.namespace_hosts.scenario, create]
        chdir: "{{ playbook_dir }}/../../../tests"
      environment:
        PYTHONPATH: ../collections
      changed_when: true
