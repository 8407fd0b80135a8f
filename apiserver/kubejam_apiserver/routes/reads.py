"""The verbs get and list."""

from kubejam_apiserver import status
from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import negotiate, reply_page, reply_record


async def get(call: Call) -> None:
    request = call.request
    view = negotiate(call)
    if request.flag("export"):
        raise status.bad_request("the export parameter, deprecated since v1.14, is no longer supported")
    version = query.resource_version(request) or 0
    record = await call.collection.get(request.namespace, request.name, version)
    reply_record(request, view, record)


async def list_objects(call: Call) -> None:
    view = negotiate(call)
    selection = query.selection(call)
    page = await call.collection.storage.page(selection, query.list_options(call.request))
    await reply_page(call.request, view, page)
