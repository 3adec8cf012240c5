---
argument_specs:
  main:
    short_description: Place a toolkit with Python and PyTorch on each node, and install perftest where it is missing
    description: Fails the nodes that could not be equipped. Without an inventory it only builds a toolkit.
    options:
      readiness_tools_variant:
        description: >-
          The toolkit to build. `auto` chooses for each pool. On nodes, `cuda12` takes `cuda12.8` where that fits.
          `cpu` is for trying the procedure; it measures no accelerator, so it makes no node ready.
        type: str
        choices: [auto, cuda12, cuda12.8, cuda13, cpu]
        default: auto
      readiness_tools_dir:
        description: The toolkit's folder on the nodes, which may be a shared one. The other playbooks find it by themselves.
        type: path
        default: /opt/gpu_cluster_readiness/tools
      readiness_tools_archive:
        description: A file on the controller to place instead, either a toolkit built elsewhere or a packed environment of your own.
        type: path
      readiness_tools_url:
        description: >-
          Where the nodes fetch the archive, in place of getting it from the controller.
          To a URL that ends with `/`, the archive's file name is added.
        type: str
      readiness_tools_checksum:
        description: >-
          The SHA-256 of `readiness_tools_archive`. With `readiness_tools_url` and no archive, nothing is built and
          the file at that URL is placed.
        type: str
      readiness_tools_cache_dir:
        description: Where the controller builds and keeps toolkits. By default `~/.cache/gpu_cluster_readiness/toolkits`.
        type: path
      readiness_tools_build_only:
        description: Build `readiness_tools_variant` and contact no node, as happens without an inventory.
        type: bool
        default: false
      readiness_tools_architecture:
        description: What to build for when no node is contacted. By default the controller's own.
        type: str
        choices: [x86_64, aarch64]
