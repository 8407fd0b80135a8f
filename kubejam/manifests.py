"""Reads the manifests in a user's file as kubectl does, each with the line that it starts on."""

import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import msgspec

from kubejam_base.documents import KUBERNETES, DocumentError, parse_documents
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object

_TEXT_AFTER_SEPARATOR = re.compile(r"^---[^\S\n]*[^\s#]", re.MULTILINE)


class Manifest(msgspec.Struct, frozen=True):
    source: str
    line: int
    """This is 0 for a manifest that did not come from text."""
    obj: Object

    def error(self, problem: str) -> BadInput:
        return DocumentError(self.source, self.line, problem) if self.line else BadInput(problem)


def parse_manifests(text: str, source: str) -> list[Manifest]:
    """Return one flat list, whether the text has several documents, a `kind: List` or a JSON array."""
    if found := _TEXT_AFTER_SEPARATOR.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise DocumentError(source, line, "only a comment may follow --- on its line")
    text = text.removesuffix("\n") + "\n"  # kubectl ends the last line, which shows in a block of text.
    return [
        manifest
        for document in parse_documents(text, source, dialect=KUBERNETES)
        for manifest in _flatten(document.value, source, document.line, document.item_lines)
    ]


def unpack_manifests(value: Any) -> list[Manifest]:
    """Return the manifests in a JSON value as one flat list."""
    return list(_flatten(value, "", 0))


def _flatten(value: Any, source: str, line: int, lines: tuple[int, ...] = ()) -> Iterator[Manifest]:
    items = value if isinstance(value, list) else _items(value)
    if items is None:
        yield _checked(Manifest(source, line, value))
        return
    for item, item_line in zip(items, chain(lines, repeat(line)), strict=False):
        yield from _flatten(item, source, item_line)


def _items(value: Any) -> list[Any] | None:
    """Return the items of a list object, or None. Those of a JobList or the like may omit their kind."""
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
