"""The rules that differ from kind to kind, for the kinds that have no code of their own."""

import pytest

from tests.contract.probe import dig
from tests.objects import container, manifest

TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container()]}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
VOLUME = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/x"}}
BACKEND = {"defaultBackend": {"service": {"name": "s", "port": {"number": 80}}}}
ROLE_REF = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}

# What holds of each: it has a Generation, a Put creates it, an update needs a Version, and a
# delete Returns the object.
KINDS = [
    ("v1", "Endpoints", "P", {}),
    ("v1", "LimitRange", "P", {}),
    ("v1", "PersistentVolume", "R", {"spec": VOLUME}),
    ("v1", "PersistentVolumeClaim", "R", {"spec": CLAIM}),
    ("v1", "PodTemplate", "GR", {"template": TEMPLATE}),
    ("v1", "ReplicationController", "G", {"spec": {"template": TEMPLATE}}),
    ("v1", "ResourceQuota", "R", {}),
    ("v1", "ServiceAccount", "R", {}),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "GV", {}),
    ("apps/v1", "ControllerRevision", "", {"data": {"a": 1}}),
    ("discovery.k8s.io/v1", "EndpointSlice", "G", {"addressType": "IPv4"}),
    ("networking.k8s.io/v1", "Ingress", "G", {"spec": BACKEND}),
    ("networking.k8s.io/v1", "IngressClass", "G", {"spec": {"controller": "example.com/c"}}),
    ("networking.k8s.io/v1", "NetworkPolicy", "G", {}),
    ("node.k8s.io/v1", "RuntimeClass", "PV", {"handler": "h"}),
    ("policy/v1", "PodDisruptionBudget", "GV", {}),
    ("rbac.authorization.k8s.io/v1", "Role", "P", {}),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "P", {"roleRef": ROLE_REF}),
    ("resource.k8s.io/v1", "DeviceClass", "GR", {}),
    ("scheduling.k8s.io/v1", "PriorityClass", "G", {"value": 1}),
    ("storage.k8s.io/v1", "CSIDriver", "VR", {}),
    ("storage.k8s.io/v1", "StorageClass", "R", {"provisioner": "example.com/p"}),
]


@pytest.mark.parametrize(("version", "kind", "expected", "fields"), KINDS, ids=[row[1] for row in KINDS])
def test_each_kind_has_its_own_rules(t, version, kind, expected, fields):
    obj = manifest(version, kind, t.ns, **fields)
    collection = t.path_for(obj)
    path = f"{collection}/{t.ns}"
    created_by_put = t.send("PUT", path, obj).status_code == 201
    made = t.get(path) if created_by_put else t.post(collection, obj)
    del made["metadata"]["resourceVersion"]
    holds = {
        "G": dig(made, "metadata.generation") == 1,
        "P": created_by_put,
        "V": t.send("PUT", path, made).status_code == 422,
        "R": t.delete(path, {"propagationPolicy": "Background"})["kind"] == kind,
    }
    assert "".join(letter for letter, held in holds.items() if held) == expected
    t.post(collection, obj | {"metadata": {"name": "a/b"}}, want=422)
    t.post(collection, obj | {"typo": 1}, fieldValidation="Strict", want=400)
