format: 1
description: Every write goes to 500 watchers, while other watches open and are cancelled at once.
duration: 30s
requests:
  - {verb: patch, resource: configmaps, rate: 4}
  - {verb: watch, resource: configmaps, rate: 20}
watches:
  - {resource: configmaps, count: 500}
thresholds:
  watch_delay: {p99: 1s}
