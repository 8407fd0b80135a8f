"""Serves the `scale` subresource: it makes a Scale from the object, and writes its replica count back."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec.structs import replace

from kubejam_apiserver import causes, selectors, status
from kubejam_apiserver.codecs.media import APPLY
from kubejam_apiserver.ownership import managers
from kubejam_apiserver.patches.json import merge_patch
from kubejam_apiserver.registry.options import Projection, Write
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.routes import bodies, patching, query
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, dig

_TYPE = "io.k8s.api.autoscaling.v1.Scale"
_IDENTITY = ("name", "namespace", "uid", "resourceVersion", "creationTimestamp")


async def scale(call: Call) -> None:
    request = call.request
    if request.verb == "get":
        record = await call.collection.get(request.namespace, request.name)
    elif request.verb == "update":
        given = await bodies.read_struct(request, builtin.struct(_TYPE))
        record = await _write(call, _admitted_as_scale(call, query.write_options(request)), lambda _: given)
    else:
        record = await _patch(call, _admitted_as_scale(call, patching.patch_options(call)))
    request.reply_object(_scale_of(call, call.collection.load(record)))


def _scale_of(call: Call, obj: Object) -> Object:
    paths = call.resource.rules.scale
    meta = obj["metadata"]
    wanted = dig(obj, *paths.wanted)
    selector = paths.selector and dig(obj, *paths.selector)
    if isinstance(selector, dict):
        plain = call.resource.name == "replicationcontrollers"
        selector = selectors.format_label_selector({"matchLabels": selector} if plain else selector)
    return {
        "kind": "Scale",
        "apiVersion": "autoscaling/v1",
        "metadata": {key: meta[key] for key in _IDENTITY if key in meta},
        "spec": {"replicas": wanted} if wanted else {},
        "status": {"replicas": dig(obj, *paths.actual) or 0} | ({"selector": selector} if selector else {}),
    }


def _parent(call: Call, scale: Object) -> Object:
    """Return the merge patch that gives the object what a Scale says."""
    meta = scale["metadata"]
    replicas = dig(scale, "spec", "replicas") or 0
    problems = causes.check_not_negative("spec.replicas", replicas)
    status.refuse_invalid("autoscaling", "Scale", call.request.name, problems)
    stated = {key: meta[key] for key in ("namespace", "uid", "resourceVersion") if meta.get(key)}
    nested: Any = replicas
    for key in reversed(call.resource.rules.scale.wanted):
        nested = {key: nested}
    return {**nested, "metadata": {"name": meta.get("name", ""), **stated}}


async def _write(call: Call, write: Write, change: Callable[[Object], Object]) -> Record:
    collection = call.collection
    request = call.request

    def scaled(current: Record) -> Object:
        obj = collection.load(current)
        before = _scale_of(call, obj)
        obj = collection.decode(merge_patch(obj, _parent(call, change(deepcopy(before)))))
        if (spec := _scale_of(call, obj)["spec"]) != before["spec"]:
            managers.track_scale(call.resource, obj, str(write.manager), spec.get("replicas", 0))
        return obj

    untracked = replace(write, manager=None)
    return (await collection.update(request.namespace, request.name, scaled, untracked)).record


def _admitted_as_scale(call: Call, write: Write) -> Write:
    def merge(obj: Object, scale: Object) -> Object:
        return call.collection.decode(merge_patch(obj, _parent(call, scale)))

    return replace(write, projection=Projection(partial(_scale_of, call), merge))


async def _patch(call: Call, write: Write) -> Record:
    request = call.request
    resource = call.resource
    shape = builtin.struct(_TYPE)
    if request.content_type == APPLY:
        config = await patching.read_config(request, shape, "autoscaling/v1", "Scale")
        config["metadata"].setdefault("name", request.name)
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        return (await patching.apply(call, head | _parent(call, config), write)).record
    patcher = await patching.read_patch(request, shape)

    def patched(current: Object) -> Object:
        return bodies.decode(request, "Scale", lambda r: shape.read(patcher(current), None, r))

    return await _write(call, write, patched)
