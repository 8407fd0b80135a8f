"""A Deployment's status: the sums over its ReplicaSets, and its conditions."""

from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.controllers.workloads.rollout import Limits
from kubejam_wire.kube.objects import Object, condition, timestamp

_SUMS = ("replicas", "readyReplicas", "availableReplicas")
_NO_DEADLINE = 2**31 - 1
_COMPLETE = "NewReplicaSetAvailable"
_TIMED_OUT = "ProgressDeadlineExceeded"
_PAUSED = "DeploymentPaused"
_AVAILABILITY = {
    True: ("True", "MinimumReplicasAvailable", "Deployment has minimum availability."),
    False: ("False", "MinimumReplicasUnavailable", "Deployment does not have minimum availability."),
}


class DeploymentStatus:
    """Builds the next status during one sync. The progress deadline counts from a stored time."""

    def __init__(self, deployment: Object, clock: ControllerClock) -> None:
        self.fields: Object = deployment["status"] | {
            "conditions": list(deployment["status"].get("conditions", ()))
        }
        self._deployment = deployment
        self._clock = clock
        self._deadline: int = deployment["spec"]["progressDeadlineSeconds"]

    def note_progress(self, status: str, reason: str, message: str) -> None:
        """Set the Progressing condition, and start the deadline again."""
        if self._deadline != _NO_DEADLINE:
            self._set("Progressing", status, reason, message, renew=status == "True")
            self._clock.forget(self._deployment["metadata"]["uid"], "progress")

    def summarize(self, new: Object | None, old: list[Object]) -> float | None:
        """Fill in the counts and conditions. Return the seconds until the deadline, if one is running."""
        sets = [new, *old] if new else old
        limits = Limits.of(self._deployment["spec"])
        self.fields |= {name: sum(rs["status"].get(name, 0) for rs in sets) for name in _SUMS}
        available = self.fields["availableReplicas"]
        self.fields |= {
            "observedGeneration": self._deployment["metadata"]["generation"],
            "updatedReplicas": new["status"]["replicas"] if new else 0,
            "unavailableReplicas": max(0, sum(rs["spec"]["replicas"] for rs in sets) - available),
        }
        self._set("Available", *_AVAILABILITY[available >= limits.replicas - limits.unavailable])
        if failure := next(filter(None, (condition(rs, "ReplicaFailure") for rs in sets)), None):
            self._set("ReplicaFailure", "True", failure.get("reason", ""), failure.get("message", ""))
        else:
            self._remove("ReplicaFailure")
        if self._deadline == _NO_DEADLINE:
            self._remove("Progressing")
            return None
        return self._follow_progress(new)

    def _follow_progress(self, new: Object | None) -> float | None:
        spec = self._deployment["spec"]
        now = self.fields
        reason = self._get("Progressing").get("reason")
        subject = f'Deployment "{self._deployment["metadata"]["name"]}"'
        if new is not None:
            subject = f'ReplicaSet "{new["metadata"]["name"]}"'
        if spec.get("paused"):
            if reason != _TIMED_OUT:
                self._set("Progressing", "Unknown", _PAUSED, "Deployment is paused")
            return None
        all_updated = new is not None and now["updatedReplicas"] == now["replicas"]
        if all_updated and reason == _COMPLETE:
            return None
        if all_updated and now["replicas"] == now["availableReplicas"] == spec["replicas"]:
            self._set("Progressing", "True", _COMPLETE, f"{subject} has successfully progressed.")
            return None
        if reason is None or _has_progressed(self._deployment["status"], now):
            self.note_progress("True", "ReplicaSetUpdated", f"{subject} is progressing.")
        elif reason == _PAUSED:
            self.note_progress("Unknown", "DeploymentResumed", "Deployment is resumed")
        elif reason in (_COMPLETE, _TIMED_OUT):
            return None
        updated_at = self._get("Progressing").get("lastUpdateTime")
        left = self._deadline - self._clock.since(self._deployment["metadata"]["uid"], "progress", updated_at)
        if left > 0:
            return left
        self._set("Progressing", "False", _TIMED_OUT, f"{subject} has timed out progressing.")
        return None

    def _get(self, kind: str) -> Object:
        return condition({"status": self.fields}, kind) or {}

    def _remove(self, kind: str) -> None:
        self.fields["conditions"] = [entry for entry in self.fields["conditions"] if entry["type"] != kind]

    def _set(self, kind: str, status: str, reason: str, message: str, *, renew: bool = False) -> None:
        """Set a condition, unless it has this status and reason already and need not be renewed."""
        old = self._get(kind)
        now = timestamp()
        if renew or (old.get("status"), old.get("reason")) != (status, reason):
            self._remove(kind)
            since = old.get("lastTransitionTime") if old.get("status") == status else now
            times = {"lastUpdateTime": now, "lastTransitionTime": since}
            entry = {"type": kind, "status": status, **times, "reason": reason, "message": message}
            self.fields["conditions"].append(entry)


def _has_progressed(before: Object, now: Object) -> bool:
    old_before = before.get("replicas", 0) - before.get("updatedReplicas", 0)
    growing = ("updatedReplicas", "readyReplicas", "availableReplicas")
    fewer_old: bool = now["replicas"] - now["updatedReplicas"] < old_before
    return fewer_old or any(now[name] > before.get(name, 0) for name in growing)
