format: 1
description: Searches for the highest rate of gets that stays within Kubernetes' objective.
warmup: 2s
duration: 10s
connections: 4
requests:
  - {verb: get, resource: configmaps, rate: 500}
search: {from: 1, to: 20, step: 1}
