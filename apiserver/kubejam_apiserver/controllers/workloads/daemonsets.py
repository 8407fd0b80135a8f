"""Keeps one pod of each DaemonSet on every node that it fits, and rolls updates through them."""

from collections import defaultdict

from kubejam_apiserver.controllers.actions import delete
from kubejam_apiserver.controllers.nodes.placement import Placement
from kubejam_apiserver.controllers.summaries import Key, Node, Pod
from kubejam_apiserver.controllers.workloads.history import REVISION_LABEL, record_revision, revision_name
from kubejam_apiserver.controllers.workloads.owner import PodOwner
from kubejam_apiserver.controllers.workloads.pods import create_pod, pod_from_template
from kubejam_apiserver.resources.kinds.scheduling import REQUIRED
from kubejam_apiserver.resources.kinds.workloads import scaled
from kubejam_wire.kube.objects import Object

_TOLERATED = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
    for effect, keys in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for key in keys
]


class DaemonSets(PodOwner):
    resource = "daemonsets.apps"

    async def start(self) -> None:
        self._nodes = await self.env.informer("nodes", Node)
        await super().start()
        self._nodes.subscribe(self._on_node)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if not old or not new or (old.spec, old.metadata.labels) != (new.spec, new.metadata.labels):
            for daemon_set in self.owners.objects:
                self.queue.add(daemon_set)

    async def reconcile(self, key: Key, obj: Object, owned: list[Pod]) -> Object:
        in_use = {revision_name(obj, pod.metadata.labels.get(REVISION_LABEL, "")) for pod in owned}
        digest = await record_revision(self.env, obj, in_use)
        template = obj["spec"]["template"]
        tolerations = template["spec"].get("tolerations", [])
        spec = template["spec"] | {
            "tolerations": tolerations + [t for t in _TOLERATED if t not in tolerations]
        }
        placement, nodes = Placement(spec), self._nodes.objects
        wanted = {name for (_, name), node in nodes.items() if not placement.obstacle(node)}
        on_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in sorted(owned, key=lambda pod: pod.metadata.creation_timestamp):
            node = nodes.get(("", pod.node))
            # A NoSchedule taint keeps new pods away, but leaves one that is there.
            if pod.finished or node is None or placement.obstacle(node, ("NoExecute",)):
                await self._delete(pod)
            on_node[pod.node].append(pod)
        available = {pod.metadata.uid for pod in self.available(key, obj, owned)}
        status = _status(wanted, on_node, digest, available)
        for name in await self._plan(obj, wanted, on_node, digest, available):
            await create_pod(self.env, obj, _pod(obj, template | {"spec": spec}, digest, name))
        return status

    async def _plan(
        self, obj: Object, wanted: set[str], on_node: dict[str, list[Pod]], digest: str, available: set[str]
    ) -> list[str]:
        """Delete the pods that can go now, and return the nodes that need a new one."""
        strategy = obj["spec"]["updateStrategy"]
        rolling = strategy["rollingUpdate"] if strategy["type"] == "RollingUpdate" else {}
        surge = scaled(rolling.get("maxSurge", 0), len(wanted), round_up=True)
        allowance = surge or scaled(rolling.get("maxUnavailable", 0), len(wanted), round_up=True)
        needing, outdated = [], []
        for name in sorted(wanted):
            active = [pod for pod in on_node[name] if pod.active]
            new = [pod for pod in active if not rolling or _is_at(pod, digest)]
            old = [pod for pod in active if pod not in new]
            serving = bool(new) and new[0].metadata.uid in available
            for pod in new[1:] + [p for p in old if serving or p.metadata.uid not in available]:
                await self._delete(pod)
            if not on_node[name]:
                needing.append(name)
            if not new and any(pod.metadata.uid in available for pod in old):
                outdated.append((name, old[0]))
            elif not serving:
                allowance -= 1
        for name, pod in outdated[: max(0, allowance)]:
            if surge:
                needing.append(name)
            else:
                await self._delete(pod)
        return needing

    async def _delete(self, pod: Pod) -> None:
        if pod.metadata.deletion_timestamp is None:
            await delete(self.children.collection, pod)


def _is_at(pod: Pod, digest: str) -> bool:
    return pod.metadata.labels.get(REVISION_LABEL) == digest


def _pod(daemon_set: Object, template: Object, digest: str, node: str) -> Object:
    """The scheduler binds it, and its affinity leaves only the one node."""
    pod = pod_from_template(daemon_set, template)
    pod["metadata"]["labels"][REVISION_LABEL] = digest
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity[REQUIRED] = {"nodeSelectorTerms": [term]}
    return pod


def _status(wanted: set[str], on_node: dict[str, list[Pod]], digest: str, available: set[str]) -> Object:
    oldest = {name: pods[0] for name, pods in on_node.items() if pods}
    placed = [pod for name, pod in oldest.items() if name in wanted]
    serving = sum(pod.metadata.uid in available for pod in placed)
    return {
        "desiredNumberScheduled": len(wanted),
        "currentNumberScheduled": len(placed),
        "numberMisscheduled": len(oldest) - len(placed),
        "numberReady": sum(pod.ready for pod in placed),
        "updatedNumberScheduled": sum(_is_at(pod, digest) for pod in placed),
        "numberAvailable": serving,
        "numberUnavailable": len(wanted) - serving,
    }
