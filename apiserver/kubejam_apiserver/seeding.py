"""Stores the fixed objects that the server itself defines, without the cost of the write path."""

import uuid

from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, timestamp


async def seed(collection: Collection, obj: Object) -> None:
    """Store an object unless its name is taken. It must be valid, and have its defaults already."""
    head = {"kind": collection.resource.kind, "apiVersion": collection.resource.api_version}
    meta = obj["metadata"] | {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp()}
    await collection.storage.put(Record.of(head | obj | {"metadata": meta}), replacing=0)
