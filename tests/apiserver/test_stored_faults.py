"""An object that an earlier release accepted stays usable, even if it is invalid now or lacks a default."""

import pytest

from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.client import MERGE_PATCH, ApiError
from tests.objects import manifest
from tests.rig import Rig

HELD = {"finalizers": ["example.com/hold"], "uid": "one", "creationTimestamp": "2020-01-02T03:04:05Z"}
IN_DEFAULT = HELD | {"namespace": "default"}
NO_SIZE = {"spec": {"resources": {}, "volumeMode": "Filesystem"}, "status": {"phase": "Pending"}}
BAD_EXPRESSION = {"spec": {"validations": [{"expression": "wrong"}]}, "status": {}}

# Each row holds a stored object, and a patch that would add a new fault to it.
STORED = {
    "persistentvolumeclaims": (
        manifest("v1", "PersistentVolumeClaim", "a", IN_DEFAULT, **NO_SIZE),
        {"spec": {"volumeMode": "Block"}},
    ),
    "storageclasses": (
        manifest("storage.k8s.io/v1", "StorageClass", "a", HELD, provisioner=""),
        {"reclaimPolicy": "Retain"},
    ),
    "validatingadmissionpolicies": (
        manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "a", HELD, **BAD_EXPRESSION),
        {"spec": {"validations": [{"expression": "also wrong"}]}},
    ),
    "ingresses": (
        manifest("networking.k8s.io/v1", "Ingress", "a", IN_DEFAULT, spec={}, status={"loadBalancer": {}}),
        {"spec": {"ingressClassName": "Not Valid"}},
    ),
}


@pytest.mark.parametrize("plural", STORED)
async def test_it_can_be_labelled_and_deleted_but_not_made_worse(stack, plural):
    obj, worse = STORED[plural]
    rig = await Rig.start(stack, controllers=())
    registry = rig.server.registry
    collection = await registry.collection(registry.catalog.by_kind(obj["apiVersion"], obj["kind"]))
    await collection.storage.put(Record.of(obj, 0), replacing=0)
    path = rig.path(plural, "a")

    labelled = await rig.client.patch(path, {"metadata": {"labels": {"a": "b"}}}, MERGE_PATCH)
    assert labelled["metadata"]["labels"] == {"a": "b"}
    with pytest.raises(ApiError) as refusal:
        await rig.client.patch(path, worse, MERGE_PATCH)
    assert refusal.value.code == 422

    await rig.delete(plural, "a")
    await rig.client.patch(path, {"metadata": {"finalizers": None}}, MERGE_PATCH)
    assert await rig.get(plural, "a") is None
