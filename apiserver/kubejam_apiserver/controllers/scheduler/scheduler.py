"""Binds each pod to a node, or says on the pod why none fits.

By default only node selectors, required node affinity, taints and the number of pods count, and
pods go to the nodes in turn. With full scheduling, so does everything else that a pod can ask for.
Both run the same code: the default simply leaves the other fields out of every pod's spec.
"""

from collections.abc import Hashable
from functools import partial

import msgspec

from kubejam_apiserver.controllers.actions import acting_user, disrupt, edit, fetch, ignoring, key_of
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.scheduler.attempt import Attempt, Failure
from kubejam_apiserver.controllers.scheduler.candidates import CandidateCache
from kubejam_apiserver.controllers.scheduler.claims import ClaimPlanner
from kubejam_apiserver.controllers.scheduler.preemption import Preemption
from kubejam_apiserver.controllers.scheduler.topology import has_topology_rules
from kubejam_apiserver.controllers.scheduler.usage import Demands, Usage
from kubejam_apiserver.controllers.scheduler.waiting import Group, WaitingPods
from kubejam_apiserver.controllers.summaries import Key, Node, Pod, Summary, pinned_node
from kubejam_apiserver.registry.binding import bind
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.objects import Object, condition, dig
from kubejam_wire.kube.ratelimit import Backoff

NAME = "default-scheduler"

_AFTER_ERROR = Backoff(1, 60)

# What a parked group can wait for, besides a change to one node or to one claim.
_ANY_NODE = "any node"
_ANY_POD = "any pod"
_ANY_VOLUME = "any volume"


