"""The resources that a run needs for itself, and those that a profile names or defines."""

from contextlib import suppress

from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource, closest_resource, find_resource
from kubejam_wire.kube.objects import Object

NAMESPACES = ApiResource("v1", "namespaces", "Namespace", namespaced=False)
NODES = ApiResource("v1", "nodes", "Node", namespaced=False)
PODS = ApiResource("v1", "pods", "Pod")
CONFIGMAPS = ApiResource("v1", "configmaps", "ConfigMap")
SECRETS = ApiResource("v1", "secrets", "Secret")
EVENTS = ApiResource("v1", "events", "Event")
ACCOUNTS = ApiResource("v1", "serviceaccounts", "ServiceAccount")
LEASES = ApiResource("coordination.k8s.io/v1", "leases", "Lease")
CSI_NODES = ApiResource("storage.k8s.io/v1", "csinodes", "CSINode", namespaced=False)
RESOURCE_SLICES = ApiResource("resource.k8s.io/v1", "resourceslices", "ResourceSlice", namespaced=False)
JOBS = ApiResource("batch/v1", "jobs", "Job")
DEFINITIONS = ApiResource(
    "apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", False
)


def defined_by(definition: Object) -> list[ApiResource]:
    """Return the resource of a CustomResourceDefinition, once for each version that it serves."""
    with suppress(AttributeError, KeyError, TypeError):
        spec = definition["spec"]
        names = definition["spec"]["names"]
        if definition["kind"] == DEFINITIONS.kind and definition["metadata"]["name"]:
            served = [
                ApiResource(
                    f"{spec['group']}/{version['name']}",
                    str(names["plural"]),
                    str(names["kind"]),
                    spec["scope"] == "Namespaced",
                    short_names=tuple(map(str, names.get("shortNames") or ())),
                )
                for version in spec["versions"]
                if version["served"]
            ]
            if served:
                return served
    raise BadInput(
        "definitions: each must be a CustomResourceDefinition with a name, a group, a scope, names "
        "and a served version"
    )


def find(resources: list[ApiResource], name: str) -> ApiResource:
    if resource := find_resource(resources, name):
        return resource
    close = closest_resource(resources, name)
    hint = f"did you mean {close.name}?" if close else "a custom one can be given under `definitions`"
    raise BadInput(f'the server has no resource "{name}"; {hint}')
