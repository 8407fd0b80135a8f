"""Notices nodes that have stopped heartbeating, and keeps each node's taints true to its state.

A heartbeat is a write to the node's Lease, or a new `lastHeartbeatTime` in its status. It counts
from when this controller sees it, so the node's own clock does not matter.
"""

from collections.abc import Iterable

from kubejam_apiserver.controllers.actions import edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.taints import NOT_READY, UNREACHABLE, UNSCHEDULABLE
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import HEARTBEAT_ANNOTATION, LEASE_NAMESPACE, Object, condition, timestamp

_MONITOR_PERIOD = 5.0
_STARTUP_GRACE = 60.0
_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
_TAINT_BY_READINESS = {"False": NOT_READY, "Unknown": UNREACHABLE}
_OWN_TAINTS = (NOT_READY, UNREACHABLE, UNSCHEDULABLE)


class NodeLifecycle(Controller):
    async def start(self) -> None:
        self._heard: dict[str, float] = {}
        self._all_down = False
        self._taint_queue = self.env.queue(self._sync_taints)
        self._silent_queue = self.env.queue(self._mark_unknown)
        self._pod_queue = self.env.queue(self._mark_pod_not_ready)
        self._nodes = await self.env.informer("nodes", Node)
        self._pods = await self.env.informer("pods", Pod)
        self._nodes.subscribe(self._on_node)
        leases = await self.env.registry.named("leases.coordination.k8s.io")
        leases.storage.follow(self._on_lease)
        self.env.tasks.spawn(self._monitor())

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if new is None:
            del self._heard[key[1]]
            return
        if old is None or _heartbeat(old) != _heartbeat(new):
            self._heard[key[1]] = self.env.clock.emulated.now()
        if old is None or old.spec != new.spec or _readiness(old) != _readiness(new):
            self._taint_queue.add(key)
        if old is not None and old.ready and not new.ready:
            for pod_key, pod in self._pods.objects.items():
                if pod.spec.node_name == key[1] and pod.ready:
                    self._pod_queue.add(pod_key)

    def _on_lease(self, event_type: str, record: Record) -> None:
        if event_type != "DELETED" and record.namespace == LEASE_NAMESPACE and record.name in self._heard:
            self._heard[record.name] = self.env.clock.emulated.now()

    def _silent(self, node: Node) -> bool:
        grace = self.env.settings.node_grace_period if node.readiness else _STARTUP_GRACE
        overdue = self.env.clock.emulated.now() - self._heard[node.metadata.name] > grace
        return overdue and _readiness(node) != "Unknown"

    async def _monitor(self) -> None:
        while True:
            await self.env.clock.emulated.sleep(_MONITOR_PERIOD)
            nodes = self._nodes.objects
            silent = {key for key, node in nodes.items() if self._silent(node)}
            # With every node down the fault is likely the control plane's, so nothing is evicted.
            all_down = not any(node.ready and key not in silent for key, node in nodes.items())
            if all_down != self._all_down:
                self._all_down = all_down
                for key in nodes:
                    self._taint_queue.add(key)
            for key in silent:
                self._silent_queue.add(key)

    async def _mark_unknown(self, key: Key) -> None:
        if (summary := self._nodes.objects.get(key)) is None or not self._silent(summary):
            return
        await edit(self._nodes.collection, key, _set_unknown, "status")
        if node := await fetch(self._nodes.collection, key):
            message = f"Node {key[1]} status is now: NodeNotReady"
            await self.env.recorder("node-controller").normal(node, "NodeNotReady", message)

    async def _sync_taints(self, key: Key) -> None:
        if (summary := self._nodes.objects.get(key)) is None:
            return
        wanted = [(UNSCHEDULABLE, "NoSchedule")] if summary.spec.unschedulable else []
        if summary.readiness is None:  # It keeps the taint that it was admitted with.
            wanted.append((NOT_READY, "NoSchedule"))
        elif taint_key := _TAINT_BY_READINESS.get(summary.readiness.status):
            wanted.append((taint_key, "NoSchedule"))
            if not self._all_down and any(other.ready for other in self._nodes.objects.values()):
                wanted.append((taint_key, "NoExecute"))
        if _with_taints(summary.spec.taints, wanted) != list(summary.spec.taints):
            await edit(self._nodes.collection, key, lambda node: _set_taints(node, wanted))

    async def _mark_pod_not_ready(self, key: Key) -> None:
        def mark(pod: Object) -> None:
            set_condition(pod["status"], "Ready", "False")

        await edit(self._pods.collection, key, mark, "status")


def _readiness(node: Node) -> str | None:
    return None if node.readiness is None else node.readiness.status


def _heartbeat(node: Node) -> object:
    posted = node.readiness and node.readiness.last_heartbeat_time
    return posted, node.metadata.annotations.get(HEARTBEAT_ANNOTATION)


def _set_unknown(node: Object) -> None:
    for kind in _CONDITIONS:
        if posted := condition(node, kind):
            why = {"reason": "NodeStatusUnknown", "message": "Kubelet stopped posting node status."}
            why["lastHeartbeatTime"] = posted["lastHeartbeatTime"]
        else:
            why = {"reason": "NodeStatusNeverUpdated", "message": "Kubelet never posted node status."}
            why["lastHeartbeatTime"] = node["metadata"]["creationTimestamp"]
        set_condition(node["status"], kind, "Unknown", **why)


def _with_taints(taints: Iterable[Object], wanted: list[tuple[str, str]]) -> list[Object]:
    kept = [t for t in taints if t["key"] not in _OWN_TAINTS or (t["key"], t["effect"]) in wanted]
    present = {(taint["key"], taint["effect"]) for taint in kept}
    missing = (pair for pair in wanted if pair not in present)
    return kept + [{"key": key, "effect": effect, "timeAdded": timestamp()} for key, effect in missing]


def _set_taints(node: Object, wanted: list[tuple[str, str]]) -> None:
    node["spec"]["taints"] = _with_taints(node["spec"].get("taints", ()), wanted)
