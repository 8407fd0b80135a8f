"""Manifests from a user's file, each with the line that it starts on."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import msgspec

from kubejam_base.documents import DocumentError, parse_documents
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object


class Manifest(msgspec.Struct, frozen=True):
    source: str
    line: int
    """0 for one that came from no text."""
    obj: Object

    def error(self, problem: str) -> BadInput:
        return DocumentError(self.source, self.line, problem) if self.line else BadInput(problem)


def parse_manifests(text: str, source: str) -> list[Manifest]:
    """Several documents, `kind: List` and JSON arrays all come out as one flat list."""
    return [
        manifest
        for document in parse_documents(text, source)
        for manifest in _flatten(document.value, source, document.line, document.item_lines)
    ]


def unpack_manifests(value: Any) -> list[Manifest]:
    """The same, from JSON values."""
    return list(_flatten(value, "", 0))


def _flatten(value: Any, source: str, line: int, lines: tuple[int, ...] = ()) -> Iterator[Manifest]:
    items = value if isinstance(value, list) else _items(value)
    if items is None:
        yield _checked(Manifest(source, line, value))
        return
    for item, item_line in zip(items, chain(lines, repeat(line)), strict=False):
        yield from _flatten(item, source, item_line)


def _items(value: Any) -> list[Any] | None:
    """Items of a typed list, such as a JobList, may leave out their kind."""
    kind = value.get("kind") if isinstance(value, dict) else None
    if not (isinstance(kind, str) and kind.endswith("List") and "items" in value):
        return None
    items = value["items"] or []
    if not isinstance(items, list):
        return [items]
    implied = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [implied | item if kind != "List" and isinstance(item, dict) else item for item in items]


def _checked(manifest: Manifest) -> Manifest:
    obj: Any = manifest.obj
    if not isinstance(obj, dict):
        raise manifest.error("this is not a Kubernetes object, with apiVersion, kind and metadata")
    for field in ("apiVersion", "kind"):
        if not (obj.get(field) and isinstance(obj[field], str)):
            raise manifest.error(f"the object has no {field}")
    meta = obj.get("metadata")
    if not isinstance(meta, dict) or not (meta.get("name") or meta.get("generateName")):
        raise manifest.error(f"the {obj['kind']} has no metadata.name")
    for field in ("name", "generateName", "namespace"):
        if not isinstance(meta.get(field) or "", str):
            raise manifest.error(f"metadata.{field} must be text; put it in quotes")
    return manifest
