---
# For `ansible-builder build`. The collection itself comes from the AWX project.
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  # The newest that still manages nodes with Python 3.8, such as Ubuntu 20.04.
  ansible_core:
    package_pip: ansible-core==2.19.*
  ansible_runner:
    package_pip: ansible-runner
  python:
    - jmespath>=1.0
    - netaddr>=0.8
  system:
    - openssh-clients [platform:rpm]
    - sshpass [platform:rpm]
