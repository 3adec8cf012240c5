---
argument_specs:
  within_nodes:
    short_description: Run an all-reduce within each node
    options: {}
  across_nodes:
    short_description: Run collectives in pairs and over each whole pool, and then the soak
    options: {}
  main:
    short_description: Run collectives within each node, in pairs and over each whole pool
    description:
      - Proves the ranks, hosts, transport and values of each run, then judges its speed and narrows down a failure.
      - Starts no load under `--check`.
      - The profile, the racks and the pass marks are set as for the role `benchmark_rdma`.
    options:
      readiness_collectives:
        description: More collectives to run over each pool, after all-reduce. By default those of the profile.
        type: list
        elements: str
        choices: [all_reduce, all_gather, reduce_scatter, all_to_all]
      readiness_soak_s:
        description: How long to load compute, memory and fabric together, up to 30 days. By default as in the profile.
        type: raw
      readiness_soak_stagger_s:
        description: The time between the starts of two groups of about four nodes in a soak.
        type: raw
        default: 2
      readiness_collective_max_bytes:
        description: The largest message, which is the one that is judged. Pass marks assume 1 GiB or more. By default as in the profile, but 1 GiB on Ascend.
        type: int
      readiness_collective_iterations:
        description: Timed repeats of each message size. By default as in the profile.
        type: int
