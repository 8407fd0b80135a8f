"""create, update, patch, delete and deletecollection."""

import asyncio
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import msgspec

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.filters.request import Request
from kubejam_apiserver.patches.json import json_patch, merge_patch
from kubejam_apiserver.patches.strategic import strategic_merge_patch
from kubejam_apiserver.registry.collection import Written
from kubejam_apiserver.registry.deletion import PROPAGATION_POLICIES
from kubejam_apiserver.registry.options import Deletion
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.shapes import Shape
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.reads import reply_page
from kubejam_apiserver.routes.views import View, encode, negotiate
from kubejam_apiserver.storage.paging import Page
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


async def create(call: Call) -> None:
    request, view, write = call.request, negotiate(call), query.write_options(call.request)
    record = await call.collection.create(request.namespace, await bodies.read_object(call), write)
    _reply(call, view, Written(record, created=True))


async def update(call: Call) -> None:
    request, view, write = call.request, negotiate(call), query.write_options(call.request)
    obj = await bodies.read_object(call)
    body = encode(obj)  # Each attempt changes its own copy.

    def replacement(current: Record) -> Object:
        uid, actual = obj["metadata"].get("uid"), current.decode()["metadata"]["uid"]
        if uid and uid != actual:
            why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {actual}"
            raise status.conflict(call.resource, request.name, why)
        return fresh()

    def fresh() -> Object:
        return msgspec.json.decode(body, type=Object)

    may_create = call.resource.rules.created_by_update and not request.subresource
    written = await call.collection.update(
        request.namespace, request.name, replacement, write, otherwise=fresh if may_create else None
    )
    _reply(call, view, written)


async def patch(call: Call) -> None:
    request, view, write = call.request, negotiate(call), query.write_options(call.request)
    collection, resource = call.collection, call.resource
    patcher = await read_patch(request, resource.shape)

    def patched(current: Record) -> Object:
        value = patcher(collection.load(current))
        bodies.check_type(value, resource.api_version, resource.kind)
        obj = bodies.decode(request, resource.kind, lambda r: collection.decode(value, r))
        obj["metadata"].setdefault("resourceVersion", str(current.revision))
        return obj

    _reply(call, view, await collection.update(request.namespace, request.name, patched, write))


async def read_patch(request: Request, shape: Shape) -> Callable[[Object], Object]:
    """The request's patch, as a function that may change its argument."""
    kind, accepted = request.content_type, (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH)
    if kind not in accepted:
        raise status.unsupported_media_type(accepted)
    value = bodies.parse_json(await request.body())
    if kind == JSON_PATCH:
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise status.bad_request("error decoding patch: it must be an array of operations")
        return lambda obj: _as_object(json_patch(obj, deepcopy(value)))
    if not isinstance(value, dict):
        raise status.bad_request("error decoding patch: it must be an object")
    if kind == MERGE_PATCH:
        return lambda obj: _as_object(merge_patch(obj, value))
    return lambda obj: strategic_merge_patch(obj, value, shape)


def _as_object(value: Any) -> Object:
    if not isinstance(value, dict):
        raise status.StatusError(422, "Invalid", "the patch does not leave an object", {})
    return value


async def delete(call: Call) -> None:
    request, resource, view = call.request, call.resource, negotiate(call)
    deletion = await read_deletion(request)
    record, gone = await call.collection.delete(request.namespace, request.name, deletion)
    if gone and not resource.rules.returns_deleted:
        details = status.details(resource.group, resource.plural, record.name)
        request.reply_json(
            status.success(details=details | {"uid": record.decode()["metadata"]["uid"]})
        )
    else:
        _reply(call, view, Written(record))


async def delete_collection(call: Call) -> None:
    request, collection, view = call.request, call.collection, negotiate(call)
    deletion = await read_deletion(request)
    page: Page = await collection.storage.page(query.selection(call), query.list_options(request))
    for record in page.records:
        try:
            await collection.delete(record.namespace, record.name, deletion)
        except status.StatusError as error:
            if error.code != 404:
                raise
        await asyncio.sleep(0)
    reply_page(call, view, page)


async def read_deletion(request: Request) -> Deletion:
    """DeleteOptions come in the body, or else in the query."""
    if await request.body():
        options = await bodies.read_struct(request, builtin.struct(builtin.META + "DeleteOptions"))
        return deletion_from(options)
    asked = request.query
    options = {
        "gracePeriodSeconds": request.integer("gracePeriodSeconds"),
        "propagationPolicy": asked.get("propagationPolicy"),
        "orphanDependents": request.flag("orphanDependents")
        if "orphanDependents" in asked
        else None,
        "dryRun": [asked["dryRun"]] if "dryRun" in asked else [],
    }
    return deletion_from(options)


def deletion_from(options: Object) -> Deletion:
    status.refuse_options("DeleteOptions", _deletion_causes(options))
    orphan, preconditions = options.get("orphanDependents"), options.get("preconditions") or {}
    return Deletion(
        options.get("gracePeriodSeconds"),
        options.get("propagationPolicy")
        or {True: "Orphan", False: "Background", None: None}[orphan],
        preconditions.get("uid"),
        preconditions.get("resourceVersion"),
        bool(options.get("dryRun")),
    )


def _deletion_causes(options: Object) -> Causes:
    policy = options.get("propagationPolicy")
    if policy is not None and options.get("orphanDependents") is not None:
        problem = "orphanDependents and deletionPropagation cannot be both set"
        yield causes.invalid("propagationPolicy", policy, problem)
    yield from causes.check_choice("propagationPolicy", policy, PROPAGATION_POLICIES)
    for mode in options.get("dryRun") or ():
        yield from causes.check_choice("dryRun", mode, ("All",))


def _reply(call: Call, view: View, written: Written) -> None:
    call.request.reply(201 if written.created else 200, view.object(written.record) + b"\n")
