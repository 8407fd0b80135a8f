"""How stored objects are shown to a client: whole, as their metadata, or as rows of a table."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from kubejam_apiserver import status
from kubejam_apiserver.codecs.json import encode, event_line
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.collection import Written
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.storage.paging import Page
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

_CHUNK_ITEMS = 64
# A client that asks for YAML can read JSON, and Go's clients go by the reply's Content-Type.
_ANSWERED_IN_JSON = (
    "application/json",
    "application/vnd.kubernetes.protobuf",
    "application/yaml",
    "application/*",
    "*/*",
    "",
)


class View:
    """The objects themselves."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self._last: tuple[str, Record | None, bytes] = ("", None, b"")

    def object(self, record: Record) -> bytes:
        return record.json() if self.resource.conversion is None else encode(self._load(record))

    def event(self, event_type: str, record: Record) -> bytes:
        """Watchers get a change one after another, so remembering one line encodes it once."""
        last_type, last_record, line = self._last
        if record is not last_record or event_type != last_type:
            line = event_line(event_type, self.object(record))
            self._last = event_type, record, line
        return line

    def bookmark(self, metadata: Object) -> bytes:
        return event_line("BOOKMARK", encode(self._skeleton() | {"metadata": metadata}))

    def page(self, page: Page) -> Iterator[bytes]:
        resource = self.resource
        if resource.custom is not None:
            head = {"kind": resource.custom["listKind"], "apiVersion": resource.api_version}
            return _list_chunks(head, page, "items", self.object, always_continue=True)
        head = {"kind": f"{resource.kind}List", "apiVersion": resource.api_version}
        item = Record.json_without_kind if resource.conversion is None else self._without_kind
        return _list_chunks(head, page, "items", item)

    def _skeleton(self) -> Object:
        """The kind's empty object, which clients with typed models expect in a bookmark."""
        head = {"kind": self.resource.kind, "apiVersion": self.resource.api_version}
        return {**head, **self.resource.shape.zero()}

    def _load(self, record: Record) -> Object:
        return self.resource.from_stored(record.decode())

    def _without_kind(self, record: Record) -> bytes:
        return encode({k: v for k, v in self._load(record).items() if k not in ("kind", "apiVersion")})


class _MetadataView(View):
    def __init__(self, resource: Resource, version: str) -> None:
        super().__init__(resource)
        self._head = {"kind": "PartialObjectMetadata", "apiVersion": f"meta.k8s.io/{version}"}

    def object(self, record: Record) -> bytes:
        return encode(self._head | {"metadata": self._load(record)["metadata"]})

    def page(self, page: Page) -> Iterator[bytes]:
        return _list_chunks(self._head | {"kind": "PartialObjectMetadataList"}, page, "items", self.object)

    def _skeleton(self) -> Object:
        return self._head


class _TableView(View):
    def __init__(self, resource: Resource, version: str, included: str) -> None:
        from kubejam_apiserver.resources.columns.table import columns_of

        super().__init__(resource)
        self._columns = columns_of(resource)
        self._included = {"Metadata": _MetadataView(resource, version), "Object": View(resource)}.get(
            included
        )
        definitions = [{k: v for k, v in c._asdict().items() if k != "cell"} for c in self._columns]
        self._head: Object = {"kind": "Table", "apiVersion": f"meta.k8s.io/{version}"}
        self._head["columnDefinitions"] = definitions

    def object(self, record: Record) -> bytes:
        return b"".join(self.page(Page([record], record.revision))).rstrip()

    def page(self, page: Page) -> Iterator[bytes]:
        return _list_chunks(self._head, page, "rows", self._row)

    def _skeleton(self) -> Object:
        return self._head | {"rows": []}

    def _row(self, record: Record) -> bytes:
        obj = self._load(record) if self.resource.custom else record.decode()
        cells = encode([column.cell(obj) for column in self._columns])
        included = self._included.object(record) if self._included else b"null"
        return b'{"cells":%s,"object":%s}' % (cells, included)


def _list_chunks(
    head: Object, page: Page, field: str, item: Callable[[Record], bytes], *, always_continue: bool = False
) -> Iterator[bytes]:
    meta: Object = {"resourceVersion": str(page.revision)}
    if page.continuation is not None or always_continue:
        meta["continue"] = page.continuation.encode() if page.continuation else ""
    if page.remaining is not None:
        meta["remainingItemCount"] = page.remaining
    lead = encode(head | {"metadata": meta, field: []})[: -len(b"]}")]
    records = page.records
    for start in range(0, max(1, len(records)), _CHUNK_ITEMS):
        tail = b"]}\n" if start + _CHUNK_ITEMS >= len(records) else b""
        yield lead + b",".join(map(item, records[start : start + _CHUNK_ITEMS])) + tail
        lead = b","


def reply_page(request: Request, view: View, page: Page) -> None:
    if len(page.records) <= 1:
        request.reply(200, b"".join(view.page(page)))
    else:
        request.reply_lazily(view.page(page))


def reply_written(request: Request, view: View, written: Written) -> None:
    request.reply(201 if written.created else 200, view.object(written.record) + b"\n")


def negotiate(call: Call) -> View:
    """The first form in the Accept header that the server has. Replies are always JSON."""
    request = call.request
    form, version = _accepted_form(request.header("accept"))
    if form == "Table":
        included = request.query.get("includeObject") or "Metadata"
        if included not in ("None", "Metadata", "Object"):
            raise status.bad_request(f'includeObject must be None, Metadata or Object, not "{included}"')
        return _shared(_TableView, call.resource, version, included)
    if not form:
        return _shared(View, call.resource)
    if form.endswith("List") != (request.verb in ("list", "deletecollection")):
        raise _not_acceptable(f"you requested {form}, which is not what a {request.verb} returns")
    return _shared(_MetadataView, call.resource, version)


@lru_cache(maxsize=64)
def _accepted_form(accept: str) -> tuple[str, str]:
    for option in accept.split(","):
        media_type, *rest = (part.strip() for part in option.split(";"))
        parameters = dict(parameter.partition("=")[::2] for parameter in rest)
        form, version = parameters.get("as", ""), parameters.get("v", "")
        known = form in ("Table", "PartialObjectMetadata", "PartialObjectMetadataList")
        known &= parameters.get("g") == "meta.k8s.io" and version in ("v1", "v1beta1")
        if media_type.lower() in _ANSWERED_IN_JSON and (known or not form):
            return form, version
    raise _not_acceptable("only the following media types are accepted: application/json")


def _not_acceptable(message: str) -> status.StatusError:
    return status.StatusError(406, "NotAcceptable", message)


@lru_cache(maxsize=256)
def _shared(view: Callable[..., View], resource: Resource, *options: str) -> View:
    return view(resource, *options)
