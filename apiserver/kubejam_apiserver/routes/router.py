"""Finds the route for a request."""

from collections.abc import Mapping

from kubejam_apiserver import status
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.routes import discovery, health, openapi, patching, reads, subresources, writes
from kubejam_apiserver.routes.call import Call, Route
from kubejam_apiserver.routes.watch import OpenWatches


class Router:
    def __init__(
        self,
        registry: Registry,
        authenticator: Authenticator,
        watches: OpenWatches,
        paths: Mapping[str, Handler],
    ) -> None:
        self._paths = paths
        self._authenticator = authenticator
        self._registry = registry
        self._verbs: dict[str, Route] = {
            "get": reads.get,
            "list": reads.list_objects,
            "watch": watches.open,
            "create": writes.create,
            "update": writes.update,
            "patch": patching.patch,
            "delete": writes.delete,
            "deletecollection": writes.delete_collection,
        }

    async def __call__(self, request: Request) -> None:
        if request.plural:
            await self._serve_resource(request)
        elif route := self._paths.get(request.path):
            await route(request)
        elif request.verb != "get":
            raise status.method_not_allowed()
        elif document := discovery.document(request, self._registry.catalog):
            request.reply_json(document)
        elif request.path.startswith("/openapi/"):
            openapi.serve(request, self._registry.catalog)
        else:
            await health.serve(request, self._registry)
        if not request.exchange.started:
            request.reply_text("404 page not found\n", 404)

    async def _serve_resource(self, request: Request) -> None:
        resource = self._registry.catalog.find(request.api_version, request.plural)
        if resource is None or (request.namespace and not resource.namespaced):
            raise status.no_such_route()
        across_namespaces = resource.namespaced and not request.namespace
        if across_namespaces and request.name:
            raise status.no_such_route()
        subresource = request.subresource.partition("/")[0]
        entry = resource.subresources.get(subresource) if subresource else resource.discovery
        if entry is None:
            raise status.no_such_route()
        if (
            request.verb not in entry["verbs"]
            or (across_namespaces and request.verb not in ("list", "watch"))
            or (not subresource and not _names_its_object(request))
        ):
            raise status.method_not_allowed()
        route = subresources.route(resource, subresource) or self._verbs[request.verb]
        if resource.custom is not None and resource.custom.get("deprecated"):
            usual = f"{resource.api_version} {resource.kind} is deprecated"
            request.warnings.append(resource.custom.get("deprecationWarning", usual))
        collection = await self._registry.collection(resource)
        await route(Call(request, collection, self._registry, self._authenticator))


def _names_its_object(request: Request) -> bool:
    """A create goes to the collection, and an update or a patch to one object."""
    if request.verb in ("update", "patch"):
        return bool(request.name)
    return request.verb != "create" or not request.name
