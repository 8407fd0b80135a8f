format: 1
description: Nodes full of long-running pods, each with a ConfigMap and a Secret of its own.
warmup: 10s
duration: 1m
fleet:
  nodes: 20
  pods_per_node: 50
  configmaps_per_pod: 1
  secrets_per_pod: 1
  updates: 10
thresholds:
  watch_delay: {p99: 1s}
  heartbeat_gap: {max: 40s}
