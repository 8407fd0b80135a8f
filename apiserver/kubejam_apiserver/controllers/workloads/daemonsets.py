"""Keeps one pod of each DaemonSet on every node that it fits, and rolls updates through them."""

from collections.abc import Hashable, Iterable
from itertools import chain
from typing import NamedTuple, cast

from kubejam_apiserver.controllers.actions import update_status
from kubejam_apiserver.controllers.scheduler.placement import Placement
from kubejam_apiserver.controllers.summaries import REQUIRED, Key, Node, Pod
from kubejam_apiserver.controllers.workloads.history import REVISION_LABEL, History, revision_name
from kubejam_apiserver.controllers.workloads.ledger import Ledger
from kubejam_apiserver.controllers.workloads.pod_owner import MOST_PODS_PER_SYNC, PodOwner, pod_from_template
from kubejam_apiserver.resources.budgets import scaled
from kubejam_wire.kube.objects import Object, dig

_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}
_TOLERATED_ON_HOST_NETWORK = {"network-unavailable": "NoSchedule"}
_COUNTS = (
    "desiredNumberScheduled",
    "currentNumberScheduled",
    "numberMisscheduled",
    "numberReady",
    "updatedNumberScheduled",
    "numberAvailable",
)
"""The fields of the status. Each is also the name of the group of nodes that it counts."""


class _Basis(NamedTuple):
    digest: str
    rolling: Object | None
    """The limits of a rolling update, or None if pods are updated only when they are deleted."""


class _NodePlan(NamedTuple):
    groups: list[Hashable]
    """Besides the counts: a node is "missing" a pod, has "surplus" ones, has only an "outdated" one
    that is still available, or is "unavailable" and uses up the rolling update's allowance."""
    surplus: list[Pod]


