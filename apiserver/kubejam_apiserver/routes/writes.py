"""The verbs create, update, delete and deletecollection."""

import asyncio

import msgspec

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.collection import Written
from kubejam_apiserver.registry.deletion import PROPAGATION_POLICIES
from kubejam_apiserver.registry.options import Deletion, ignore_annotation
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.views import negotiate, reply_page, reply_written
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object


async def create(call: Call) -> None:
    request = call.request
    view = negotiate(call)
    write = query.write_options(request)
    record = await call.collection.create(request.namespace, await bodies.read_object(call), write)
    reply_written(request, view, Written(record, created=True))


async def update(call: Call) -> None:
    request = call.request
    view = negotiate(call)
    write = query.write_options(request)
    obj = await bodies.read_object(call)
    body = encode(obj)  # Each attempt changes its own copy.

    def replacement(current: Record) -> Object:
        uid = obj["metadata"].get("uid")
        actual = current.decode()["metadata"]["uid"]
        if uid and uid != actual:
            why = f"Precondition failed: UID in precondition: {uid}, UID in object meta: {actual}"
            raise status.conflict(call.resource, request.name, why)
        return fresh()

    def fresh() -> Object:
        return msgspec.json.decode(body, type=Object)

    def created() -> Object:
        call.authorizer.require_create(request)
        return fresh()

    may_create = call.resource.rules.created_by_update and not request.subresource
    written = await call.collection.update(
        request.namespace, request.name, replacement, write, otherwise=created if may_create else None
    )
    reply_written(request, view, written)


async def delete(call: Call) -> None:
    request = call.request
    resource = call.resource
    view = negotiate(call)
    deletion = await read_deletion(request)
    if resource.rules.orphans_by_default and deletion.propagation is None:
        request.warnings.append(
            f"child pods are preserved by default when {resource.plural} are deleted; "
            "set propagationPolicy=Background to remove them"
        )
    record, gone = await call.collection.delete(request.namespace, request.name, deletion)
    if gone and not resource.rules.returns_deleted:
        details = status.details(resource.group, resource.plural, record.name)
        request.reply_object(status.success(details=details | {"uid": record.decode()["metadata"]["uid"]}))
    else:
        reply_written(request, view, Written(record))


async def delete_collection(call: Call) -> None:
    request = call.request
    collection = call.collection
    view = negotiate(call)
    deletion = await read_deletion(request)
    page = await collection.storage.page(query.selection(call), query.list_options(request))
    for record in page.records:
        try:
            await collection.delete(record.namespace, record.name, deletion)
        except status.StatusError as error:
            if error.code != 404:
                raise
        await asyncio.sleep(0)
    await reply_page(request, view, page)


async def read_deletion(request: Request) -> Deletion:
    """DeleteOptions come in the body, or else in the query."""
    if await request.body():
        options = await bodies.read_struct(request, builtin.struct(builtin.META + "DeleteOptions"))
        return deletion_from(options, request)
    asked = request.query
    options = {
        "gracePeriodSeconds": request.integer("gracePeriodSeconds"),
        "propagationPolicy": asked.get("propagationPolicy"),
        "orphanDependents": request.flag("orphanDependents") if "orphanDependents" in asked else None,
        "dryRun": request.values("dryRun"),
        "preconditions": {key: asked[key] for key in ("uid", "resourceVersion") if key in asked},
    }
    return deletion_from(options, request)


def deletion_from(options: Object, request: Request) -> Deletion:
    status.refuse_options("DeleteOptions", _deletion_causes(options))
    orphan = options.get("orphanDependents")
    preconditions = options.get("preconditions") or {}
    return Deletion(
        options.get("gracePeriodSeconds"),
        options.get("propagationPolicy") or {True: "Orphan", False: "Background", None: None}[orphan],
        preconditions.get("uid"),
        preconditions.get("resourceVersion"),
        bool(options.get("dryRun")),
        request.warnings,
        request.user,
        annotate=request.trail.annotate if request.trail else ignore_annotation,
    )


def _deletion_causes(options: Object) -> Causes:
    policy = options.get("propagationPolicy")
    if policy is not None and options.get("orphanDependents") is not None:
        problem = "orphanDependents and deletionPropagation cannot be both set"
        yield causes.invalid("propagationPolicy", policy, problem)
    yield from causes.check_choice("propagationPolicy", policy, PROPAGATION_POLICIES)
    for mode in options.get("dryRun") or ():
        yield from causes.check_choice("dryRun", mode, ("All",))
