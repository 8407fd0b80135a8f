"""How stored objects are shown to a client: whole, as their metadata, or as rows of a table."""

import asyncio
from collections.abc import Callable, Iterable
from functools import lru_cache

from kubejam_apiserver import status
from kubejam_apiserver.codecs import accept, encodings
from kubejam_apiserver.codecs.accept import Form, Offer
from kubejam_apiserver.codecs.encodings import Encoding
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.codecs.media import JSON, PROTOBUF, YAML
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.collection import Written
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.storage.paging import Page
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.turns import in_turns
from kubejam_wire.kube.objects import Object

_ITEMS_PER_TURN = 16
_FORMS = frozenset(
    Form(kind, "meta.k8s.io", version)
    for kind in ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
    for version in ("v1", "v1beta1")
)
_OFFERS = {
    False: Offer((JSON, YAML, PROTOBUF), _FORMS),
    True: Offer((JSON, PROTOBUF), _FORMS, stream=True),
}
"""What is offered to a request, by whether it is a watch."""


class View:
    """Shows the objects themselves. Its methods return JSON, unless they say otherwise."""

    items_field = "items"

    def __init__(self, resource: Resource, encoding: Encoding) -> None:
        self.resource = resource
        self.encoding = encoding
        self._last: tuple[str, Record | None, bytes] = ("", None, b"")
        self._last_bookmark: tuple[Object | None, bytes] = (None, b"")

    def object(self, record: Record) -> bytes:
        return record.json() if self.resource.conversion is None else encode(self._load(record))

    def item(self, record: Record) -> bytes:
        """Return the object as a list holds it. In a list of a built-in kind, it has no kind of its own."""
        if self.resource.custom is not None:
            return self.object(record)
        if self.resource.conversion is None:
            return record.json_without_kind()
        return encode({k: v for k, v in self._load(record).items() if k not in ("kind", "apiVersion")})

    def list_head(self, page: Page) -> Object:
        """Return a list without its items."""
        custom = self.resource.custom
        kind = f"{self.resource.kind}List" if custom is None else custom["listKind"]
        metadata = _list_metadata(page, always_continue=custom is not None)
        return {"kind": kind, "apiVersion": self.resource.api_version, "metadata": metadata}

    def event(self, event_type: str, record: Record) -> bytes:
        """Return an event in the view's encoding.

        The watchers get a change one after another, so remembering the last event encodes it once.
        """
        last_type, last_record, data = self._last
        if record is not last_record or event_type != last_type:
            data = self.encoding.event(event_type, self.object(record))
            self._last = event_type, record, data
        return data

    def bookmark(self, metadata: Object) -> bytes:
        """Return a bookmark in the view's encoding."""
        if metadata != self._last_bookmark[0]:
            data = self.encoding.event("BOOKMARK", encode(self._empty_object() | {"metadata": metadata}))
            self._last_bookmark = metadata, data
        return self._last_bookmark[1]

    def _empty_object(self) -> Object:
        """Clients with typed models expect the kind's empty object in a bookmark."""
        head = {"kind": self.resource.kind, "apiVersion": self.resource.api_version}
        return {**head, **self.resource.shape.zero()}

    def _load(self, record: Record) -> Object:
        return self.resource.from_stored(record.decode())


class _MetadataView(View):
    def __init__(self, resource: Resource, encoding: Encoding, version: str) -> None:
        super().__init__(resource, encoding)
        self._head = {"kind": "PartialObjectMetadata", "apiVersion": f"meta.k8s.io/{version}"}

    def object(self, record: Record) -> bytes:
        return encode(self._head | {"metadata": self._load(record)["metadata"]})

    item = object

    def list_head(self, page: Page) -> Object:
        return {**self._head, "kind": "PartialObjectMetadataList", "metadata": _list_metadata(page)}

    def _empty_object(self) -> Object:
        return self._head


