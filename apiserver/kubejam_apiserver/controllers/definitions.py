"""Serves what CustomResourceDefinitions define. It is part of the API, and always on."""

from kubejam_apiserver.controllers.environment import Controller, delete_all, fetch, ignoring
from kubejam_apiserver.controllers.summaries import Key
from kubejam_apiserver.registry.admission.definitions import DEFINITIONS
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.custom.resources import resources_of
from kubejam_apiserver.resources.kinds.definition import CLEANUP_FINALIZER
from kubejam_apiserver.storage.feed import Feed
from kubejam_wire.kube.objects import Object, condition_is_true

_MANAGER = "kube-apiserver"
_CLEANUP_RETRY = 0.05
_CONFLICT_RETRY = 1.0
_NAME_FIELDS = {
    "plural": "resource",
    "singular": "resource",
    "shortNames": "resource",
    "kind": "kind",
    "listKind": "kind",
}


class Definitions(Controller):
    async def start(self) -> None:
        self._installed: dict[str, object] = {}
        self._claims: dict[tuple[str, str, str], str] = {}
        """Which definition has each name, by group and by whether it names a resource or a kind."""
        self._claimed: dict[str, list[tuple[str, str, str]]] = {}
        self._terminating: set[str] = set()
        self._queue = self.env.queue(self._sync)
        self._definitions = await self.env.registry.named(DEFINITIONS)
        await Feed(lambda _, record: self._queue.add(("", record.name))).start(
            self._definitions.storage
        )

    async def _sync(self, key: Key) -> None:
        name, definition = key[1], await fetch(self._definitions, key)
        self._release_names(key)
        if definition is None:
            if self._installed.pop(name, None) is not None:
                self.env.registry.uninstall(name)
            self._terminating.discard(name)
            return
        with ignoring(404):
            record = await self._definitions.edit(
                *key, self._accept_names, Write(_MANAGER, "status")
            )
            definition = record.decode()
            if condition_is_true(definition, "Established"):
                await self._install(definition)
            if "deletionTimestamp" in definition["metadata"]:
                await self._clean_up(key)

    def _release_names(self, key: Key) -> None:
        for claim in self._claimed.pop(key[1], ()):
            self._claims.pop(claim, None)

    def _accept_names(self, definition: Object) -> None:
        name, spec, status = (
            definition["metadata"]["name"],
            definition["spec"],
            definition["status"],
        )
        accepted, conflict = dict(spec["names"]), None
        for field, space in _NAME_FIELDS.items():
            if taken := [
                n
                for n in _listed(accepted, field)
                if self._claims.get((spec["group"], space, n), name) != name
            ]:
                conflict = {
                    "reason": f"{field[0].upper()}{field[1:]}Conflict",
                    "message": f'"{taken[0]}" is already in use',
                }
                accepted[field] = status["acceptedNames"].get(field)
        status["acceptedNames"] = accepted
        claims = [
            (spec["group"], space, n)
            for f, space in _NAME_FIELDS.items()
            for n in _listed(accepted, f)
        ]
        self._claimed[name] = claims
        self._claims |= dict.fromkeys(claims, name)
        if conflict is None:
            set_condition(
                status, "NamesAccepted", "True", reason="NoConflicts", message="no conflicts found"
            )
            why = {
                "reason": "InitialNamesAccepted",
                "message": "the initial names have been accepted",
            }
            set_condition(status, "Established", "True", **why)
            return
        self._queue.add_after(("", name), _CONFLICT_RETRY)
        set_condition(status, "NamesAccepted", "False", **conflict)
        if not condition_is_true(definition, "Established"):
            set_condition(
                status,
                "Established",
                "False",
                reason="NotAccepted",
                message="not all names are accepted",
            )

    async def _install(self, definition: Object) -> None:
        meta = definition["metadata"]
        state = meta["uid"], meta["generation"], definition["status"]["acceptedNames"]
        if self._installed.get(meta["name"]) != state:
            self._installed[meta["name"]] = state
            await self.env.registry.install(*resources_of(definition))

    async def _clean_up(self, key: Key) -> None:
        """Delete its objects, and let it go once their own finalizers have let them."""
        if collection := self.env.registry.if_open(key[1]):
            if key[1] not in self._terminating:
                self._terminating.add(key[1])
                await Feed(lambda *_: self._queue.add_after(key, _CLEANUP_RETRY)).start(
                    collection.storage
                )
            if await delete_all(collection, ""):
                return

        def release(obj: Object) -> None:
            finalizers = obj["metadata"].get("finalizers", ())
            obj["metadata"]["finalizers"] = [
                name for name in finalizers if name != CLEANUP_FINALIZER
            ]

        await self._definitions.edit(*key, release, Write(_MANAGER))


def _listed(names: Object, field: str) -> list[str]:
    value = names.get(field) or []
    return [value] if isinstance(value, str) else value
