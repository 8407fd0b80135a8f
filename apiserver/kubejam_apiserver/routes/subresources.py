"""Subresources, and the resources that are asked something but store nothing."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.binding import bind
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call, Route


def route(resource: Resource, subresource: str, verb: str) -> Route | None:
    """None where the generic verb serves."""
    if subresource == "binding" or resource.name == "bindings":
        return _binding
    if subresource == "status" or (not subresource and "watch" in resource.discovery["verbs"]):
        return None
    raise status.not_emulated("/".join(filter(None, (resource.plural, subresource))))


async def _binding(call: Call) -> None:
    request, write = call.request, query.write_options(call.request)
    binding = await bodies.read_struct(request, builtin.struct("io.k8s.api.core.v1.Binding"))
    name = binding["metadata"].get("name")
    if not name or name != (request.name or name):
        raise status.bad_request("name in URL does not match name in Binding object")
    if not binding["target"].get("name"):
        raise status.bad_request("target.name: Required value")
    await bind(await call.registry.named("pods"), request.namespace, binding, dry_run=write.dry_run)
    request.reply_json(status.success(code=201), 201)
