"""A test's own reads and writes.

They go through the registry, as a controller's do, so faults do not apply and the journal omits them.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from kubejam.manifests import Manifest
from kubejam_apiserver.admission.definitions import DEFINITIONS
from kubejam_apiserver.codecs.json import parse_json
from kubejam_apiserver.codecs.media import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from kubejam_apiserver.controllers.actions import fetch
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.ownership import managers
from kubejam_apiserver.ownership.structure import Unmergeable
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import Reading, ShapeError, check_size
from kubejam_apiserver.routes.patching import patch_function
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection, parse_selection
from kubejam_apiserver.users import ADMIN
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource, closest_resource, find_resource
from kubejam_wire.kube.objects import Object, condition, condition_is_true

log = logging.getLogger(__name__)

_MANAGER = "kubejam"
_FIRST = ("CustomResourceDefinition", "Namespace", "PriorityClass", "ServiceAccount")
"""Kinds whose objects must exist before those that name them are admitted."""
_FROM_THE_SERVER = ("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
_ESTABLISH_TIMEOUT = 10.0


class UnknownResource(ValueError):
    """The server has no resource of that name, though a definition may still add it."""


class Objects:
    """A target is `RESOURCE/NAME` or `RESOURCE`, in any spelling that kubectl takes."""

    def __init__(self, server: ControlPlane) -> None:
        self.lock = asyncio.Lock()
        """A restart holds this lock, because there is no registry while it lasts."""
        self._server = server

    async def get(self, target: str, namespace: str) -> Object | list[Object] | None:
        async with self.lock:
            collection, namespace, name = await self._locate(target, namespace)
            if name:
                return await fetch(collection, (namespace, name))
            return [collection.load(record) for record in await _records(collection, namespace)]

    async def select(self, resource: str, namespace: str, labels: str, fields: str) -> list[Object]:
        async with self.lock:
            collection, namespace, name = await self._locate(resource, namespace)
            if name:
                raise BadInput(f'"{resource}" names one object; use get for that')
            selection = parse_selection(collection.resource.rules, namespace, labels, fields)
            page = await collection.storage.page(selection, ListOptions())
            return [collection.load(record) for record in page.records]

    async def patch(
        self, target: str, namespace: str, body: bytes, subresource: str, *, strategic: bool
    ) -> Object:
        async with self.lock:
            collection, namespace, name = await self._locate(target, namespace)
            resource = collection.resource
            if not name:
                raise BadInput(f'name the object to patch, as in "{target}/NAME"')
            if subresource == "status" and subresource not in resource.subresources:
                subresource = ""  # Without that subresource, the status is a field like any other.
            elif subresource not in ("", "status", *resource.rules.subresource_paths):
                raise BadInput(f"{resource.plural} have no subresource {subresource} that holds the object")
            if strategic and resource.custom is not None:
                raise BadInput("a custom resource takes no strategic merge patch")
            value = parse_json(body)
            patch_type = (
                JSON_PATCH if isinstance(value, list) else STRATEGIC_PATCH if strategic else MERGE_PATCH
            )
            patcher = patch_function(patch_type, value, resource.shape)

            def patched(current: Record) -> Object:
                reading = Reading()
                try:
                    obj = collection.decode(patcher(collection.load(current)), reading)
                    _refuse_unknown(reading)
                except (ShapeError, BadInput) as error:
                    raise StatusError(
                        422, "Invalid", f"the patched {resource.kind} is invalid: {error}"
                    ) from None
                obj["metadata"].setdefault("resourceVersion", str(current.revision))
                return obj

            write = Write(_MANAGER, subresource, user=ADMIN)
            return collection.load((await collection.update(namespace, name, patched, write)).record)

    async def names(self, resource: str) -> set[str]:
        async with self.lock:
            collection, _, _ = await self._locate(resource, "")
            return {record.name for record in await _records(collection, "")}

    def served(self) -> dict[ApiResource, Resource]:
        catalog = self._server.registry.catalog
        return {ApiResource.from_discovery(each.api_version, each.discovery): each for each in catalog}

    async def delete(self, target: str, namespace: str) -> None:
        async with self.lock:
            collection, namespace, name = await self._locate(target, namespace)
            if not name:
                raise BadInput(f'name the object to delete, as in "{target}/NAME"')
            await collection.delete(namespace, name, Deletion(propagation="Background", user=ADMIN))

    async def apply(self, manifests: list[Manifest], namespace: str) -> list[Object]:
        """Apply the manifests, and return the stored objects in the order given."""
        stored = {}
        for index, manifest in sorted(enumerate(manifests), key=lambda pair: _rank(pair[1])):
            try:
                async with self.lock:
                    stored[index] = await self._apply(manifest.obj, namespace)
            except (StatusError, ShapeError, Unmergeable, BadInput) as error:
                located = manifest.error(f"cannot apply {_title(manifest.obj)}: {error}")
                if isinstance(error, StatusError):
                    raise StatusError(error.code, error.reason, str(located), error.details) from None
                raise located from None
            await asyncio.sleep(0)
        return [stored[index] for index in sorted(stored)]

    async def _apply(self, obj: Object, namespace: str) -> Object:
        resource = self._by_kind(obj["apiVersion"], obj["kind"])
        collection = await self._server.registry.collection(resource)
        config = _stated(resource, obj)
        meta = config["metadata"]
        write = Write(user=ADMIN)
        namespace = (meta.get("namespace") or namespace) if resource.namespaced else ""

        def applied(current: Record | None = None) -> Object:
            live = None if current is None else collection.load(current)
            return collection.decode(managers.apply(resource, live, config, _MANAGER, "", force=True))

        if name := meta.get("name"):
            record = (await collection.update(namespace, name, applied, write, otherwise=applied)).record
        else:
            record = await collection.create(namespace, applied(), write)
        for warning in write.warnings:
            log.warning("%s: %s", _title(obj), warning)
        if resource.name == DEFINITIONS:
            return await self._established(collection, record.name)
        return collection.load(record)

    async def _established(self, definitions: Collection, name: str) -> Object:
        with suppress(TimeoutError):  # Then it is other controllers that are still busy.
            async with asyncio.timeout(_ESTABLISH_TIMEOUT):
                await self._server.controllers.settled()
        definition = definitions.load(await definitions.get("", name))
        if not condition_is_true(definition, "NamesAccepted"):
            why = (condition(definition, "NamesAccepted") or {}).get("message", "no reason is given")
            raise BadInput(f"it was not established: {why}")
        return definition

    def _by_kind(self, api_version: str, kind: str) -> Resource:
        catalog = self._server.registry.catalog
        resource = catalog.by_kind(api_version, kind)
        if resource is None:
            known = [f"{r.api_version} {r.kind}" for r in catalog if r.kind.lower() == kind.lower()]
            hint = f"did you mean {known[0]}?" if known else "is its CustomResourceDefinition applied?"
            raise BadInput(f"there is no kind {kind} in {api_version}; {hint}")
        if "patch" not in resource.discovery["verbs"]:
            raise BadInput(f"{resource.plural} are not stored; post it with a client")
        return resource

    async def _locate(self, target: str, namespace: str) -> tuple[Collection, str, str]:
        word, slash, name = target.partition("/")
        if not word or (slash and not name) or "/" in name:
            raise BadInput(f'write "{target}" as RESOURCE/NAME or RESOURCE, such as pod/web or pods')
        resource = self._by_word(word)
        if name and resource.namespaced and not namespace:
            raise BadInput(f"{target} needs a namespace")
        collection = await self._server.registry.collection(resource)
        return collection, namespace if resource.namespaced else "", name

    def _by_word(self, word: str) -> Resource:
        served = self.served()
        watchable = [each for each in served if "watch" in each.verbs]
        if found := find_resource(watchable, word):
            return served[found]
        close = closest_resource(watchable, word)
        hint = f'; did you mean "{close.plural}"?' if close else ""
        raise UnknownResource(f'there is no resource "{word}"{hint}')


async def _records(collection: Collection, namespace: str) -> Iterable[Record]:
    selection = Selection(collection.resource.rules, namespace)
    return (await collection.storage.page(selection, ListOptions())).records


def _stated(resource: Resource, obj: Object) -> Object:
    """Return the fields that a manifest sets, without those that a server adds to a stored object."""
    check_size(obj)
    meta = {key: value for key, value in obj["metadata"].items() if key not in _FROM_THE_SERVER}
    reading = Reading(partial=True)
    config: Object = resource.shape.read(obj | {"metadata": meta}, None, reading)
    _refuse_unknown(reading)
    if not config["metadata"].get("namespace"):
        config["metadata"].pop("namespace", None)
    return config


def _refuse_unknown(reading: Reading) -> None:
    if reading.unknown:
        raise BadInput(", ".join(f'unknown field "{field}"' for field in reading.unknown))


def _rank(manifest: Manifest) -> int:
    kind = manifest.obj["kind"]
    return _FIRST.index(kind) if kind in _FIRST else len(_FIRST)


def _title(obj: Object) -> str:
    meta = obj["metadata"]
    return f'{obj["kind"]} "{meta.get("name") or meta["generateName"]}"'
