"""The verbs get and list."""

from kubejam_apiserver import status
from kubejam_apiserver.codecs.media import PROTOBUF
from kubejam_apiserver.front.request import ListWork
from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import negotiate, reply_page, reply_record
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import parse_selection


async def get(call: Call) -> None:
    request = call.request
    view = negotiate(call)
    if request.flag("export"):
        raise status.bad_request("the export parameter, deprecated since v1.14, is no longer supported")
    version = query.resource_version(request)
    if version is not None and call.registry.caches.lags:
        record = await _from_watch_cache(call, version)
    else:
        record = await call.collection.get(request.namespace, request.name, version or 0)
    reply_record(request, view, record)


async def list_objects(call: Call) -> None:
    view = negotiate(call)
    selection = query.selection(call)
    page = await call.collection.storage.page(selection, query.list_options(call.request))
    if on_list := call.request.on_list:
        size = sum(len(record.value) for record in page.records)
        await on_list(
            ListWork(page.scanned, page.bytes_from_etcd, size, view.encoding.media_type == PROTOBUF)
        )
    await reply_page(call.request, view, page)


async def _from_watch_cache(call: Call, version: int) -> Record:
    """The real server reads its watch cache for a GET with a resourceVersion. That shows only if it lags."""
    request = call.request
    selection = parse_selection(call.resource.rules, request.namespace, "", "", request.name)
    if not (records := (await call.collection.storage.page(selection, ListOptions(version))).records):
        raise status.not_found(call.resource, request.name)
    return records[0]
