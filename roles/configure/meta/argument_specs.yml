---
argument_specs:
  main:
    short_description: Apply the settings that the facts show to be wrong
    description: >-
      Changes one node of each pool first, then the rest, and inspects the changed nodes again.
    options:
      readiness_gpu_clocks:
        description: >-
          `application` sets the highest application clocks, and does nothing where the driver has dropped them.
          `lock` holds the graphics clock at its highest, also when idle.
        type: str
        choices: [application, lock, leave]
        default: application
      readiness_dcu_performance_level:
        description: "`high` holds the clocks of Hygon DCUs at their top, and `auto` lets the driver choose."
        type: str
        choices: [leave, auto, high]
        default: leave
      readiness_acs:
        description: "`disable` clears ACS on the bridges that carry the peer traffic of accelerators and rails."
        type: str
        choices: [report, disable]
        default: report
      readiness_acs_bridges:
        description: The PCI addresses of the bridges to judge and clear, in place of the discovered ones.
        type: list
        elements: str
        default: []
      readiness_acs_force:
        description: Clear ACS also in a virtual machine, with VFIO, or with ConnectX-8 Data Direct.
        type: bool
        default: false
      readiness_firewall:
        description: >-
          `trust_peers` admits the accelerator nodes' management and rail addresses wherever a firewall turns them away,
          `disable` admits everybody, and `leave` only reports.
        type: str
        choices: [trust_peers, disable, leave]
        default: trust_peers
      readiness_firewall_extra_peers:
        description: More addresses and networks to admit on every port, such as a login node or a whole rail network.
        type: list
        elements: str
        default: []
      readiness_firewall_prune:
        description: Remove peers that an earlier run added and that are no longer in the inventory. Refused on a partial run.
        type: bool
        default: false
      readiness_firewall_confirm_within_s:
        description: >-
          How long a node waits for the controller to log in again after a firewall change, before it undoes the change.
          With 0 it does not wait.
        type: raw
        default: 60
      readiness_persist:
        description: >-
          Which settings are repeated at boot: those that the collection `changed`, or `always` all of them,
          which suits nodes that were tuned by hand.
        type: str
        choices: [changed, always]
        default: changed
      readiness_ignore_busy:
        description: Change and load nodes even if they are in use, or in Slurm's service. Another run still keeps them.
        type: bool
        default: false
      readiness_resident_processes:
        description: >-
          Shell patterns for more processes that may hold an accelerator without making the node busy. Those of DCGM,
          nvidia-persistenced, Fabric Manager, IMEX and Xorg never do.
        type: list
        elements: str
        default: []
      readiness_slurm_job_id:
        description: The Slurm job that holds the nodes for this run. By default the controller's `SLURM_JOB_ID`.
        type: str
      readiness_lease_s:
        description: Seconds for which a run still holds a node after its last sign of life.
        type: raw
        default: 1800
      readiness_take_over:
        description: Take nodes that another run holds. Only for a run that died on another controller.
        type: bool
        default: false
