"""The ConfigMaps and Secrets that a pod refers to, and how many pods hold each."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kubejam_wire.kube.objects import Object, containers, dig

CONFIGMAP = "configmap"
SECRET = "secret"

_WITH_SECRET_REF = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_VOLUME_FIELDS = (
    (CONFIGMAP, ("configMap",), "name"),
    (SECRET, ("secret",), "secretName"),
    (SECRET, ("azureFile",), "secretName"),
    (SECRET, ("csi", "nodePublishSecretRef"), "name"),
    *((SECRET, (source, "secretRef"), "name") for source in _WITH_SECRET_REF),
)


class Reference(NamedTuple):
    kind: str
    namespace: str
    name: str

    @property
    def collection_path(self) -> str:
        return sys.intern(f"/api/v1/namespaces/{self.namespace}/{self.kind}s")


class Use(NamedTuple):
    """One place where a pod names an object."""

    reference: Reference
    optional: bool
    keys: tuple[str, ...]
    """The keys that the object must contain."""
    volume: str | None = None
    """The volume that mounts it, or None for an environment variable or a pull secret."""
    container: str | None = None
    """The container whose environment needs it. That is read at each start, and all else at each sync."""


def uses(pod: Object) -> list[Use]:
    namespace = pod["metadata"]["namespace"]
    return [
        Use(
            Reference(kind, namespace, source[field]),
            bool(source.get("optional")),
            _keys(source),
            volume,
            container,
        )
        for kind, source, field, volume, container in _sources(pod["spec"])
        if source and source.get(field)
    ]


def _keys(source: Object) -> tuple[str, ...]:
    return tuple(item["key"] for item in (source, *(source.get("items") or ())) if "key" in item)


def _sources(spec: Object) -> Iterator[tuple[str, Object | None, str, str | None, str | None]]:
    for volume in spec.get("volumes") or ():
        for kind, path, field in _VOLUME_FIELDS:
            if path[0] in volume:
                yield kind, dig(volume, *path), field, volume["name"], None
        for source in dig(volume, "projected", "sources") or ():
            yield CONFIGMAP, source.get("configMap"), "name", volume["name"], None
            yield SECRET, source.get("secret"), "name", volume["name"], None
    for secret in spec.get("imagePullSecrets") or ():  # A missing one never holds a pod back.
        yield SECRET, secret | {"optional": True}, "name", None, None
    for container in containers(spec):
        for source in container.get("envFrom") or ():
            yield CONFIGMAP, source.get("configMapRef"), "name", None, container["name"]
            yield SECRET, source.get("secretRef"), "name", None, container["name"]
        for variable in container.get("env") or ():
            yield CONFIGMAP, dig(variable, "valueFrom", "configMapKeyRef"), "name", None, container["name"]
            yield SECRET, dig(variable, "valueFrom", "secretKeyRef"), "name", None, container["name"]


class Difference(NamedTuple):
    first_held: list[Reference]
    added: list[Reference]
    """The references that are new to this pod, whether or not other pods hold them."""
    last_released: list[Reference]


class ReferenceCounts:
    """Counts the pods that hold each reference. A reference that a pod keeps never drops to zero."""

    def __init__(self) -> None:
        self._by_pod: dict[str, frozenset[Reference]] = {}
        self._counts: Counter[Reference] = Counter()

    def hold(self, pod_uid: str, references: frozenset[Reference]) -> Difference:
        """Replace the references that a pod holds. An empty set forgets the pod."""
        before = self._by_pod.pop(pod_uid, frozenset())
        if references:
            self._by_pod[pod_uid] = references
        added = sorted(references - before)
        dropped = sorted(before - references)
        self._counts.update(added)
        self._counts.subtract(dropped)
        released = [reference for reference in dropped if not self._counts[reference]]
        for reference in released:
            del self._counts[reference]
        return Difference([r for r in added if self._counts[r] == 1], added, released)
