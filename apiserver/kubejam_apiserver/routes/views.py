"""How stored objects are shown to a client, one at a time, in lists and in watch events."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.storage.paging import Page
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

encode = msgspec.json.Encoder().encode

_CHUNK_ITEMS = 64
_JSON_RANGES = ("application/json", "application/*", "*/*", "")


class View:
    """The objects themselves."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self._last: tuple[str, Record | None, bytes] = ("", None, b"")

    def object(self, record: Record) -> bytes:
        if self.resource.conversion is None:
            return record.json()
        return encode(self.resource.from_stored(record.decode()))

    def event(self, event_type: str, record: Record) -> bytes:
        """Watchers get a change one after another, so remembering one line encodes it once."""
        last_type, last_record, line = self._last
        if record is not last_record or event_type != last_type:
            line = event_line(event_type, self.object(record))
            self._last = event_type, record, line
        return line

    def bookmark(self, metadata: Object) -> bytes:
        """The kind's empty skeleton, which clients with typed models expect."""
        resource = self.resource
        head = {"kind": resource.kind, "apiVersion": resource.api_version}
        return event_line("BOOKMARK", encode(head | resource.shape.zero() | {"metadata": metadata}))

    def page(self, page: Page) -> Iterator[bytes]:
        head = {"kind": f"{self.resource.kind}List", "apiVersion": self.resource.api_version}
        item = Record.json_without_kind if self.resource.conversion is None else self.object
        return list_chunks(head, page, "items", item)


def event_line(event_type: str, obj: bytes) -> bytes:
    return b'{"type":"%s","object":%s}\n' % (event_type.encode(), obj)


def list_chunks(
    head: Object, page: Page, field: str, item: Callable[[Record], bytes]
) -> Iterator[bytes]:
    meta: Object = {"resourceVersion": str(page.revision)}
    if page.continuation is not None:
        meta["continue"] = page.continuation.encode()
    if page.remaining is not None:
        meta["remainingItemCount"] = page.remaining
    lead = encode(head | {"metadata": meta, field: []})[: -len(b"]}")]
    records = page.records
    for start in range(0, max(1, len(records)), _CHUNK_ITEMS):
        tail = b"]}\n" if start + _CHUNK_ITEMS >= len(records) else b""
        yield lead + b",".join(map(item, records[start : start + _CHUNK_ITEMS])) + tail
        lead = b","


def negotiate(call: Call) -> View:
    """The first form in the Accept header that the server has. Replies are always JSON."""
    for option in call.request.header("accept").split(","):
        media_type, *parameters = (part.strip() for part in option.split(";"))
        if media_type in _JSON_RANGES and not any(p.startswith("as=") for p in parameters):
            return _view(call.resource)
    message = "only the following media types are accepted: application/json"
    raise status.StatusError(406, "NotAcceptable", message)


@lru_cache(maxsize=256)
def _view(resource: Resource) -> View:
    return View(resource)
