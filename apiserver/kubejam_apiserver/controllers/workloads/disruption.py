"""Keeps each PodDisruptionBudget's count of how many of its pods may be evicted."""

from kubejam_apiserver.controllers.actions import edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Pod, Summary
from kubejam_apiserver.registry.eviction import BUDGETS, covers
from kubejam_apiserver.resources.kinds.workloads import check_amount, scaled
from kubejam_wire.kube.objects import Object, dig


class DisruptionBudgets(Controller):
    async def start(self) -> None:
        self._queue = self.env.queue(self._sync)
        self._budgets = await self.env.informer(BUDGETS, Summary)
        self._pods = await self.env.informer("pods", Pod)
        self._budgets.subscribe(lambda key, old, new: self._queue.add(key))
        self._pods.subscribe(self._on_pod)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        for budget in self._budgets.in_namespace(key[0]):
            self._queue.add(budget)

    async def _sync(self, key: Key) -> None:
        if (budget := await fetch(self._budgets.collection, key)) is None:
            return
        spec, every = budget["spec"], self._pods.in_namespace(key[0]).values()
        pods = [pod for pod in every if covers(budget, pod.metadata.labels)]
        amount = spec.get("maxUnavailable", spec.get("minAvailable", 0))
        if any(check_amount("", amount)):
            return
        absolute = isinstance(amount, int) and "maxUnavailable" not in spec
        expected = len(pods) if absolute else await self._expected(pods)
        desired = scaled(amount, expected, round_up=True)
        if "maxUnavailable" in spec:
            desired = max(0, expected - desired)
        healthy = sum(pod.ready and pod.active for pod in pods)
        status: Object = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "desiredHealthy": desired,
            "currentHealthy": healthy,
            "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
        }
        if status != budget["status"]:
            await edit(self._budgets.collection, key, lambda obj: obj.update(status=status), "status")

    async def _expected(self, pods: list[Pod]) -> int:
        """The replicas that the pods' controllers ask for, so that a missing pod counts as down."""
        total = 0
        for owner in {pod.metadata.controller for pod in pods} - {None}:
            assert owner is not None
            if resource := self.env.registry.catalog.by_kind(owner.api_version, owner.kind):
                collection = await self.env.registry.collection(resource)
                replicas = dig(
                    await fetch(collection, (pods[0].metadata.namespace, owner.name)), "spec", "replicas"
                )
                total += replicas if isinstance(replicas, int) else 0
        return total
