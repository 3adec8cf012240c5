---
argument_specs:
  main:
    short_description: Measure every rail between pairs of nodes, and name the slow part
    description:
      - Pairs all nodes of a pool at once, then retests both ends of a slow pair with good partners on a quiet fabric.
      - A node with no partner in its pool has its rails tested against each other, and then against another pool.
      - Starts no load under `--check`.
    options:
      readiness_benchmark_profile:
        description: >-
          How long and hard all benchmarks run. `quick` leaves out the copies, the vote, latency and training,
          and `burn_in` adds the other collectives and a soak of an hour.
        type: str
        choices: [quick, standard, burn_in]
        default: standard
      readiness_rack:
        description: The node's rack, in place of its leaf group from the fabric. Pairs are tested both within and across racks.
        type: str
      readiness_all_pairs:
        description: Test the rails of every node with every other, which takes as many waves as there are nodes.
        type: bool
        default: false
      readiness_peer_timeout_s:
        description: Seconds that one end of an RDMA test waits for the other, once both have been started.
        type: raw
        default: 30
      readiness_pass_marks:
        description: Pass marks in place of those from the hardware. A result under one fails. Collectives are in bus bandwidth.
        type: dict
        options:
          rail_gbits_s: {description: Each rail in each direction., type: float}
          node_gbytes_s: {description: All-reduce within a node., type: float}
          pair_gbytes_s: {description: Ring all-reduce over the rails of two nodes., type: float}
          domain_gbytes_s: {description: "All-reduce within a domain, such as an NVL72 rack or an A3 SuperPoD.", type: float}
          pool_gbytes_s: {description: All-reduce over a pool., type: float}
          all_gather_gbytes_s: {description: All-gather over a pool., type: float}
          reduce_scatter_gbytes_s: {description: Reduce-scatter over a pool., type: float}
          all_to_all_gbytes_s: {description: All-to-all over a pool., type: float}
          host_copy_gbytes_s: {description: Each accelerator's copies to and from host memory., type: float}
          peer_copy_gbytes_s: {description: Each accelerator's copies to and from a neighbour., type: float}
          memory_gbytes_s: {description: Each accelerator's memory bandwidth., type: float}
          rail_latency_us: {description: The most for each rail's median latency., type: float}
          all_reduce_latency_us: {description: "The most for a small all-reduce, within a node and over a pool.", type: float}
          storage_read_gbytes_s: {description: Large reads by one node., type: float}
          storage_write_gbytes_s: {description: Large writes by one node., type: float}
          below_peers_percent: {description: How far under its peers a collective or a copy is an outlier., type: float, default: 15}
