"""get and list."""

from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import negotiate, reply_page


async def get(call: Call) -> None:
    request, view = call.request, negotiate(call)
    version = query.resource_version(request) or 0
    record = await call.collection.get(request.namespace, request.name, version)
    request.reply(200, view.object(record) + b"\n")


async def list_objects(call: Call) -> None:
    view, selection = negotiate(call), query.selection(call)
    page = await call.collection.storage.page(selection, query.list_options(call.request))
    reply_page(call.request, view, page)
