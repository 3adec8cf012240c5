---
- name: Diagnose a failed job
  ansible.builtin.import_playbook: playbooks/diagnose_job.yml
