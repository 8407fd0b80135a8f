"""Serves a pod's `binding` and `eviction` subresources."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.binding import bind
from kubejam_apiserver.registry.eviction import evict
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.writes import deletion_from
from kubejam_wire.kube.objects import Object


async def binding(call: Call) -> None:
    request = call.request
    write = query.write_options(request)
    asked = await _read_and_admit(call, write, "v1", "io.k8s.api.core.v1.Binding")
    if not asked["target"].get("name"):
        raise status.bad_request("target.name: Required value")
    await bind(await call.registry.named("pods"), request.namespace, asked, dry_run=write.dry_run)
    request.reply_object(status.success(code=201), 201)


async def eviction(call: Call) -> None:
    request = call.request
    write = query.write_options(request)
    asked = await _read_and_admit(call, write, "policy/v1", "io.k8s.api.policy.v1.Eviction")
    options = asked.get("deleteOptions", {})
    deletion = deletion_from(options | ({"dryRun": ["All"]} if write.dry_run else {}), request)
    await evict(call.registry, request.namespace, request.name, deletion)
    request.reply_object(status.success(code=201), 201)


async def _read_and_admit(call: Call, write: Write, api_version: str, type_name: str) -> Object:
    shape = builtin.struct(type_name)
    asked = await bodies.read_struct(call.request, shape)
    name = asked["metadata"].get("name")
    if not name or name != (call.request.name or name):
        raise status.bad_request(f"name in URL does not match name in {shape.name} object")
    identity = {"kind": shape.name, "apiVersion": api_version}
    return await call.collection.admit(call.request.namespace, asked | identity, write)
