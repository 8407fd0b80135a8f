"""Gives new volumes and claims their protection finalizers, and a claim the default StorageClass."""

from kubejam_apiserver.admission.default_class import find_default_class
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry

CLAIMS = "persistentvolumeclaims"
VOLUMES = "persistentvolumes"
CLASSES = "storageclasses.storage.k8s.io"
ATTRIBUTE_CLASSES = "volumeattributesclasses.storage.k8s.io"
CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"

PROTECTION_FINALIZERS = {
    CLAIMS: "kubernetes.io/pvc-protection",
    VOLUMES: "kubernetes.io/pv-protection",
    ATTRIBUTE_CLASSES: "kubernetes.io/vac-protection",
}

_DEFAULT_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class StorageObjectInUseProtection(Plugin):
    OPERATIONS = ("CREATE",)
    RESOURCES = PROTECTION_FINALIZERS

    async def mutate(self, attributes: Attributes) -> None:
        finalizers = attributes.obj["metadata"].setdefault("finalizers", [])
        if (finalizer := PROTECTION_FINALIZERS[attributes.resource.name]) not in finalizers:
            finalizers.append(finalizer)


class DefaultStorageClass(Plugin):
    OPERATIONS = ("CREATE",)
    RESOURCES = (CLAIMS,)

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def mutate(self, attributes: Attributes) -> None:
        claim = attributes.obj
        if "storageClassName" in claim["spec"] or CLASS_ANNOTATION in claim["metadata"].get(
            "annotations", ()
        ):
            return
        if name := default_class(self._registry):
            claim["spec"]["storageClassName"] = name


def default_class(registry: Registry) -> str | None:
    """Return the name of the newest StorageClass that is marked as the default."""
    return find_default_class(registry, CLASSES, *_DEFAULT_MARKS)
