"""Keeps each StatefulSet's numbered pods, and updates them from the highest ordinal down."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import cast

from sortedcontainers import SortedList

from kubejam_apiserver.controllers.actions import update_status
from kubejam_apiserver.controllers.summaries import Pod
from kubejam_apiserver.controllers.workloads.history import REVISION_LABEL, History, revision_name
from kubejam_apiserver.controllers.workloads.ledger import Ledger
from kubejam_apiserver.controllers.workloads.pod_owner import MOST_PODS_PER_SYNC, PodOwner, pod_from_template
from kubejam_apiserver.controllers.workloads.stateful_claims import StatefulClaims, claim_volumes
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, dig


class StatefulSets(PodOwner):
    """The members of a ledger's groups are ordinals."""

    resource = "statefulsets.apps"
    source = "statefulset-controller"

    async def start(self) -> None:
        self._history = await History.open(self.env)
        await super().start()
        self._claims = StatefulClaims(self.env.registry, self.events)

    def slot_of(self, pod: Pod) -> str:
        return pod.metadata.name

    def describe(self, verb: str, obj: Object, pod: str, error: StatusError | None = None) -> str:
        outcome = f"failed error: {error}" if error else "successful"
        return f"{verb} Pod {pod} in StatefulSet {obj['metadata']['name']} {outcome}"

    async def classify(self, obj: Object, ledger: Ledger, unit: str) -> None:
        pod = self.pod_named(obj, unit)
        number = unit.rpartition("-")[2]
        if pod is None or not number.isdecimal() or unit != _pod_name(obj, int(number)):
            ledger.file(unit)
            return
        revision = pod.metadata.labels.get(REVISION_LABEL)
        latest = cast(tuple[str], ledger.basis)[0]
        staying = pod.metadata.deletion_timestamp is None
        available = await self.is_available(obj, ledger, pod)
        memberships: dict[Hashable, bool] = {
            "present": True,
            "staying": staying,
            "finished": staying and pod.finished,
            "ready": pod.ready,
            "available": available,
            "unhealthy": not (available and pod.active),
            "outdated": staying and revision != latest,
            ("uses", revision): True,
            ("stays at", revision): staying,
        }
        ledger.file(unit, int(number), [group for group, holds in memberships.items() if holds])

    async def manage(self, obj: Object, ledger: Ledger) -> None:
        latest = revision_name(obj, await self._history.record(obj))
        current = obj["status"].get("currentRevision") or latest
        await self.refresh(obj, ledger, latest)
        try:
            if ledger.generation != obj["metadata"]["generation"]:
                for ordinal in list(ledger["present"]):
                    if pod := self._pod(obj, ordinal):
                        await self._claims.set_owners(obj, pod, is_scaled_away=ordinal not in _ordinals(obj))
            if await self._scale(obj, ledger, current, latest):
                await self._update(obj, ledger)
        finally:
            await self.refresh(obj, ledger, latest)
            await update_status(self.owners.collection, obj, _status(obj, ledger, current, latest))
        await self._history.trim(obj, lambda name: name in (current, latest) or bool(ledger["uses", name]))

    async def _scale(self, obj: Object, ledger: Ledger, current: str, latest: str) -> bool:
        """Create and delete pods, and say whether an update may go ahead.

        Under OrderedReady, each step waits until every pod before it is available.
        """
        wanted = _ordinals(obj)
        ordered = obj["spec"]["podManagementPolicy"] == "OrderedReady"
        most = 1 if ordered else MOST_PODS_PER_SYNC
        missing = list(islice(_gaps(ledger["present"], wanted), most))
        if ordered:
            unhealthy = next(ledger["unhealthy"].irange(wanted.start, wanted.stop - 1), None)
            if unhealthy is not None and (not missing or unhealthy < missing[0]):
                if unhealthy in ledger["finished"]:
                    await self._delete(obj, unhealthy)
                return False
        else:
            for ordinal in ledger["finished"][:most]:
                await self._delete(obj, ordinal)
        for ordinal in missing:
            await self._create(obj, ledger, ordinal, current if ordinal < _partition(obj) else latest)
        if ordered and missing:
            return False

        candidates = ledger["present" if ordered else "staying"]
        condemned = list(islice(_outside(candidates, wanted), most))
        for ordinal in condemned:
            # Of several unhealthy pods, only the lowest may go while order is kept.
            if not ordered or ordinal not in ledger["unhealthy"] or ordinal == ledger["unhealthy"][0]:
                await self._delete(obj, ordinal)
        return not missing and not (ordered and condemned)

    async def _update(self, obj: Object, ledger: Ledger) -> None:
        """Delete the highest outdated pod, once every pod above it is available."""
        if obj["spec"]["updateStrategy"]["type"] == "OnDelete":
            return
        last = _ordinals(obj).stop - 1
        outdated = next(ledger["outdated"].irange(_partition(obj), last, reverse=True), None)
        if outdated is not None and next(ledger["unhealthy"].irange(outdated + 1, last), None) is None:
            await self._delete(obj, outdated)

    def _pod(self, obj: Object, ordinal: int) -> Pod | None:
        return self.pod_named(obj, _pod_name(obj, ordinal))

    async def _delete(self, obj: Object, ordinal: int) -> None:
        if pod := self._pod(obj, ordinal):
            await self.delete_pod(obj, pod)

    async def _create(self, obj: Object, ledger: Ledger, ordinal: int, revision: str) -> None:
        name = _pod_name(obj, ordinal)
        if not self.may_create(obj, ledger, name):
            return
        template = await self._history.template(obj["metadata"]["namespace"], revision)
        pod = pod_from_template(obj, template or obj["spec"]["template"])
        pod["metadata"]["name"] = name
        pod["metadata"]["labels"] |= {
            REVISION_LABEL: revision,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        pod["spec"] |= {
            "hostname": name,
            "subdomain": obj["spec"].get("serviceName", ""),
            "volumes": claim_volumes(obj, name, pod["spec"].get("volumes", ())),
        }
        await self._claims.create(obj, name)
        await self.create_pod(obj, ledger, pod, name)


def _pod_name(obj: Object, ordinal: int) -> str:
    return f"{obj['metadata']['name']}-{ordinal}"


def _ordinals(obj: Object) -> range:
    start = dig(obj, "spec", "ordinals", "start") or 0
    return range(start, start + obj["spec"]["replicas"])


def _partition(obj: Object) -> int:
    """Return the lowest ordinal that a rolling update reaches."""
    return _ordinals(obj).start + (dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)


def _gaps(present: SortedList, wanted: range) -> Iterator[int]:
    """Yield the wanted ordinals that are not present, finding each by binary search."""
    ordinal = wanted.start
    while True:
        # Within an unbroken run, an ordinal minus its position stays the same.
        first = present.bisect_left(ordinal)
        ordinal += bisect_left(range(first, len(present)), ordinal - first + 1, key=lambda i: present[i] - i)
        if ordinal >= wanted.stop:
            return
        yield ordinal
        ordinal += 1


def _outside(ordinals: SortedList, wanted: range) -> Iterator[int]:
    """Yield the ordinals that are not wanted, highest first."""
    yield from ordinals.irange(minimum=wanted.stop, reverse=True)
    yield from ordinals.irange(maximum=wanted.start - 1, reverse=True)


def _status(obj: Object, ledger: Ledger, current: str, latest: str) -> Object:
    replicas = obj["spec"]["replicas"]
    updated = ledger.count(("stays at", latest))
    is_rolling = obj["spec"]["updateStrategy"]["type"] == "RollingUpdate"
    if is_rolling and ledger.count("present") == ledger.count("ready") == updated == replicas:
        current = latest
    status: Object = obj["status"] | {
        "observedGeneration": obj["metadata"]["generation"],
        "replicas": ledger.count("present"),
        "readyReplicas": ledger.count("ready"),
        "availableReplicas": ledger.count("available"),
        "currentReplicas": ledger.count(("stays at", current)),
        "updatedReplicas": updated,
        "currentRevision": current,
        "updateRevision": latest,
        "collisionCount": 0,
    }
    return status
