---
# Prometheus rules for the metrics of cluster_watch.yml. The ages suit a watch that runs every hour.
groups:
  - name: gpu_cluster_readiness
    rules:
      - alert: GpuClusterWatchStopped
        expr: >-
          time() - gpu_cluster_readiness_run_timestamp_seconds > 3 * 3600
          or absent(gpu_cluster_readiness_run_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No run has reported for three hours, or its metrics are gone. Every other alert may be out of date.

      # A run under --limit renews the file, and not the other nodes' results.
      - alert: GpuNodeNotWatched
        expr: >-
          time() - gpu_cluster_readiness_node_checked_timestamp_seconds > 3 * 3600
          and ignoring (node) time() - gpu_cluster_readiness_run_timestamp_seconds <= 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has not been inspected for three hours, though other nodes have."

      - alert: GpuNodeFailed
        expr: gpu_cluster_readiness_check_failed{node!=""}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} fails {{ $labels.check }}{{ with $labels.part }} on {{ . }}{{ end }}."

      - alert: GpuFabricFailed
        expr: gpu_cluster_readiness_check_failed{node=""}
        labels: {severity: critical}
        annotations:
          summary: "The fabric fails {{ $labels.check }}{{ with $labels.part }} on {{ . }}{{ end }}."

      - alert: GpuNodeUnproven
        expr: gpu_cluster_readiness_node_status{status="unproven"}
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "Two runs in a row could not judge {{ $labels.node }}. The report says what they could not read."

      - alert: GpuRailErrorsGrowing
        expr: increase(gpu_cluster_readiness_rail_errors_total[3h]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.part }} of {{ $labels.node }} keeps counting errors. Its cable may be about to fail."
