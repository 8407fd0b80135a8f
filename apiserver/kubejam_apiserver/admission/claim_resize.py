"""Refuses to enlarge a PersistentVolumeClaim unless its StorageClass allows expansion."""

from kubejam_apiserver import status
from kubejam_apiserver.admission.storage import CLAIMS, CLASS_ANNOTATION, CLASSES
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, dig

_NOT_EXPANDABLE = (
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must "
    "support resize"
)


class PersistentVolumeClaimResize(Plugin):
    OPERATIONS = ("UPDATE",)
    RESOURCES = (CLAIMS,)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def validate(self, attributes: Attributes) -> None:
        size, old_size = (
            parse_quantity(dig(claim, "spec", "resources", "requests", "storage") or "0")
            for claim in (attributes.obj, attributes.old)
        )
        if size > old_size and not await self._is_expandable(attributes.obj):
            raise status.forbidden(attributes.resource, attributes.name, _NOT_EXPANDABLE)

    async def _is_expandable(self, claim: Object) -> bool:
        name = dig(claim, "metadata", "annotations", CLASS_ANNOTATION) or claim["spec"].get(
            "storageClassName"
        )
        record = name and await (await self._registry.named(CLASSES)).storage.get("", name)
        return bool(record and record.decode().get("allowVolumeExpansion"))
