"""A test's own reads and writes. Like a controller's they go through the registry, so they meet no
fault and leave no entry in the journal."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches

from kubejam.manifests import Manifest
from kubejam_apiserver.admission.definitions import DEFINITIONS
from kubejam_apiserver.controllers.actions import fetch
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.ownership import managers
from kubejam_apiserver.ownership.structure import Unmergeable
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.options import Deletion, Write
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import Reading, ShapeError, check_size
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.record import Record
from kubejam_apiserver.storage.selection import Selection
from kubejam_apiserver.users import ADMIN
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object, condition, condition_is_true

log = logging.getLogger(__name__)

_MANAGER = "kubejam"
_FIRST = ("CustomResourceDefinition", "Namespace", "PriorityClass", "ServiceAccount")
"""Kinds whose objects must exist before those that name them are admitted."""
_FROM_THE_SERVER = ("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
_ESTABLISH_TIMEOUT = 10.0


class UnknownResource(ValueError):
    pass


class Objects:
    """A target is `RESOURCE/NAME` or `RESOURCE`, in any spelling that kubectl takes."""

    def __init__(self, server: ControlPlane) -> None:
        self.turn = asyncio.Lock()
        """A restart holds it, since there is no registry meanwhile."""
        self._server = server

    async def get(self, target: str, namespace: str) -> Object | list[Object] | None:
        async with self.turn:
            collection, namespace, name = await self._locate(target, namespace)
            if name:
                return await fetch(collection, (namespace, name))
            selection = Selection(collection.resource.rules, namespace)
            page = await collection.storage.page(selection, ListOptions())
            return [collection.load(record) for record in page.records]

    async def delete(self, target: str, namespace: str) -> None:
        async with self.turn:
            collection, namespace, name = await self._locate(target, namespace)
            if not name:
                raise BadInput(f'name the object to delete, as in "{target}/NAME"')
            await collection.delete(namespace, name, Deletion(propagation="Background", user=ADMIN))

    async def apply(self, manifests: list[Manifest], namespace: str) -> list[Object]:
        """The stored objects, in the order given."""
        stored = {}
        for index, manifest in sorted(enumerate(manifests), key=lambda pair: _rank(pair[1])):
            try:
                async with self.turn:
                    stored[index] = await self._apply(manifest.obj, namespace)
            except (StatusError, ShapeError, Unmergeable, BadInput) as error:
                raise manifest.error(f"cannot apply {_title(manifest.obj)}: {error}") from None
            await asyncio.sleep(0)
        return [stored[index] for index in sorted(stored)]

    async def _apply(self, obj: Object, namespace: str) -> Object:
        resource = self._by_kind(obj["apiVersion"], obj["kind"])
        collection, config = await self._server.registry.collection(resource), _stated(resource, obj)
        meta, write = config["metadata"], Write(user=ADMIN)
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
        with suppress(TimeoutError):  # Other controllers are busy. This one has long had its turn.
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
        resources = [r for r in self._server.registry.catalog if "watch" in r.discovery["verbs"]]
        for resource in resources:
            if word.lower() in _spellings(resource):
                return resource
        close = get_close_matches(word.lower(), [resource.plural for resource in resources], 1)
        hint = f'; did you mean "{close[0]}"?' if close else ""
        raise UnknownResource(f'there is no resource "{word}"{hint}')


def _spellings(resource: Resource) -> Iterable[str]:
    entry = resource.discovery
    for word in (
        resource.plural,
        resource.kind.lower(),
        entry.get("singularName"),
        *entry.get("shortNames", ()),
    ):
        if word:
            yield from (word, f"{word}.{resource.group}", f"{word}.{resource.version}.{resource.group}")


def _stated(resource: Resource, obj: Object) -> Object:
    """Only the fields that are given, but for those that a copy from a server brings along."""
    check_size(obj)
    meta = {key: value for key, value in obj["metadata"].items() if key not in _FROM_THE_SERVER}
    reading = Reading(partial=True)
    config: Object = resource.shape.read(obj | {"metadata": meta}, None, reading)
    if reading.unknown:
        raise BadInput(", ".join(f'unknown field "{field}"' for field in reading.unknown))
    if not config["metadata"].get("namespace"):
        config["metadata"].pop("namespace", None)
    return config


def _rank(manifest: Manifest) -> int:
    kind = manifest.obj["kind"]
    return _FIRST.index(kind) if kind in _FIRST else len(_FIRST)


def _title(obj: Object) -> str:
    meta = obj["metadata"]
    return f'{obj["kind"]} "{meta.get("name") or meta["generateName"]}"'
