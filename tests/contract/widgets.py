"""A custom resource to test with."""

import yaml

from tests.objects import manifest


def crd(group, *versions, scope="Namespaced"):
    naming = {"plural": "widgets", "singular": "widget", "kind": "Widget", "shortNames": ["wd"]}
    spec = {"group": group, "scope": scope, "names": naming, "versions": list(versions)}
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=spec)


def crd_version(name="v1", schema=None, **fields):
    return {
        "name": name,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema or ANYTHING},
        **fields,
    }


ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
WIDGET_SCHEMA = yaml.safe_load("""
type: object
properties:
  spec:
    type: object
    required: [size]
    properties:
      size: {type: integer, minimum: 0}
      color: {type: string, enum: [red, blue], default: red}
      code: {type: string, pattern: "^[a-z]+$"}
      extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
      ports:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items:
          type: object
          required: [name]
          properties:
            name: {type: string}
            port: {x-kubernetes-int-or-string: true, default: 80}
  status:
    type: object
    properties:
      size: {type: integer}
""")
WIDGET_V1 = crd_version(
    schema=WIDGET_SCHEMA,
    subresources={
        "status": {},
        "scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"},
    },
    additionalPrinterColumns=[{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}],
)
WIDGET_V2 = crd_version("v2", storage=False)
