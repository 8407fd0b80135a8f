format: 1
setup: [crd.yaml]
controller: [go/widgets]
workload:
  - apply: small.yaml
  - apply: large.yaml
  - delete: large.yaml
