"""The verb patch, in its three formats and as server-side apply."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.codecs.json import parse_json
from kubejam_apiserver.codecs.media import APPLY, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.ownership import managers
from kubejam_apiserver.ownership.structure import Unmergeable
from kubejam_apiserver.patches.json import json_patch, merge_patch
from kubejam_apiserver.patches.strategic import strategic_merge_patch
from kubejam_apiserver.registry.collection import Written
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import Reading, Shape, ShapeError, check_size
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import negotiate, reply_written
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object


def patch_types(resource: Resource) -> tuple[str, ...]:
    """A custom resource takes no strategic merge patch, because its schema has no merge keys."""
    return (JSON_PATCH, MERGE_PATCH, APPLY, *(() if resource.custom else (STRATEGIC_PATCH,)))


async def patch(call: Call) -> None:
    request = call.request
    collection = call.collection
    resource = call.resource
    view = negotiate(call)
    write = patch_options(call)
    if request.content_type == APPLY:
        if write.subresource:  # A missing object is reported before a mistake in the body.
            await collection.get(request.namespace, request.name)
        config = await read_config(request, resource.shape, resource.api_version, resource.kind)
        reply_written(request, view, await apply(call, config, write))
        return
    patcher = await read_patch(request, resource.shape)

    def patched(current: Record) -> Object:
        value = patcher(collection.load(current))
        bodies.check_type(value, resource.api_version, resource.kind)
        obj = bodies.decode(request, resource.kind, lambda r: collection.decode(value, r))
        obj["metadata"].setdefault("resourceVersion", str(current.revision))
        return obj

    reply_written(request, view, await collection.update(request.namespace, request.name, patched, write))


def patch_options(call: Call) -> Write:
    request = call.request
    if request.content_type not in patch_types(call.resource):
        raise status.unsupported_media_type(patch_types(call.resource))
    status.refuse_options("PatchOptions", _patch_causes(request))
    return query.write_options(request)


def _patch_causes(request: Request) -> Causes:
    if request.content_type != APPLY and "force" in request.query:
        yield causes.forbidden("force", "may not be specified for non-apply patch")
    if request.content_type == APPLY and not request.query.get("fieldManager"):
        yield causes.required("fieldManager", "is required for apply patch")


async def read_patch(request: Request, shape: Shape) -> Callable[[Object], Object]:
    """Return the request's patch as a function that may change its argument."""
    return patch_function(request.content_type, parse_json(await request.body()), shape)


def patch_function(patch_type: str, value: Any, shape: Shape) -> Callable[[Object], Object]:
    if patch_type == JSON_PATCH:
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise status.bad_request("error decoding patch: it must be an array of operations")
        return lambda obj: _as_object(json_patch(obj, deepcopy(value)))
    if not isinstance(value, dict):
        raise status.bad_request("error decoding patch: it must be an object")
    if patch_type == MERGE_PATCH:
        return lambda obj: merge_patch(obj, value)
    return lambda obj: strategic_merge_patch(obj, value, shape)


def _as_object(value: Any) -> Object:
    try:
        if not isinstance(value, dict):
            raise ShapeError(None, "it does not leave an object")
        check_size(value)
    except ShapeError as error:
        raise status.StatusError(422, "Invalid", f"the JSON patch is invalid: {error}", {}) from None
    return value


async def read_config(request: Request, shape: Shape, api_version: str, kind: str) -> Object:
    """Return the body of an apply, with only the fields that it gives and no defaults."""
    value = bodies.read_yaml(request, await request.body())
    if not isinstance(value, dict) or (value.get("apiVersion"), value.get("kind")) != (api_version, kind):
        raise status.bad_request(f"an applied object must state apiVersion {api_version} and kind {kind}")
    reading = Reading(partial=True)
    try:
        config: Object = shape.read(value, None, reading)
        if reading.unknown:
            raise ShapeError(None, f".{reading.unknown[0]}: field not declared in schema")
    except ShapeError as error:
        raise status.bad_request(f"failed to create typed patch object: {error}") from None
    meta = config["metadata"] = config.get("metadata") or {}
    if meta.pop("managedFields", None) is not None:
        raise status.bad_request("metadata.managedFields must be nil")
    return config


async def apply(call: Call, config: Object, write: Write) -> Written:
    request = call.request
    collection = call.collection
    resource = call.resource
    manager = request.query["fieldManager"]
    force = request.flag("force")

    def applied(current: Record | None = None) -> Object:
        live = None if current is None else collection.load(current)
        if live is None and config["metadata"].get("uid"):
            raise status.conflict(resource, request.name, "uid mismatch: no existing object was found")
        try:
            obj = managers.apply(resource, live, config, manager, write.subresource, force=force)
            return collection.decode(obj)
        except (Unmergeable, ShapeError) as error:
            raise status.bad_request(f"failed to create typed patch object: {error}") from None

    def created() -> Object:
        call.authorizer.require_create(request)
        return applied()

    create = None if write.subresource else created
    untracked = replace(write, manager=None)
    return await collection.update(request.namespace, request.name, applied, untracked, otherwise=create)
