"""Keeps as many pods as each ReplicaSet asks for."""

from kubejam_apiserver.controllers.actions import update_status
from kubejam_apiserver.controllers.workloads.ledger import Ledger
from kubejam_apiserver.controllers.workloads.pod_owner import (
    MOST_PODS_PER_SYNC,
    PodOwner,
    deletion_order,
    pod_from_template,
)
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, condition, dig

_COUNTS = ("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas")
"""The fields of the status. Each is also the name of the group of pods that it counts."""


class ReplicaSets(PodOwner):
    resource = "replicasets.apps"
    source = "replicaset-controller"

    async def classify(self, obj: Object, ledger: Ledger, unit: str) -> None:
        pod = self.pod_named(obj, unit)
        if pod is None or not pod.active:
            ledger.file(unit)
            return
        fully_labeled = _template_labels(obj).items() <= pod.metadata.labels.items()
        counted = (True, fully_labeled, pod.ready, await self.is_available(obj, ledger, pod))
        ledger.file(
            unit, deletion_order(pod), [g for g, holds in zip(_COUNTS, counted, strict=True) if holds]
        )

    async def manage(self, obj: Object, ledger: Ledger) -> None:
        await self.refresh(obj, ledger, _template_labels(obj))
        surplus = ledger.count("replicas") - obj["spec"]["replicas"]
        try:
            for *_, name in ledger["replicas"][: max(0, min(surplus, MOST_PODS_PER_SYNC))]:
                if pod := self.pod_named(obj, name):
                    await self.delete_pod(obj, pod)
            if surplus < 0 and self.may_create(obj, ledger):
                for _ in range(min(-surplus, MOST_PODS_PER_SYNC)):
                    await self.create_pod(obj, ledger, pod_from_template(obj, obj["spec"]["template"]))
        except StatusError as error:
            reason = "FailedCreate" if surplus < 0 else "FailedDelete"
            await self._report(obj, ledger, {"reason": reason, "message": str(error)})
            raise
        await self._report(obj, ledger, None)

    async def _report(self, obj: Object, ledger: Ledger, failure: dict[str, str] | None) -> None:
        await self.refresh(obj, ledger, _template_labels(obj))
        status: Object = {field: ledger.count(field) for field in _COUNTS}
        status["observedGeneration"] = obj["metadata"]["generation"]
        conditions = obj["status"].get("conditions", ())
        status["conditions"] = [c for c in conditions if failure or c["type"] != "ReplicaFailure"]
        # The first message stays. Later ones can differ by a generated name, and each would be a write.
        if failure and not condition(obj, "ReplicaFailure"):
            set_condition(status, "ReplicaFailure", "True", **failure)
        await update_status(self.owners.collection, obj, status)


def _template_labels(obj: Object) -> dict[str, str]:
    return dig(obj, "spec", "template", "metadata", "labels") or {}
