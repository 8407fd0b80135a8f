"""The table of protobuf messages, which scripts/generate_types.py writes from a real kube-apiserver."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

MAGIC = b"k8s\0"
ARRAY = "[]"
MAP = "{}"
SCHEMA = "apiextensions.v1.JSONSchemaProps"


class ProtobufError(ValueError):
    pass


class Field(NamedTuple):
    numbers: tuple[int, ...]
    """The field's number, after the numbers of the inlined structs that hold it."""
    type: str
    """A scalar such as `string`, or a message's name, after any number of `ARRAY` and `MAP` prefixes."""
    keeps_zero: bool
    """Whether the JSON form has the field even when its value is zero or empty."""


class _Table(msgspec.Struct):
    kinds: dict[str, str]
    messages: dict[str, msgspec.Raw]


@cache
def _table() -> _Table:
    return msgspec.json.decode(Path(__file__).with_name("messages.json").read_bytes(), type=_Table)


def message_for(api_version: str, kind: str) -> str | None:
    """Return the name of a kind's message, or None if it has none, as a custom resource does."""
    kinds = _table().kinds
    return kinds.get(f"{api_version} {kind}") or kinds.get(kind)


@cache
def fields_of(message: str) -> dict[str, Field]:
    """Return a message's fields by their JSON names."""
    return msgspec.json.decode(_table().messages[message], type=dict[str, Field])
