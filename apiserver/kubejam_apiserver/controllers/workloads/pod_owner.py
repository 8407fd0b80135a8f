"""The base class of controllers that create pods from a template."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable
from copy import deepcopy

from kubejam_apiserver.controllers.actions import controller_reference, create, delete, fetch, key_of
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import Key, Pod
from kubejam_apiserver.controllers.workloads.ledger import Ledger
from kubejam_apiserver.controllers.workloads.owner import Owner
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, condition, dig, parse_timestamp

MOST_PODS_PER_SYNC = 500

_CATCH_UP_SECONDS = 1
_EVICTIONS = ("DeletionByTaintManager", "DeletionByPodGC")
_PHASE_ORDER = {"Unknown": 1, "Running": 2}


class PodOwner(Owner[Pod]):
    """Keeps a `Ledger` for each owner, and slows down the replacement of pods that are lost at once."""

    @abstractmethod
    async def manage(self, obj: Object, ledger: Ledger) -> None:
        """Create and delete an owner's pods, and report its status."""

    @abstractmethod
    async def classify(self, obj: Object, ledger: Ledger, unit: str) -> None:
        """File one unit in the groups that it now belongs to."""

    def unit_of(self, pod: Pod) -> str:
        return pod.metadata.name

    def slot_of(self, pod: Pod) -> str:
        """Return what a pod has in common with its replacement. Interchangeable pods share one slot."""
        return ""

    def is_rejected(self, pod: Pod) -> bool:
        """Say whether the cluster itself has ended a pod, as it may well end the replacement."""
        return pod.finished or any(entry.reason in _EVICTIONS for entry in pod.status.conditions)

    def all_units(self, obj: Object) -> Iterable[str]:
        return map(self.unit_of, self.children.controlled_by(obj["metadata"]["uid"]))

    async def start(self) -> None:
        self.ledgers: dict[Key, Ledger] = {}
        await self.follow(await self.env.informer("pods", Pod))

    def on_owner(self, key: Key, old: Selecting | None, new: Selecting | None) -> None:
        if new is None:
            del self.ledgers[key]
        elif old is None:
            self.ledgers[key] = Ledger()
        super().on_owner(key, old, new)

    def on_child(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        for pod in (old, new):
            if pod is not None and (owner := self.owner_of(pod)):
                self.ledgers[owner].stale.add(self.unit_of(pod))
        if old is not None and new is not None and (owner := self.owner_of(new)):
            if old.ready and not new.ready:
                self.env.clock.forget(new.metadata.uid, "ready")
            elif new.ready and not old.ready:
                self.ledgers[owner].forget_rejections(self.slot_of(new))
            elif self.is_rejected(new) and not self.is_rejected(old):
                self.ledgers[owner].note_rejection(self.slot_of(new), self.env.clock.now())
        super().on_child(key, old, new)

    def on_release(self, owner: Key, child: Pod) -> None:
        if owner in self.ledgers and not child.ready:
            self.ledgers[owner].note_rejection(self.slot_of(child), self.env.clock.now())

    async def reconcile(self, key: Key, obj: Object) -> None:
        if (ledger := self.ledgers.get(key)) is None:
            return
        if not self.children.has_seen(ledger.written):
            self.queue.add_after(key, _CATCH_UP_SECONDS)
            return
        generation = obj["metadata"].get("generation", 1)
        if generation != ledger.generation:
            ledger.forget_rejections()
        await self.manage(obj, ledger)
        ledger.generation = generation

    async def refresh(self, obj: Object, ledger: Ledger, *basis: object) -> None:
        """File the units that have changed. Pass whatever in the owner decides a unit's groups."""
        basis = (*basis, obj["spec"].get("minReadySeconds"))
        if basis != ledger.basis:
            ledger.rebase(basis)
            ledger.stale.update(self.all_units(obj))
        ledger.collect_reminders(self.env.clock.now())
        while ledger.stale:
            unit = ledger.stale.pop()
            try:
                await self.classify(obj, ledger, unit)
            except StatusError:
                ledger.stale.add(unit)
                raise
        if (moment := ledger.next_reminder()) is not None:
            self.queue.add_after(key_of(obj), moment - self.env.clock.now())

    def pod_named(self, obj: Object, name: str) -> Pod | None:
        """Return one of the pods that an owner controls."""
        pod = self.children.objects.get((obj["metadata"]["namespace"], name))
        owner = pod and pod.metadata.controller
        return pod if owner and owner.uid == obj["metadata"]["uid"] else None

    async def is_available(self, obj: Object, ledger: Ledger, pod: Pod) -> bool:
        """Say whether a pod has been ready for `minReadySeconds`. If not yet, it is filed again by then."""
        minimum = obj["spec"].get("minReadySeconds")
        if not pod.ready or not minimum:
            return pod.ready
        whole = await fetch(self.children.collection, pod.metadata.key)
        ready_at = dig(condition(whole or {}, "Ready"), "lastTransitionTime")
        left: float = minimum - self.env.clock.since(pod.metadata.uid, "ready", ready_at)
        if left > 0:
            ledger.remind(self.unit_of(pod), self.env.clock.now() + left)
        return left <= 0

    def may_create(self, obj: Object, ledger: Ledger, slot: str = "") -> bool:
        """Say whether a slot may get a pod now. If not, the owner is synced again when it may."""
        if delay := ledger.replacement_delay(slot, self.env.clock.now()):
            self.queue.add_after(key_of(obj), delay)
        return not delay

    async def create_pod(self, obj: Object, ledger: Ledger, pod: Object, slot: str = "") -> None:
        """Create a pod. A refusal is recorded on the owner, where its user will look, and raised."""
        name = pod["metadata"].get("name", "")
        try:
            made = await create(self.children.collection, obj["metadata"]["namespace"], pod)
        except StatusError as error:
            if "NamespaceTerminating" not in (c.get("reason") for c in dig(error.details, "causes") or ()):
                await self.events.warning(obj, "FailedCreate", self.describe("create", obj, name, error))
            raise
        ledger.note_creation(slot, int(made["metadata"]["resourceVersion"]))
        await self.events.normal(obj, "SuccessfulCreate", self.describe("create", obj, key_of(made)[1]))
        await asyncio.sleep(0)

    async def delete_pod(self, obj: Object, pod: Pod) -> None:
        if pod.metadata.deletion_timestamp is not None:
            return
        name = pod.metadata.name
        try:
            await delete(self.children.collection, pod)
        except StatusError as error:
            await self.events.warning(obj, "FailedDelete", self.describe("delete", obj, name, error))
            raise
        await self.events.normal(obj, "SuccessfulDelete", self.describe("delete", obj, name))

    def describe(self, verb: str, obj: Object, pod: str, error: StatusError | None = None) -> str:
        """Return the message of the Event about a pod that was, or could not be, created or deleted."""
        stem = verb.removesuffix("e")
        return f"Error {stem}ing: {error}" if error else f"{stem.capitalize()}ed pod: {pod}"


def pod_from_template(owner: Object, template: Object) -> Object:
    template = deepcopy(template)
    meta = template.get("metadata", {})
    return {
        "metadata": {
            "generateName": owner["metadata"]["name"] + "-",
            "labels": meta.get("labels", {}),
            "annotations": meta.get("annotations", {}),
            "finalizers": meta.get("finalizers", []),
            "ownerReferences": [controller_reference(owner)],
        },
        "spec": template["spec"],
    }


def deletion_order(pod: Pod) -> tuple[bool, int, bool, int, int, float, str]:
    """Return a key that sorts first the pod whose loss costs least. It ends with the pod's name."""
    cost = pod.metadata.annotations.deletion_cost
    return (
        bool(pod.spec.node_name),
        _PHASE_ORDER.get(pod.status.phase, 0),
        pod.ready,
        int(cost) if cost.removeprefix("-").isdecimal() and len(cost) < 12 else 0,
        -pod.restarts,
        -parse_timestamp(pod.metadata.creation_timestamp),
        pod.metadata.name,
    )
