"""One version of one object, kept as the bytes that etcd holds.

A stored value is JSON that starts `{"kind":…,"apiVersion":…,"metadata":{"name":…` and has no
resourceVersion, since that is the key's revision. A reply splices it in, and decodes nothing.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_wire.kube.objects import Object

_METADATA = b'"metadata":{'
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Object).decode


class Attributes(NamedTuple):
    labels: Mapping[str, str]
    fields: Mapping[str, str]


class _Deadline(msgspec.Struct, rename="camel"):
    deletion_timestamp: str | None = None


class _Lifetime(msgspec.Struct):
    metadata: _Deadline


_decode_lifetime = msgspec.json.Decoder(_Lifetime).decode


class Record:
    __slots__ = ("_attributes", "list_item", "name", "namespace", "revision", "value")

    def __init__(self, namespace: str, name: str, value: bytes, revision: int) -> None:
        self.namespace = namespace
        self.name = name
        self.value = value
        self.revision = revision
        """The revision is 0 for the result of a dry run."""
        self.list_item: tuple[object, bytes] | None = None
        """The object as an item of a protobuf list, with the view that encoded it."""
        self._attributes: Attributes | None = None

    def __repr__(self) -> str:
        return f"<Record {self.namespace}/{self.name} at {self.revision}>"

    @classmethod
    def of(cls, obj: Object, revision: int = 0) -> "Record":
        meta = {key: value for key, value in obj["metadata"].items() if key != "resourceVersion"}
        head = {"kind": obj["kind"], "apiVersion": obj["apiVersion"], "metadata": meta}
        value = _encode(head | obj | {"metadata": meta})
        return cls(meta.get("namespace", ""), meta["name"], value, revision)

    @property
    def terminating(self) -> bool:
        return _decode_lifetime(self.value).metadata.deletion_timestamp is not None

    def at(self, revision: int) -> "Record":
        record = Record(self.namespace, self.name, self.value, revision)
        record._attributes = self._attributes
        return record

    def json(self) -> bytes:
        if not self.revision:
            return self.value
        version = b'%s"resourceVersion":"%d",' % (_METADATA, self.revision)
        return self.value.replace(_METADATA, version, 1)

    def json_without_kind(self) -> bytes:
        """Return the object as a list of a built-in kind holds it."""
        rest = self.value[self.value.index(_METADATA) + len(_METADATA) :]
        return b'{%s"resourceVersion":"%d",%s' % (_METADATA, self.revision, rest)

    def decode(self) -> Object:
        """Return a copy that the caller may change."""
        obj = _decode(self.value)
        if self.revision:
            obj["metadata"]["resourceVersion"] = str(self.revision)
        return obj

    def attributes(self, rules: Kind) -> Attributes:
        """Return the labels and fields that selectors match. They are worked out on first use."""
        if self._attributes is None:
            obj = _decode(self.value)
            identity = {"metadata.name": self.name, "metadata.namespace": self.namespace}
            labels = obj["metadata"].get("labels") or {}
            self._attributes = Attributes(labels, identity | rules.field_values(obj))
        return self._attributes
