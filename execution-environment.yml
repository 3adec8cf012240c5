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
  # From 2.18 on, nodes with Python 3.7 are refused. Of the two before it, this is the one that still gets fixes.
  ansible_core:
    package_pip: ansible-core==2.16.*
  ansible_runner:
    package_pip: ansible-runner
  python:
    - durationpy>=0.9
    - fastjsonschema>=2.19
    - jmespath>=1.0
    - netaddr>=0.8
    - pip>=22
    - py-rattler>=0.30,<0.31
    - python-dateutil>=2.8.2
  system:
    - openssh-clients [platform:rpm]
    - sshpass [platform:rpm]
