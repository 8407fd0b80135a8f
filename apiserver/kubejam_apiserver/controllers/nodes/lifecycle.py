"""Notices nodes that have stopped heartbeating, and keeps each node's taints true to its state.

A heartbeat is a write to the node's Lease, or a new `lastHeartbeatTime` in its status. It counts
from when this controller sees it, so the node's own clock does not matter, and after a restart
every node has a whole grace period to reconnect.
"""

from collections.abc import Iterable

from kubejam_apiserver.controllers.actions import edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Node, Pod, by_node
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.taints import NOT_READY, UNREACHABLE, UNSCHEDULABLE
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import HEARTBEAT_ANNOTATION, LEASE_NAMESPACE, Object, condition, timestamp

_MONITOR_PERIOD = 5.0
_STARTUP_GRACE = 60.0
_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
_TAINT_BY_READINESS = {"False": NOT_READY, "Unknown": UNREACHABLE}
_TAINT_BY_PRESSURE = {
    "MemoryPressure": "node.kubernetes.io/memory-pressure",
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
    "NetworkUnavailable": "node.kubernetes.io/network-unavailable",
}


class NodeLifecycle(Controller):
    async def start(self) -> None:
        self._nodes = await self.env.informer("nodes", Node)
        self._pods = await self.env.informer("pods", Pod)
        leases = await self.env.registry.named("leases.coordination.k8s.io")
        self._clock = self.env.clock.emulated
        self._events = self.env.recorder("node-controller")
        self._pressures = _TAINT_BY_PRESSURE if self.env.settings.full_scheduling else {}
        self._last_heartbeat: dict[str, float] = {}
        self._ready: set[Key] = set()
        self._all_down = False
        self._taint_queue = self.env.queue(self._sync_taints)
        self._silent_queue = self.env.queue(self._mark_unknown)
        self._pod_queue = self.env.queue(self._mark_pod_not_ready)
        self._nodes.subscribe(self._on_node)
        self.env.follow(leases, self._on_lease)
        self.env.tasks.spawn(self._monitor())

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        self._ready.discard(key)
        if new is None:
            del self._last_heartbeat[key[1]]
            return
        if new.ready:
            self._ready.add(key)
        if old is None or _heartbeat(old) != _heartbeat(new):
            self._last_heartbeat[key[1]] = self._clock.now()
        if old is None or old.spec != new.spec or _states(old) != _states(new):
            self._taint_queue.add(key)
        has_failed = old.ready and not new.ready if old else _states(new).get("Ready") == "Unknown"
        for pod_key, pod in self._pods.index(by_node)[key[1]].items() if has_failed else ():
            if pod.ready:
                self._pod_queue.add(pod_key)

    def _on_lease(self, event_type: str, record: Record) -> None:
        is_heartbeat = event_type != "DELETED" and record.namespace == LEASE_NAMESPACE
        if is_heartbeat and record.name in self._last_heartbeat:
            self._last_heartbeat[record.name] = self._clock.now()

    def _is_silent(self, node: Node) -> bool:
        grace = self.env.settings.node_grace_period if node.readiness else _STARTUP_GRACE
        is_overdue = self._clock.now() - self._last_heartbeat[node.metadata.name] > grace
        return is_overdue and _states(node).get("Ready") != "Unknown"

    async def _monitor(self) -> None:
        while True:
            await self._clock.sleep(_MONITOR_PERIOD)
            # Reading the conditions of 5,000 nodes takes 30 ms, so only those without a recent beat are read.
            recent = self._clock.now() - min(self.env.settings.node_grace_period, _STARTUP_GRACE)
            late = [("", name) for name, time in self._last_heartbeat.items() if time < recent]
            silent = {key for key in late if self._is_silent(self._nodes.objects[key])}
            # With every node down the fault is likely the control plane's, so nothing is evicted.
            all_down = self._ready <= silent
            if all_down != self._all_down:
                self._all_down = all_down
                for key in self._nodes.objects:
                    self._taint_queue.add(key)
            for key in silent:
                self._silent_queue.add(key)

    async def _mark_unknown(self, key: Key) -> None:
        if (summary := self._nodes.objects.get(key)) is None or not self._is_silent(summary):
            return
        await edit(self._nodes.collection, key, _set_unknown, "status")
        if node := await fetch(self._nodes.collection, key):
            await self._events.normal(node, "NodeNotReady", f"Node {key[1]} status is now: NodeNotReady")

    async def _sync_taints(self, key: Key) -> None:
        if (summary := self._nodes.objects.get(key)) is None:
            return
        states = _states(summary)
        wanted = [
            (taint, "NoSchedule") for kind, taint in self._pressures.items() if states.get(kind) == "True"
        ]
        if summary.spec.unschedulable:
            wanted.append((UNSCHEDULABLE, "NoSchedule"))
        if "Ready" not in states:  # The node keeps the taint that admission gave it.
            wanted.append((NOT_READY, "NoSchedule"))
        elif taint_key := _TAINT_BY_READINESS.get(states["Ready"]):
            wanted.append((taint_key, "NoSchedule"))
            if self._ready and not self._all_down:
                wanted.append((taint_key, "NoExecute"))

        def retaint(node: Object) -> None:
            node["spec"]["taints"] = self._with_taints(node["spec"].get("taints", ()), wanted)

        if self._with_taints(summary.spec.taints, wanted) != list(summary.spec.taints):
            await edit(self._nodes.collection, key, retaint)

    def _with_taints(self, taints: Iterable[Object], wanted: list[tuple[str, str]]) -> list[Object]:
        """Return the taints with this controller's own replaced by the wanted keys and effects."""
        own = (NOT_READY, UNREACHABLE, UNSCHEDULABLE, *self._pressures.values())
        kept = [
            taint for taint in taints if taint["key"] not in own or (taint["key"], taint["effect"]) in wanted
        ]
        present = {(taint["key"], taint["effect"]) for taint in kept}
        missing = (pair for pair in wanted if pair not in present)
        return kept + [{"key": key, "effect": effect, "timeAdded": timestamp()} for key, effect in missing]

    async def _mark_pod_not_ready(self, key: Key) -> None:
        def mark(pod: Object) -> None:
            set_condition(pod["status"], "Ready", "False")

        await edit(self._pods.collection, key, mark, "status")


def _states(node: Node) -> dict[str, str]:
    return {entry.type: entry.status for entry in node.status.conditions}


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
