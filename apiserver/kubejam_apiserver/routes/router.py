"""Finds the route for a request."""

from collections.abc import Mapping
from functools import cached_property

from kubejam_apiserver import status
from kubejam_apiserver.auth.authentication import Authenticator
from kubejam_apiserver.auth.authorizer import Authorizer
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes import discovery, health, patching, reads, subresources, writes
from kubejam_apiserver.routes.call import Call, Route
from kubejam_apiserver.routes.watch import OpenWatches
from kubejam_wire.pki import Authority

_DEPRECATED = {
    "componentstatuses": "v1 ComponentStatus is deprecated in v1.19+",
    "endpoints": "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
}


class Router:
    def __init__(
        self,
        registry: Registry,
        authenticator: Authenticator,
        authorizer: Authorizer,
        watches: OpenWatches,
        paths: Mapping[str, Handler],
        authority: Authority,
    ) -> None:
        self._authority = authority
        self._paths = paths
        self._authenticator = authenticator
        self._authorizer = authorizer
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
        catalog = self._registry.catalog
        if request.plural:
            if resource := catalog.find(request.api_version, request.plural):
                await self._serve_resource(request, resource)
        elif route := self._paths.get(request.path):
            await route(request)
        elif request.path[1:].partition("/")[0] in health.PROBES:
            await health.serve(request, self._registry)
        elif request.path.startswith("/openapi/"):
            from kubejam_apiserver.routes import openapi

            openapi.serve(request, catalog)
        else:
            discovery.serve(request, catalog)
        if not request.exchange.started and not request.exchange.ended:
            _reply_not_found(request, catalog)

    async def _serve_resource(self, request: Request, resource: Resource) -> None:
        if request.namespace and not resource.namespaced:
            raise status.no_such_route()
        across_namespaces = resource.namespaced and not request.namespace
        if across_namespaces and request.name:
            raise status.no_such_route()
        subresource = request.subresource.partition("/")[0]
        entry = resource.subresources.get(subresource) if subresource else resource.discovery
        if entry is None:
            raise status.no_such_route()
        if (
            (request.verb not in entry["verbs"] and (subresource, request.verb) != ("proxy", "options"))
            or (request.exchange.method == "HEAD" and subresource != "proxy")
            or (across_namespaces and request.verb not in ("list", "watch"))
            or (not subresource and not _names_its_object(request))
        ):
            raise status.method_not_allowed()
        route = self._route(request, resource, subresource)
        if warning := _deprecation(resource):
            request.warnings.append(warning)
        if "%" in request.name or request.name in (".", ".."):
            rule = "may not contain '%'" if "%" in request.name else f"may not be '{request.name}'"
            raise status.bad_request(f'Name parameter invalid: "{request.name}": {rule}')
        collection = await self._registry.collection(resource)
        await route(Call(request, collection, self._registry, self._authenticator, self._authorizer))

    def _route(self, request: Request, resource: Resource, subresource: str) -> Route:
        if not (subresource and request.long_running and request.verb != "watch"):
            return subresources.route(resource, subresource) or self._verbs[request.verb]
        if subresource not in ("proxy", request.subresource):
            raise status.no_such_route()
        return self._connect_routes[subresource]

    @cached_property
    def _connect_routes(self) -> Mapping[str, Route]:
        """These need WebSocket and a client certificate, so they are set up on first use."""
        from kubejam_apiserver.routes.connect.table import connect_routes

        return connect_routes(self._authority)


def _deprecation(resource: Resource) -> str | None:
    if resource.custom is None or not resource.custom.get("deprecated"):
        return _DEPRECATED.get(resource.name)
    return str(
        resource.custom.get("deprecationWarning", f"{resource.api_version} {resource.kind} is deprecated")
    )


def _reply_not_found(request: Request, catalog: Catalog) -> None:
    """The real server answers with a Status inside a built-in API group, and with text elsewhere."""
    match request.path.split("/")[1:]:
        case ["api", *_] | ["version", *_]:
            raise status.no_such_route()
        case ["apis", group, *_] if any(each.group == group and each.custom is None for each in catalog):
            raise status.no_such_route()
    request.reply_text("404 page not found\n", 404)


def _names_its_object(request: Request) -> bool:
    """A create goes to the collection, and an update or a patch to one object."""
    if request.verb in ("update", "patch"):
        return bool(request.name)
    return request.verb != "create" or not request.name
