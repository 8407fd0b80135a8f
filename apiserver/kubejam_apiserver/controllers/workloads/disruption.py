"""Keeps each PodDisruptionBudget's count of how many of its pods may be evicted."""

from copy import deepcopy

from kubejam_apiserver.controllers import labels
from kubejam_apiserver.controllers.actions import edit, fetch, key_of
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import Key, Owner, Pod
from kubejam_apiserver.registry.eviction import BUDGETS, set_allowance
from kubejam_apiserver.resources.budgets import scaled
from kubejam_wire.kube.objects import Object, dig

_DELETION_TIMEOUT = 120


class DisruptionBudgets(Controller):
    async def start(self) -> None:
        self._budgets = await self.env.informer(BUDGETS, Selecting)
        self._pods = await self.env.informer("pods", Pod)
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._events = self.env.recorder("controllermanager")
        self._budgets.subscribe(lambda key, old, new: self._queue.add(key))
        self._pods.subscribe(self._on_pod)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        if old and new and (old.metadata, old.ready) == (new.metadata, new.ready):
            return
        for pod in filter(None, (old, new)):
            for budget in labels.selecting(self._budgets, pod.metadata):
                self._queue.add(budget)

    async def _sync(self, key: Key) -> None:
        budget = await fetch(self._budgets.collection, key)
        if budget is None or key not in self._budgets.objects:
            return
        pods = labels.selected(self._pods.index(labels.by_label), self._budgets.objects[key])
        self._queue.pace(key, len(pods))
        if not pods:
            await self._events.normal(budget, "NoPods", "No matching pods found")
        updated = deepcopy(budget)
        try:
            expected, desired = await self._targets(budget, pods)
        except (LookupError, ValueError) as error:
            message = f"Failed to calculate the number of expected pods: {error}"
            await self._events.warning(budget, "CalculateExpectedPodCountFailed", message)
            set_allowance(updated, 0, str(error))
        else:
            disrupted = self._awaiting_deletion(budget, pods)
            staying = (pod for pod in pods if not pod.metadata.deletion_timestamp)
            healthy = sum(pod.ready and pod.metadata.name not in disrupted for pod in staying)
            updated["status"] |= {
                "observedGeneration": budget["metadata"]["generation"],
                "expectedPods": expected,
                "desiredHealthy": desired,
                "currentHealthy": healthy,
                "disruptedPods": disrupted,
            }
            set_allowance(updated, max(0, healthy - desired) if expected else 0)
        if self._budgets.collection.decode(updated) != budget:
            # With the fetched resourceVersion, this conflicts with an eviction that happened meanwhile.
            await edit(self._budgets.collection, key, lambda current: current.update(updated), "status")

    def _awaiting_deletion(self, budget: Object, pods: list[Pod]) -> dict[str, str]:
        """Return the entries of `disruptedPods` whose eviction was granted and is still under way."""
        granted = budget["status"].get("disruptedPods", {})
        awaited = {}
        for meta in (pod.metadata for pod in pods):
            if meta.name in granted and not meta.deletion_timestamp:
                left = _DELETION_TIMEOUT - self.env.clock.since(meta.uid, "eviction", granted[meta.name])
                if left > 0:
                    awaited[meta.name] = granted[meta.name]
                    self._queue.add_after(key_of(budget), left)
        return awaited

    async def _targets(self, budget: Object, pods: list[Pod]) -> tuple[int, int]:
        """Return how many pods are expected, and how many of them must be healthy."""
        spec = budget["spec"]
        if "maxUnavailable" in spec:
            expected = await self._replicas(budget, pods)
            return expected, max(0, expected - scaled(spec["maxUnavailable"], expected, round_up=True))
        if "minAvailable" not in spec:
            return 0, 0
        if isinstance(spec["minAvailable"], int):
            return len(pods), spec["minAvailable"]
        expected = await self._replicas(budget, pods)
        return expected, scaled(spec["minAvailable"], expected, round_up=True)

    async def _replicas(self, budget: Object, pods: list[Pod]) -> int:
        """Return the replicas that the pods' controllers ask for, so that a missing pod counts as down."""
        namespace = budget["metadata"]["namespace"]
        replicas = {}
        for owner, pod in {pod.metadata.controller: pod for pod in pods}.items():
            if owner is not None:
                uid, count = await self._scale_of(namespace, owner, pod)
                replicas[uid] = count
        return sum(replicas.values())

    async def _scale_of(self, namespace: str, owner: Owner, pod: Pod) -> tuple[str, int]:
        """Return the UID and the replicas of a pod's controller, or of the Deployment above that."""
        resource = self.env.registry.catalog.by_kind(owner.api_version, owner.kind)
        if resource is not None and "scale" not in resource.subresources:
            raise LookupError(f"{resource.name} does not implement the scale subresource")
        obj = resource and await fetch(await self.env.registry.collection(resource), (namespace, owner.name))
        if not resource or not obj or obj["metadata"]["uid"] != owner.uid:
            raise LookupError(f'found no controllers for pod "{pod.metadata.name}"')
        for above in obj["metadata"].get("ownerReferences", ()):
            if above.get("controller") and (owner.kind, above["kind"]) == ("ReplicaSet", "Deployment"):
                deployment = Owner(above["apiVersion"], above["kind"], above["name"], above["uid"])
                return await self._scale_of(namespace, deployment, pod)
        return owner.uid, dig(obj, *resource.rules.scale.wanted) or 0
