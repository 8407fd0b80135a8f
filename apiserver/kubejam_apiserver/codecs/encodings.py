"""The encodings of a reply. The server holds objects as JSON, and each encoding converts from that."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec

from kubejam_apiserver.codecs import media
from kubejam_apiserver.codecs.json import encode, event_line
from kubejam_wire.kube.objects import Object


class Encoding:
    """Compact JSON, which the other encodings derive from."""

    media_type = media.JSON
    watch_media_type = media.JSON
    needs_length = False
    """True if a list cannot begin before the size of all its items is known."""

    def document(self, obj: bytes) -> bytes:
        return obj + b"\n"

    def event(self, event_type: str, obj: bytes) -> bytes:
        return event_line(event_type, obj)

    def item(self, obj: bytes, head: Object) -> bytes:
        """Encode one item of the list that has this head."""
        return obj

    def list(self, head: Object, field: str, items: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the pieces of a list: `head`, with the encoded items under `field`."""
        yield encode(head | {field: []}).removesuffix(b"]}")
        yield from _separated(items, b"", b",")
        yield b"]}\n"


class _PrettyJson(Encoding):
    def document(self, obj: bytes) -> bytes:
        return msgspec.json.format(obj, indent=2) + b"\n"

    def item(self, obj: bytes, head: Object) -> bytes:
        return msgspec.json.format(obj, indent=2).replace(b"\n", b"\n    ")

    def list(self, head: Object, field: str, items: Iterable[bytes]) -> Iterator[bytes]:
        yield self.document(encode(head | {field: []})).removesuffix(b"]\n}\n")
        yield from _separated(items, b"\n    ", b",\n    ")
        yield b"\n  ]\n}\n"


class _Yaml(Encoding):
    media_type = media.YAML

    def document(self, obj: bytes) -> bytes:
        return _dump_yaml(msgspec.json.decode(obj))

    def item(self, obj: bytes, head: Object) -> bytes:
        return _dump_yaml([msgspec.json.decode(obj)])

    def list(self, head: Object, field: str, items: Iterable[bytes]) -> Iterator[bytes]:
        rest = iter(items)
        if (first := next(rest, None)) is None:
            yield _dump_yaml(head | {field: []})
        else:
            yield _dump_yaml(head) + f"{field}:\n".encode() + first
            yield from rest


class _Protobuf(Encoding):
    media_type = media.PROTOBUF
    watch_media_type = f"{media.PROTOBUF};stream=watch"
    needs_length = True

    def __init__(self) -> None:
        from kubejam_wire.kube.protobuf import encoding

        self._codec = encoding

    def document(self, obj: bytes) -> bytes:
        return self._codec.encode(msgspec.json.decode(obj))

    def event(self, event_type: str, obj: bytes) -> bytes:
        try:
            body = self.document(obj)
        except (ValueError, TypeError, LookupError, AttributeError):  # A fault can inject any object.
            body = obj
        return self._codec.encode_event(event_type, body)

    def item(self, obj: bytes, head: Object) -> bytes:
        kind = head["kind"].removesuffix("List")
        return self._codec.delimited(
            2, self._codec.encode_message(msgspec.json.decode(obj), head["apiVersion"], kind)
        )

    def list(self, head: Object, field: str, items: Iterable[bytes]) -> Iterator[bytes]:
        parts = [self._codec.encode_message(head, head["apiVersion"], head["kind"]), *items]
        yield self._codec.envelope_head(head["apiVersion"], head["kind"], sum(map(len, parts)))
        yield from parts


JSON = Encoding()


@cache
def for_media_type(media_type: str, *, pretty: bool) -> Encoding:
    if media_type == media.JSON:
        return _PrettyJson() if pretty else JSON
    return _Yaml() if media_type == media.YAML else _Protobuf()


def _separated(items: Iterable[bytes], before_first: bytes, between: bytes) -> Iterator[bytes]:
    separator = before_first
    for item in items:
        yield separator
        yield item
        separator = between


def _dump_yaml(value: Any) -> bytes:
    from kubejam_apiserver.codecs.yaml import dump

    return dump(value)