class Scheduler(Controller):
    async def start(self) -> None:
        self._is_full = self.env.settings.full_scheduling
        self._pods = await self.env.informer("pods", Pod)
        self._nodes = await self.env.informer("nodes", Node)
        self._usage = Usage(await self.env.informer("namespaces", Summary))
        self._candidates = CandidateCache(self._nodes)
        self._claims: ClaimPlanner | None = None
        self._node_changes = 0
        self._errors: dict[Key, int] = {}
        self._events = self.env.recorder(NAME)
        self._retries = self.env.queue(self._retry)
        self._waiting = WaitingPods(partial(self.env.queue(self._take_turn).add, None))
        self._nodes.subscribe(self._on_node)
        self.env.follow(self._pods.collection, self._on_pod)

    def _on_node(self, key: Key, old: Node | None, new: Node | None) -> None:
        if _offer(old) != _offer(new):
            self._node_changes += 1
            self._candidates.forget(key[1])
            self._wake_for_node(key[1])
            self._waiting.wake(_ANY_POD)

    def _on_pod(self, event_type: str, record: Record) -> None:
        """Account for a pod. The informer has seen this change already."""
        key = record.namespace, record.name
        pod = self._pods.objects.get(key)
        whole = record.decode() if self._is_full else {}
        # A pod that has preempted others holds its place while they terminate.
        node = (
            ""
            if pod is None or pod.finished
            else pod.spec.node_name or dig(whole, "status", "nominatedNodeName")
        )
        before = self._usage.place_of(key)
        after = (node, Demands.of(pod.metadata, whole.get("spec", {}))) if pod and node else None
        self._usage.move(key, after)
        if before != after:
            self._waiting.wake(_ANY_POD)
            if before and (not after or (before[0], before[1].requests) != (after[0], after[1].requests)):
                self._wake_for_node(before[0])
        if pod is not None and _needs_node(pod):
            self._waiting.push(key, dig(whole, "spec", "priority") or 0)
        else:
            self._waiting.unpark(key)
            self._errors.pop(key, None)

    def _wake_for_node(self, node: str) -> None:
        self._waiting.wake(_ANY_NODE, node)
        self._waiting.wake(("", node), node)

    async def _take_turn(self, _: None) -> None:
        """Try the next pod. If a write for it is refused, that pod backs off and the others go on."""
        if (key := self._waiting.pop()) is None:
            return
        pod = None
        try:
            if pod := await fetch(self._pods.collection, key):
                await self._schedule(key, pod)
        except StatusError as error:
            self._waiting.unpark(key)
            self._retries.add_after(key, _AFTER_ERROR.delay(self._errors.get(key, 0)))
            self._errors[key] = self._errors.get(key, 0) + 1
            if pod is not None:
                await self._events.warning(pod, "FailedScheduling", str(error))

    async def _retry(self, key: Key) -> None:
        if key in self._errors:
            self._waiting.push(key, 0)

    async def _schedule(self, key: Key, pod: Object) -> None:
        claims = await self._planner_for(pod)
        summary = self._pods.objects.get(key)
        if summary is None or not _needs_node(summary) or pod["spec"].get("nodeName"):
            return
        spec = pod["spec"] if self._is_full else _basic_spec(pod["spec"])
        binding_claims = claims if self._is_full else None
        demands = Demands.of(summary.metadata, spec)
        volume_obstacle = partial(binding_claims.obstacle, key) if binding_claims else None
        candidates = self._candidates.for_pod(spec)
        attempt = Attempt(demands, spec, candidates, self._nodes.objects, self._usage, volume_obstacle)
        claim_keys = binding_claims.claim_keys(key) if binding_claims else []
        shape = self._shape(demands, spec, claim_keys)
        group = self._waiting.group(shape) or Group(shape, demands.priority)

        nomination = self._usage.place_of(key)
        self._usage.move(key, None)
        problem = binding_claims and binding_claims.problem(key)
        outcome = attempt.refuse(problem) if problem else self._decide(key, attempt, group)
        self._usage.move(key, nomination)

        if outcome is None:
            self._waiting.park(key, group, group.topics)
            await self._report(pod, group.message, None)
        elif isinstance(outcome, Failure):
            self._park(key, group, outcome, [_node_topic(spec), *claim_keys], bool(claim_keys))
            await self._report(pod, outcome.message, outcome.preemption)
        elif claims and not await claims.reserve(key, outcome) and self._is_full:
            # The pod is tried again when its claims are bound, and their volumes then lead it here.
            self._park(key, group, Failure("", set()), [_node_topic(spec), *claim_keys], True)
        else:
            await self._bind(pod, outcome.metadata.name)

    def _decide(self, key: Key, attempt: Attempt, group: Group) -> Node | Failure | None:
        """Choose a node. None means that the reason why the pod's group is parked still holds."""
        may_preempt = any(priority < group.priority for priority in self._usage.priorities)
        is_news = key not in group.pods and group.node_changes != self._node_changes
        if group.changed_nodes is not None and not is_news and not (may_preempt and group.changed_nodes):
            found = attempt.may_fit_any(group.changed_nodes)
            if found is not True:
                return found or None
        return attempt.search(compares=self._is_full)

    def _shape(self, demands: Demands, spec: Object, claims: list[Key]) -> bytes:
        """Return a value that is equal for pods that fit the same nodes."""
        fields = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "preemptionPolicy")
        asked = [demands.priority, demands.requests, demands.host_ports, claims, *map(spec.get, fields)]
        if has_topology_rules(spec) or self._usage.repelling:
            asked += [demands.meta.namespace, demands.meta.labels]
        return msgspec.json.encode(asked)

    def _park(
        self, key: Key, group: Group, failure: Failure, topics: list[Hashable], has_claims: bool
    ) -> None:
        if failure.preemption or not self._nodes.objects:  # What was found holds for this pod alone.
            self._waiting.unpark(key)
            group = Group(msgspec.json.encode(key), group.priority)
        group.message = failure.message
        group.node_changes = self._node_changes
        group.changed_nodes = set()
        topics += [_ANY_POD] * ("pods" in failure.causes) + [_ANY_VOLUME] * has_claims
        self._waiting.park(key, group, set(topics))

    async def _planner_for(self, pod: Object) -> ClaimPlanner | None:
        """Return the planner of claims if the pod has any. It starts when a pod first needs it."""
        volumes = pod["spec"].get("volumes", ())
        if not any("persistentVolumeClaim" in volume or "ephemeral" in volume for volume in volumes):
            return None
        if self._claims is None:
            planner = ClaimPlanner()
            await planner.start(self.env, lambda claim: self._waiting.wake(claim or _ANY_VOLUME))
            self._claims = planner
        return self._claims

    async def _bind(self, pod: Object, node: str) -> None:
        namespace, name = key_of(pod)
        binding = {"metadata": {"name": name, "uid": pod["metadata"]["uid"]}, "target": {"name": node}}
        self._candidates.note_use(node)
        with ignoring(404, 409):
            pods = self._pods.collection
            write = Write(subresource="binding", user=acting_user.get())
            asked = binding | {"kind": "Binding", "apiVersion": "v1"}
            await bind(pods, namespace, await pods.admit(namespace, asked, write))
            if self._is_full:  # The Event adds a quarter to the cost of a pod.
                await self._events.normal(
                    pod, "Scheduled", f"Successfully assigned {namespace}/{name} to {node}"
                )

    async def _report(self, pod: Object, message: str, preemption: Preemption | None) -> None:
        def mark(current: Object) -> None:
            if not current["spec"].get("nodeName"):
                set_condition(
                    current["status"], "PodScheduled", "False", reason="Unschedulable", message=message
                )
                current["status"]["nominatedNodeName"] = nominated
                if entry := condition(current, "PodScheduled"):
                    entry["observedGeneration"] = current["metadata"].get("generation")

        nominated = preemption.node if preemption else None
        reported = dig(condition(pod, "PodScheduled"), "message"), pod["status"].get("nominatedNodeName")
        if message and reported != (message, nominated):
            await edit(self._pods.collection, key_of(pod), mark, "status")
            await self._events.warning(pod, "FailedScheduling", message)
        for victim in preemption.victims if preemption else ():
            await self._preempt(victim.meta.key, pod, nominated)

    async def _preempt(self, key: Key, preemptor: Object, node: str | None) -> None:
        summary = self._pods.objects.get(key)
        if summary is None or summary.metadata.deletion_timestamp:
            return
        if not summary.spec.node_name:  # It only held a place there.
            await edit(
                self._pods.collection, key, lambda pod: pod["status"].pop("nominatedNodeName", None), "status"
            )
        elif victim := await fetch(self._pods.collection, key):
            message = f"{NAME}: preempting to accommodate a higher priority pod"
            await disrupt(self._pods.collection, summary, "PreemptionByScheduler", message)
            await self._events.normal(
                victim, "Preempted", f"Preempted by pod {preemptor['metadata']['uid']} on node {node}"
            )


def _basic_spec(spec: Object) -> Object:
    affinity = {"nodeAffinity": dig(spec, "affinity", "nodeAffinity")}
    return {
        "nodeSelector": spec.get("nodeSelector"),
        "tolerations": spec.get("tolerations", ()),
        "affinity": affinity,
    }


def _node_topic(spec: Object) -> Hashable:
    pinned = pinned_node(spec.get("affinity"))
    return ("", pinned) if pinned else _ANY_NODE


def _offer(node: Node | None) -> object:
    return node and (node.spec, node.metadata.labels, node.status.allocatable)


def _needs_node(pod: Pod) -> bool:
    is_unplaced = not pod.spec.node_name and not pod.spec.scheduling_gates
    return is_unplaced and pod.active and pod.spec.scheduler_name == NAME
