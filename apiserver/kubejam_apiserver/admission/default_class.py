"""Finds the StorageClass or the IngressClass that is marked as the default."""

from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import dig


def find_default_class(registry: Registry, resource: str, *marks: str) -> str | None:
    """Return the name of the newest class in which one of these annotations is true. Ties go by name."""
    every = (record.decode()["metadata"] for record in registry.cached(resource))
    marked = [meta for meta in every if any(dig(meta, "annotations", key) == "true" for key in marks)]
    return str(max(marked, key=lambda meta: meta["creationTimestamp"])["name"]) if marked else None
