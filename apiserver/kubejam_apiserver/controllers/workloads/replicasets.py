"""Keeps as many pods as each ReplicaSet asks for."""

from kubejam_apiserver.controllers.actions import delete
from kubejam_apiserver.controllers.summaries import Key, Pod
from kubejam_apiserver.controllers.workloads.owner import PodOwner
from kubejam_apiserver.controllers.workloads.pods import create_pod, pod_from_template
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object

_CHANGED_PER_SYNC = 500
_RETRY_AFTER_REFUSAL = 5.0


class ReplicaSets(PodOwner):
    resource = "replicasets.apps"

    async def reconcile(self, key: Key, obj: Object, owned: list[Pod]) -> Object:
        spec, active = obj["spec"], [pod for pod in owned if pod.active]
        wanted_labels = spec["template"]["metadata"].get("labels", {}).items()
        status: Object = {
            "replicas": len(active),
            "fullyLabeledReplicas": sum(wanted_labels <= pod.metadata.labels.items() for pod in active),
            "readyReplicas": sum(pod.ready for pod in active),
            "availableReplicas": len(self.available(key, obj, active)),
        }
        for pod in sorted(active, key=_worth_keeping)[spec["replicas"] :][:_CHANGED_PER_SYNC]:
            await delete(self.children.collection, pod)
        try:
            for _ in range(min(spec["replicas"] - len(active), _CHANGED_PER_SYNC)):
                await create_pod(self.env, obj, pod_from_template(obj, spec["template"]))
        except StatusError as error:
            status["conditions"] = list(obj["status"].get("conditions", ()))
            set_condition(status, "ReplicaFailure", "True", reason="FailedCreate", message=str(error))
            self.queue.add_after(key, _RETRY_AFTER_REFUSAL)
        return status


def _worth_keeping(pod: Pod) -> tuple[bool, bool, bool, str]:
    """Sorts first what is furthest along, and then what is oldest."""
    return (
        not pod.spec.node_name,
        pod.status.phase != "Running",
        not pod.ready,
        pod.metadata.creation_timestamp,
    )
