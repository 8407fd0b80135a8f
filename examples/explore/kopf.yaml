format: 1
setup: [crd.yaml]
controller: [kopf, run, --all-namespaces, --standalone, widgets_kopf.py]
workload:
  - apply: small.yaml
  - apply: large.yaml
  - delete: large.yaml