class DaemonSets(PodOwner):
    resource = "daemonsets.apps"
    source = "daemonset-controller"

    async def start(self) -> None:
        self._nodes = await self.env.informer("nodes", Node)
        self._history = await History.open(self.env)
        await super().start()
        self._nodes.subscribe(self._on_node)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if not old or not new or (old.spec, old.metadata.labels) != (new.spec, new.metadata.labels):
            for daemon_set, ledger in self.ledgers.items():
                ledger.stale.add(key[1])
                self.queue.add(daemon_set)

    def unit_of(self, pod: Pod) -> str:
        return pod.node

    def slot_of(self, pod: Pod) -> str:
        return pod.node

    def all_units(self, obj: Object) -> Iterable[str]:
        return chain(super().all_units(obj), (name for _, name in self._nodes.objects))

    async def classify(self, obj: Object, ledger: Ledger, unit: str) -> None:
        ledger.file(unit, unit, (await self._plan(obj, ledger, unit)).groups)

    async def manage(self, obj: Object, ledger: Ledger) -> None:
        strategy = obj["spec"]["updateStrategy"]
        rolling = strategy["rollingUpdate"] if strategy["type"] == "RollingUpdate" else None
        basis = _Basis(await self._history.record(obj), rolling)
        await self.refresh(obj, ledger, basis)
        try:
            await self._change_pods(obj, ledger, basis)
        finally:
            await self.refresh(obj, ledger, basis)
            await self._report(obj, ledger)
        latest = revision_name(obj, basis.digest)
        await self._history.trim(obj, lambda name: name == latest or ledger.count(("revision", name)) > 0)

    async def _change_pods(self, obj: Object, ledger: Ledger, basis: _Basis) -> None:
        for node in ledger["surplus"][:MOST_PODS_PER_SYNC]:
            for pod in (await self._plan(obj, ledger, node)).surplus:
                await self.delete_pod(obj, pod)
        needing = list(ledger["missing"])
        if basis.rolling is not None:
            desired = ledger.count("desiredNumberScheduled")
            surge = scaled(basis.rolling.get("maxSurge", 0), desired, round_up=True)
            allowance = surge or scaled(basis.rolling.get("maxUnavailable", 0), desired, round_up=True)
            updating = ledger["outdated"][: max(0, allowance - ledger.count("unavailable"))]
            if surge:
                needing += updating
            else:
                for pod in [pod for node in updating for pod in self._pods_on(obj, node)]:
                    await self.delete_pod(obj, pod)
        for node in needing:
            if self.may_create(obj, ledger, node):
                await self.create_pod(obj, ledger, _pod(obj, basis.digest, node), node)

    async def _report(self, obj: Object, ledger: Ledger) -> None:
        status: Object = {field: ledger.count(field) for field in _COUNTS}
        status["numberUnavailable"] = status["desiredNumberScheduled"] - status["numberAvailable"]
        status["observedGeneration"] = obj["metadata"]["generation"]
        await update_status(self.owners.collection, obj, obj["status"] | status)

    def _pods_on(self, obj: Object, node: str) -> list[Pod]:
        """Return a DaemonSet's pods on one node, oldest first."""
        pods = self.children.index(_by_daemon_set_and_node)[obj["metadata"]["uid"], node]
        return sorted(pods.values(), key=lambda pod: (pod.metadata.creation_timestamp, pod.metadata.name))

    async def _plan(self, obj: Object, ledger: Ledger, name: str) -> _NodePlan:
        digest, rolling = cast(tuple[_Basis], ledger.basis)[0]
        pods = self._pods_on(obj, name)
        node = self._nodes.objects.get(("", name))
        spec = _pod_spec(obj)
        placement = Placement(spec)
        # A NoSchedule taint keeps new pods away, but leaves one that is already there.
        may_stay = (
            node and spec.get("nodeName", name) == name and not placement.obstacle(node, ("NoExecute",))
        )
        wanted = node and may_stay and not placement.obstacle(node)

        available = [pod for pod in pods if await self.is_available(obj, ledger, pod)]
        active = [pod for pod in pods if pod.active]
        new = [pod for pod in active if rolling is None or _hash_of(pod) == digest]
        old = [pod for pod in active if pod not in new]
        serving = bool(new) and new[0] in available
        outdated = not new and any(pod in available for pod in old)
        surges = dig(rolling, "maxSurge") not in (None, 0, "0%")
        surplus = [pod for pod in pods if pod.finished or not may_stay]
        if wanted:
            surplus += new[1:] + [pod for pod in old if serving or (not surges and pod not in available)]
        surplus = [pod for pod in surplus if pod.metadata.deletion_timestamp is None]

        placed = pods[0] if wanted and pods else None
        memberships = {
            "desiredNumberScheduled": wanted,
            "currentNumberScheduled": placed,
            "numberMisscheduled": node and pods and not wanted,
            "numberReady": placed and placed.ready,
            "updatedNumberScheduled": placed and _hash_of(placed) == digest,
            "numberAvailable": placed in available,
            "missing": wanted and (not pods or (surges and old == pods and not outdated)),
            "surplus": surplus,
            "outdated": wanted and outdated,
            "unavailable": wanted and not serving and not outdated,
        }
        revisions = {("revision", revision_name(obj, _hash_of(pod))) for pod in pods}
        return _NodePlan([*(group for group, holds in memberships.items() if holds), *revisions], surplus)


def _by_daemon_set_and_node(pod: Pod) -> list[Hashable]:
    owner = pod.metadata.controller
    return [(owner.uid, pod.node)] if owner and owner.kind == "DaemonSet" else []


def _hash_of(pod: Pod) -> str:
    return pod.metadata.labels.get(REVISION_LABEL, "")


def _pod_spec(daemon_set: Object) -> Object:
    """Return the template's spec with the tolerations that every daemon gets."""
    spec: Object = daemon_set["spec"]["template"]["spec"]
    tolerated = _TOLERATED | (_TOLERATED_ON_HOST_NETWORK if spec.get("hostNetwork") else {})
    added = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for key, effect in tolerated.items()
    ]
    own = spec.get("tolerations", [])
    return spec | {"tolerations": own + [toleration for toleration in added if toleration not in own]}


def _pod(daemon_set: Object, digest: str, node: str) -> Object:
    """Return a pod whose affinity leaves the scheduler only the one node."""
    pod = pod_from_template(daemon_set, daemon_set["spec"]["template"] | {"spec": _pod_spec(daemon_set)})
    pod["metadata"]["labels"][REVISION_LABEL] = digest
    if generation := dig(daemon_set, "metadata", "annotations", "deprecated.daemonset.template.generation"):
        pod["metadata"]["labels"]["pod-template-generation"] = generation
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity[REQUIRED] = {"nodeSelectorTerms": [term]}
    return pod
