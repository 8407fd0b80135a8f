"""One version of one object, kept as the bytes that etcd holds.

A stored value is JSON that starts `{"kind":…,"apiVersion":…,"metadata":{"name":…` and has no
resourceVersion, since that is the key's revision. A reply splices it in, and decodes nothing.
"""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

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


@cache
def _field_reader(field: str) -> Callable[[bytes], str]:
    """Return a function that reads the text at a dotted path of a JSON value, or "" if it is absent."""
    kind: Any = str
    for name in reversed(field.split(".")):
        kind = msgspec.defstruct(name, [(name, kind, msgspec.field(default_factory=kind))])
    decode = msgspec.json.Decoder(kind).decode
    read = attrgetter(field)
    return lambda value: sys.intern(read(decode(value)))


class Record:
    __slots__ = ("_attributes", "_indexed", "list_item", "name", "namespace", "revision", "value")

    def __init__(self, namespace: str, name: str, value: bytes, revision: int) -> None:
        self.namespace = namespace
        self.name = name
        self.value = value
        self.revision = revision
        """The revision is 0 for the result of a dry run."""
        self.list_item: tuple[object, bytes] | None = None
        """The object as an item of a protobuf list, with the view that encoded it."""
        self._attributes: Attributes | None = None
        self._indexed: str | None = None

    def __repr__(self) -> str:
        return f"<Record {self.namespace}/{self.name} at {self.revision}>"

    @classmethod
    def of(cls, obj: Object, revision: int = 0) -> "Record":
        meta = obj["metadata"].copy()
        meta.pop("resourceVersion", None)
        head = {"kind": obj["kind"], "apiVersion": obj["apiVersion"], "metadata": meta}
        # The encoder's result keeps the room that it grew to, which is up to a third too much.
        value = bytes(memoryview(_encode(head | obj | {"metadata": meta})))
        return cls(meta.get("namespace", ""), meta["name"], value, revision)

    @property
    def terminating(self) -> bool:
        return _decode_lifetime(self.value).metadata.deletion_timestamp is not None

    def at(self, revision: int) -> "Record":
        record = Record(self.namespace, self.name, self.value, revision)
        record._attributes = self._attributes
        record._indexed = self._indexed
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

    def indexed_value(self, field: str) -> str:
        """Return the text of the kind's indexed field. Only that field is decoded, and only once."""
        if self._indexed is None:
            self._indexed = _field_reader(field)(self.value)
        return self._indexed

    def attributes(self, rules: Kind) -> Attributes:
        """Return the labels and fields that selectors match. They are worked out on first use."""
        if self._attributes is None:
            obj = _decode(self.value)
            identity = {"metadata.name": self.name, "metadata.namespace": self.namespace}
            labels = obj["metadata"].get("labels") or {}
            self._attributes = Attributes(labels, identity | rules.field_values(obj))
        return self._attributes