class _TableView(View):
    items_field = "rows"

    def __init__(self, resource: Resource, encoding: Encoding, version: str, included: str) -> None:
        from kubejam_apiserver.resources.columns.table import columns_of

        super().__init__(resource, encoding)
        self._columns = columns_of(resource)
        views = {"Metadata": _MetadataView(resource, encoding, version), "Object": View(resource, encoding)}
        self._included = views.get(included)
        definitions = [{k: v for k, v in c._asdict().items() if k != "cell"} for c in self._columns]
        self._head: Object = {"kind": "Table", "apiVersion": f"meta.k8s.io/{version}"}
        self._head["columnDefinitions"] = definitions

    def object(self, record: Record) -> bytes:
        return _as_json(self, Page([record], record.revision)).rstrip()

    def item(self, record: Record) -> bytes:
        obj = self._load(record) if self.resource.custom else record.decode()
        cells = encode([column.cell(obj) for column in self._columns])
        included = self._included.object(record) if self._included else b"null"
        return b'{"cells":%s,"object":%s}' % (cells, included)

    def list_head(self, page: Page) -> Object:
        return self._head | {"metadata": _list_metadata(page)}

    def _empty_object(self) -> Object:
        return self._head | {"rows": []}


def negotiate(call: Call) -> View:
    """Return the view that the Accept header asks for, or raise 406."""
    request = call.request
    offer = _OFFERS[request.verb == "watch"]
    encoding, form = accept.choose(request.header("accept"), offer, pretty=request.wants_pretty)
    if encoding.media_type == PROTOBUF and call.resource.custom is not None and not form.kind:
        offer = offer._replace(media_types=offer.media_types[:-1])  # Only its metadata has a message.
        encoding, form = accept.choose(request.header("accept"), offer, pretty=request.wants_pretty)
    if not form.kind:
        return _shared(View, call.resource, encoding)
    if form.kind == "Table":
        included = request.query.get("includeObject") or "Metadata"
        if included not in ("None", "Metadata", "Object"):
            raise status.bad_request(f'includeObject must be None, Metadata or Object, not "{included}"')
        return _shared(_TableView, call.resource, encoding, form.version, included)
    is_list = request.verb in ("list", "deletecollection")
    if form.kind.endswith("List") != is_list:
        what = "a list" if is_list else "not a list"
        raise accept.not_acceptable(f"you requested {form.kind}, but the requested object is {what}")
    return _shared(_MetadataView, call.resource, encoding, form.version)


def reply_record(request: Request, view: View, record: Record, code: int = 200) -> None:
    request.reply_encoded(code, view.object(record), view.encoding)


def reply_written(request: Request, view: View, written: Written) -> None:
    reply_record(request, view, written.record, 201 if written.created else 200)


async def reply_page(request: Request, view: View, page: Page) -> None:
    encoding = view.encoding
    head = view.list_head(page)
    items: Iterable[bytes] = map(view.item, page.records)
    if encoding.needs_length:
        items = await _encoded_ahead(view, head, page.records)
    elif encoding is not encodings.JSON:
        items = (encoding.item(item, head) for item in items)
    if request.trail is not None:
        request.trail.replied(200, _as_json(view, page) if request.trail.wants_response_body else b"")
    request.reply_in_pieces(200, encoding.list(head, view.items_field, items), encoding.media_type)


async def _encoded_ahead(view: View, head: Object, records: list[Record]) -> list[bytes]:
    """Encode every item, a few in each turn of the event loop.

    Each record keeps its bytes, so that all the clients that are reading a list share one copy.
    """
    items = []
    encoded = 0
    async for some in in_turns(records):
        for record in some:
            if (kept := record.list_item) is None or kept[0] is not view:
                kept = record.list_item = view, view.encoding.item(view.item(record), head)
                encoded += 1
                if encoded % _ITEMS_PER_TURN == 0:
                    await asyncio.sleep(0)
            items.append(kept[1])
    return items


def _as_json(view: View, page: Page) -> bytes:
    return b"".join(encodings.JSON.list(view.list_head(page), view.items_field, map(view.item, page.records)))


def _list_metadata(page: Page, *, always_continue: bool = False) -> Object:
    metadata: Object = {"resourceVersion": str(page.revision)}
    if page.continuation is not None or always_continue:
        metadata["continue"] = page.continuation.encode() if page.continuation else ""
    if page.remaining is not None:
        metadata["remainingItemCount"] = page.remaining
    return metadata


@lru_cache(maxsize=256)
def _shared(view: Callable[..., View], resource: Resource, encoding: Encoding, *options: str) -> View:
    return view(resource, encoding, *options)
