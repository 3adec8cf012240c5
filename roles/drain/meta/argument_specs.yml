---
argument_specs:
  main:
    short_description: Tell Slurm and Kubernetes what the latest report says
    options:
      readiness_drain_cap_percent:
        description: >-
          The most of a pool that may be out of service under our mark, and at least one node. If more would be, nothing
          is changed at all.
        type: float
        default: 10
      readiness_drain_max_age_hours:
        description: An older report is refused, and a node is not returned on an older result.
        type: raw
        default: 2.0
      readiness_drain_schedulers:
        description: The schedulers to tell. By default those whose daemons the report has found on the nodes.
        type: list
        elements: str
        choices: [slurm, kubernetes]
        default: []
