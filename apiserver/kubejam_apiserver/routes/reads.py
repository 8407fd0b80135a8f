"""get and list."""

from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import View, negotiate
from kubejam_apiserver.storage.paging import Page


async def get(call: Call) -> None:
    request, view = call.request, negotiate(call)
    version = query.resource_version(request) or 0
    record = await call.collection.get(request.namespace, request.name, version)
    request.reply(200, view.object(record) + b"\n")


async def list_objects(call: Call) -> None:
    view, selection = negotiate(call), query.selection(call)
    page = await call.collection.storage.page(selection, query.list_options(call.request))
    reply_page(call, view, page)


def reply_page(call: Call, view: View, page: Page) -> None:
    request = call.request
    if len(page.records) <= 1:
        request.reply(200, b"".join(view.page(page)))
    else:  # Encoded as the client reads it, a share in each turn of the loop.
        request.exchange.start(200, request.headers())
        request.exchange.write_lazily(view.page(page))
        request.exchange.end()
