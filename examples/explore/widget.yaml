format: 1
setup: [crd.yaml]
controller: [python, widgets.py]
workload:
  - apply: small.yaml
  - apply: large.yaml
  - delete: large.yaml
