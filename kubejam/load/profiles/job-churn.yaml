format: 1
description: Short pods with a ConfigMap each, which finish and stay until newer ones replace them.
warmup: 10s
duration: 1m
arrivals: poisson
fleet:
  nodes: 10
  pods_per_node: 30
  configmaps_per_pod: 1
  run_for: 5s
  churn: 10
thresholds:
  pod_start: {p99: 5s}
  heartbeat_gap: {max: 40s}
