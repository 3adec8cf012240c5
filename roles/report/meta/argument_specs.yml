---
argument_specs:
  main:
    short_description: Write the report, print the summary and fail the nodes that are not ready
    options:
      readiness_cluster_name:
        description: The cluster's name on the acceptance certificate.
        type: str
      readiness_report_copy_host:
        description: A host that gets a copy of the report folder over Ansible's connection, since AWX discards a job's files.
        type: str
      readiness_report_copy_dir:
        description: The folder on that host. Relative to the home of the user that Ansible logs in as.
        type: path
        default: readiness-reports
      readiness_keep_reports:
        description: >-
          How many of the newest runs to keep in `readiness_report_dir`. By default all are kept.
          A run that holds the evidence of a standing failure is never removed.
        type: int
      readiness_prometheus_dir:
        description: The folder of a textfile collector on the controller. Each report's metrics replace `gpu_cluster_readiness.prom` in it.
        type: path
      readiness_node_count:
        description: >-
          How many nodes the cluster has. An inventory with fewer, such as one slice of an AWX job, gives a partial report,
          and a merge with fewer is not ready. An inventory with more stops the run before any node is touched.
        type: int
  publish:
    short_description: Give a run's result to AWX, and copy its report to a host that keeps it
    options: {}
