---
# For `promtool test rules`, whose clock starts at 0.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 5m
tests:
  - name: A watch that runs for two hours and then stops
    interval: 5m
    input_series:
      - {series: gpu_cluster_readiness_run_timestamp_seconds, values: 0x11 3600x11 7200x60}
      - {series: 'gpu_cluster_readiness_node_checked_timestamp_seconds{node="gpu01"}', values: 0x11 3600x11 7200x60}
    alert_rule_test:
      - {eval_time: 5h, alertname: GpuClusterWatchStopped}
      - eval_time: 5h30m
        alertname: GpuClusterWatchStopped
        exp_alerts: &stopped
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No run has reported for three hours, or its metrics are gone. Every other alert may be out of date.
      - {eval_time: 5h30m, alertname: GpuNodeNotWatched}

  - name: Metrics that vanish
    interval: 5m
    input_series:
      - {series: gpu_cluster_readiness_run_timestamp_seconds, values: 0x5 stale}
    alert_rule_test:
      - {eval_time: 25m, alertname: GpuClusterWatchStopped}
      - {eval_time: 1h, alertname: GpuClusterWatchStopped, exp_alerts: *stopped}

  - name: Runs that leave one node out
    interval: 5m
    input_series:
      - {series: gpu_cluster_readiness_run_timestamp_seconds, values: 0+300x60}
      - {series: 'gpu_cluster_readiness_node_checked_timestamp_seconds{node="gpu01"}', values: 0+300x60}
      - {series: 'gpu_cluster_readiness_node_checked_timestamp_seconds{node="gpu02"}', values: 0x60}
    alert_rule_test:
      - eval_time: 4h
        alertname: GpuNodeNotWatched
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu02}
            exp_annotations: {summary: "gpu02 has not been inspected for three hours, though other nodes have."}

  - name: Failures of a node and of the fabric, and a repair
    interval: 5m
    input_series:
      - {series: 'gpu_cluster_readiness_check_failed{node="gpu01",check="gpu.xid",part="GPU3"}', values: 1x5 stale}
      - {series: 'gpu_cluster_readiness_check_failed{check="fabric.subnet_manager"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GpuNodeFailed
        exp_alerts:
          - exp_labels: {severity: critical, node: gpu01, check: gpu.xid, part: GPU3}
            exp_annotations: {summary: gpu01 fails gpu.xid on GPU3.}
      - eval_time: 5m
        alertname: GpuFabricFailed
        exp_alerts:
          - exp_labels: {severity: critical, check: fabric.subnet_manager}
            exp_annotations: {summary: The fabric fails fabric.subnet_manager.}
      - {eval_time: 35m, alertname: GpuNodeFailed}

  - name: A node that is unproven once, and one that stays so
    interval: 5m
    input_series:
      - {series: 'gpu_cluster_readiness_node_status{node="gpu01",status="unproven"}', values: 1x11 stale}
      - {series: 'gpu_cluster_readiness_node_status{node="gpu02",status="unproven"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 55m, alertname: GpuNodeUnproven}
      - eval_time: 2h
        alertname: GpuNodeUnproven
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu02, status: unproven}
            exp_annotations: {summary: Two runs in a row could not judge gpu02. The report says what they could not read.}

  - name: Old errors, a reboot, and errors that grow
    interval: 5m
    input_series:
      - {series: 'gpu_cluster_readiness_rail_errors_total{node="gpu01",part="mlx5_0"}', values: 500x20 0x30}
      - {series: 'gpu_cluster_readiness_rail_errors_total{node="gpu01",part="mlx5_1"}', values: 0x20 40x30}
    alert_rule_test:
      - eval_time: 3h
        alertname: GpuRailErrorsGrowing
        exp_alerts:
          - exp_labels: {severity: warning, node: gpu01, part: mlx5_1}
            exp_annotations: {summary: mlx5_1 of gpu01 keeps counting errors. Its cable may be about to fail.}
