"""Serves the resources that CustomResourceDefinitions define. This controller is always on."""

from copy import deepcopy

from kubejam_apiserver.admission.definitions import DEFINITIONS
from kubejam_apiserver.controllers.actions import delete_all, drop_finalizer, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.custom.definition import CLEANUP_FINALIZER
from kubejam_apiserver.resources.custom.resources import resources_of
from kubejam_wire.kube.objects import Object, condition_is_true

_CLEANUP_SETTLE = 0.05
_CONFLICT_RETRY = 1.0
_NAME_FIELDS = ("plural", "singular", "shortNames", "kind", "listKind")

_Claim = tuple[str, bool, str]
"""A group, whether the name is a kind's or a resource's, and the name."""


class _Names:
    """Within a group, each name of a resource or a kind belongs to the definition that had it first."""

    def __init__(self) -> None:
        self._holders: dict[_Claim, str] = {}
        self._held: dict[str, list[_Claim]] = {}

    def release(self, holder: str) -> None:
        for claim in self._held.pop(holder, ()):
            self._holders.pop(claim, None)

    def accept(self, definition: Object) -> None:
        """Set the accepted names and the conditions. A name that is taken keeps its earlier value."""
        holder = definition["metadata"]["name"]
        spec = definition["spec"]
        status = definition["status"]
        self.release(holder)
        accepted = dict(spec["names"])
        reason = "NoConflicts"
        message = "no conflicts found"
        for field in _NAME_FIELDS:
            for *_, name in self._holders.keys() & _claims(spec["group"], accepted, field):
                reason = f"{field[0].upper()}{field[1:]}Conflict"
                message = f'"{name}" is already in use'
                accepted[field] = status["acceptedNames"].get(field)
        status["acceptedNames"] = accepted
        self._held[holder] = [claim for f in _NAME_FIELDS for claim in _claims(spec["group"], accepted, f)]
        self._holders |= dict.fromkeys(self._held[holder], holder)
        free = reason == "NoConflicts"
        set_condition(status, "NamesAccepted", str(free), reason=reason, message=message)
        if free:
            message = "the initial names have been accepted"
            set_condition(status, "Established", "True", reason="InitialNamesAccepted", message=message)
        elif not condition_is_true(definition, "Established"):
            message = "not all names are accepted"
            set_condition(status, "Established", "False", reason="NotAccepted", message=message)


def _claims(group: str, names: Object, field: str) -> list[_Claim]:
    value = names.get(field) or []
    return [
        (group, field.lower().endswith("kind"), n) for n in ([value] if isinstance(value, str) else value)
    ]


class Definitions(Controller):
    async def start(self) -> None:
        self._names = _Names()
        self._installed: dict[str, object] = {}
        self._emptying: set[str] = set()
        self._queue = self.env.queue(self._sync)
        self._definitions = await self.env.registry.named(DEFINITIONS)
        self._definitions.storage.follow(lambda _, record: self._queue.add(("", record.name)))

    async def _sync(self, key: Key) -> None:
        if (stored := await fetch(self._definitions, key)) is None:
            self._names.release(key[1])
            self._emptying.discard(key[1])
            if self._installed.pop(key[1], None) is not None:
                self.env.registry.uninstall(key[1])
            return
        # An established definition is served without a write, which a webhook could refuse.
        definition = stored | {"status": deepcopy(stored["status"])}
        self._names.accept(definition)
        if definition["status"] != stored["status"]:
            write = Write("kube-apiserver", "status")
            definition = (await self._definitions.edit(*key, self._names.accept, write)).decode()
        if not condition_is_true(definition, "NamesAccepted"):
            self._queue.add_after(key, _CONFLICT_RETRY)
        if condition_is_true(definition, "Established"):
            await self._install(key[1], definition)
        if "deletionTimestamp" in definition["metadata"] and await self._empty(key):
            await drop_finalizer(self._definitions, key, CLEANUP_FINALIZER)

    async def _install(self, name: str, definition: Object) -> None:
        meta = definition["metadata"]
        state = meta["uid"], meta["generation"], definition["status"]["acceptedNames"]
        built_in = name in self.env.registry.catalog and name not in self._installed
        if self._installed.get(name) != state and not built_in:
            self._installed[name] = "under way"
            self._emptying.discard(name)
            await self.env.registry.install(*resources_of(definition))
            self._installed[name] = state

    async def _empty(self, key: Key) -> bool:
        """Delete a definition's objects. Return False while finalizers still hold some of them."""
        collection = self.env.registry.if_open(key[1])
        if collection is None or key[1] not in self._installed:
            return True
        if key[1] not in self._emptying:
            self._emptying.add(key[1])
            collection.storage.follow(lambda *_: self._queue.add_after(key, _CLEANUP_SETTLE))
        return not await delete_all(collection, "")
