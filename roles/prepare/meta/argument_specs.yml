---
argument_specs:
  require_hosts:
    short_description: Stop if the inventory has no nodes
    options: {}
  main:
    short_description: Validate all variables and begin a run
    description: The other roles do this themselves if it has not run.
    options:
      readiness_hosts:
        description: The group or host pattern to work on. Give it with `-e`, since it is read before any host's variables.
        type: str
        default: all
      readiness_report_dir:
        description: Each run writes a new folder in it, and `latest` links to that. Relative to the working directory.
        type: path
        default: reports
      readiness_probe_timeout:
        description: Seconds for one vendor command.
        type: raw
        default: 60
      readiness_tool_paths:
        description: More folders with tools and benchmarks. sudo hides the user's `PATH`.
        type: list
        elements: path
        default: []
      readiness_library_paths:
        description: More folders with libraries that the benchmarks need.
        type: list
        elements: path
        default: []
      readiness_max_parallel:
        description: The most nodes under a node or pair test at once; load ramps up in waves. By default all.
        type: int
      readiness_root:
        description: The node's file system root. Under another root, the report says that the node was not a live machine.
        type: path
        default: /
      readiness_kubeconfig:
        description: The kubeconfig on the controller, for nodes on which a kubelet runs. By default the one that kubectl finds.
        type: path
      readiness_kube_context:
        description: The context in it. By default the current one.
        type: str
