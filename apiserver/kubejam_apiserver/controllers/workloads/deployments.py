"""Rolls each Deployment out through ReplicaSets, one for each version of its template."""

from copy import deepcopy

from kubejam_apiserver.controllers.actions import create, delete, edit, fetch
from kubejam_apiserver.controllers.summaries import Key, Pod, Summary
from kubejam_apiserver.controllers.workloads.owner import Owner, template_hash
from kubejam_apiserver.controllers.workloads.pods import controller_reference
from kubejam_apiserver.controllers.workloads.rollout import Limits, Size, roll
from kubejam_apiserver.ownership.managers import LAST_APPLIED
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, condition, dig, timestamp

_HASH = "pod-template-hash"
_REVISION = "deployment.kubernetes.io/revision"
_COUNTS = ("replicas", "readyReplicas", "availableReplicas")
_POD_POLL = 0.5


class Deployments(Owner[Summary]):
    resource = "deployments.apps"

    async def start(self) -> None:
        self._progressed: dict[Key, float] = {}
        self._pods = await self.env.informer("pods", Pod)
        await self.follow(await self.env.informer("replicasets.apps", Summary))
        self.owners.subscribe(lambda key, old, new: new or self._progressed.pop(key, None))

    async def reconcile(self, key: Key, obj: Object, owned: list[Summary]) -> Object:
        spec, collection = obj["spec"], self.children.collection
        sets = [found for child in owned if (found := await fetch(collection, child.metadata.key))]
        sets.sort(key=_revision)
        new = next((rs for rs in sets if _template(rs) == spec["template"]), None)
        old = [rs for rs in sets if rs is not new]
        recreating = spec["strategy"]["type"] == "Recreate" and not spec.get("paused")
        if recreating and any(rs["spec"]["replicas"] or self._has_pods(rs) for rs in old):
            for rs in old:
                await self._scale(obj, rs, 0)
            self.queue.add_after(key, _POD_POLL)
        elif spec.get("paused"):
            running = [rs for rs in sets if rs["spec"]["replicas"]] or ([new] if new else sets[-1:])
            if len(running) == 1:
                await self._scale(obj, running[0], spec["replicas"])
        else:
            try:
                new = await self._promote(key, obj, new, old)
            except StatusError as error:
                if error.reason != "AlreadyExists":
                    raise
                return {**obj["status"], "collisionCount": obj["status"].get("collisionCount", 0) + 1}
            grown, shrunk = roll(Limits.of(spec), _size(new), [_size(rs) for rs in old])
            for rs, replicas in zip((new, *old), (grown, *shrunk), strict=True):
                await self._scale(obj, rs, replicas)
        await self._trim_history(obj, old)
        return self._status(key, obj, new, old)

    def _has_pods(self, rs: Object) -> bool:
        return any(not pod.finished for pod in self._pods.controlled_by(rs["metadata"]["uid"]))

    async def _promote(self, key: Key, obj: Object, new: Object | None, old: list[Object]) -> Object:
        """Give the template's ReplicaSet the highest revision, creating it if there is none."""
        revision = str(max(max(map(_revision, old), default=0) + 1, _revision(new) if new else 0))
        annotations = obj["metadata"].get("annotations", {}) | {_REVISION: revision}
        annotations.pop(LAST_APPLIED, None)
        ready_for = obj["spec"].get("minReadySeconds", 0)

        def inherit(rs: Object) -> None:
            rs["metadata"].setdefault("annotations", {}).update(annotations)
            rs["spec"]["minReadySeconds"] = ready_for

        if new is None:
            inherit(new := _replica_set(obj))
            new = await create(self.children.collection, key[0], new)
            self._progressed[key] = self.env.clock.now()
        elif not annotations.items() <= new["metadata"].get("annotations", {}).items() or (
            new["spec"].get("minReadySeconds", 0) != ready_for
        ):
            await edit(self.children.collection, (key[0], new["metadata"]["name"]), inherit)
        if dig(obj, "metadata", "annotations", _REVISION) != revision:

            def number(current: Object) -> None:
                current["metadata"].setdefault("annotations", {})[_REVISION] = revision

            await edit(self.owners.collection, key, number, "status")
        return new

    async def _scale(self, obj: Object, rs: Object, replicas: int) -> None:
        meta, before = rs["metadata"], rs["spec"]["replicas"]
        if replicas != before:
            rs["spec"]["replicas"] = replicas
            key = meta["namespace"], meta["name"]
            await edit(
                self.children.collection, key, lambda current: current["spec"].update(replicas=replicas)
            )
            way = "up" if replicas > before else "down"
            message = f"Scaled {way} replica set {meta['name']} from {before} to {replicas}"
            await self.env.recorder("deployment-controller").normal(obj, "ScalingReplicaSet", message)

    async def _trim_history(self, obj: Object, old: list[Object]) -> None:
        for rs in old[: max(0, len(old) - obj["spec"]["revisionHistoryLimit"])]:
            if not rs["spec"]["replicas"] and not rs["status"]["replicas"]:
                summary = self.children.objects.get((rs["metadata"]["namespace"], rs["metadata"]["name"]))
                if summary is not None:
                    await delete(self.children.collection, summary)

    def _status(self, key: Key, obj: Object, new: Object | None, old: list[Object]) -> Object:
        sets, limits = [*old, new] if new else old, Limits.of(obj["spec"])
        status: Object = {name: sum(rs["status"].get(name, 0) for rs in sets) for name in _COUNTS}
        available = status["availableReplicas"]
        status |= {
            "updatedReplicas": new["status"]["replicas"] if new else 0,
            "unavailableReplicas": max(0, sum(rs["spec"]["replicas"] for rs in sets) - available),
            "collisionCount": obj["status"].get("collisionCount"),
            "conditions": [c for c in obj["status"].get("conditions", ()) if c["type"] != "ReplicaFailure"],
        }
        if available >= limits.replicas - limits.unavailable:
            _set(
                status,
                "Available",
                "True",
                "MinimumReplicasAvailable",
                "Deployment has minimum availability.",
            )
        else:
            message = "Deployment does not have minimum availability."
            _set(status, "Available", "False", "MinimumReplicasUnavailable", message)
        _set(status, "Progressing", *self._progress(key, obj, status, new))
        if failure := new and condition(new, "ReplicaFailure"):
            status["conditions"].append(failure | {"lastUpdateTime": failure["lastTransitionTime"]})
        return status

    def _progress(self, key: Key, obj: Object, status: Object, new: Object | None) -> tuple[str, str, str]:
        spec, was, now = obj["spec"], obj["status"], self.env.clock.now()
        subject = f'ReplicaSet "{new["metadata"]["name"]}"' if new else f'Deployment "{key[1]}"'
        all_updated = new is not None and status["updatedReplicas"] == status["replicas"]
        settled = dig(condition(obj, "Progressing"), "message") == f"{subject} has successfully progressed."
        if spec.get("paused"):
            self._progressed.pop(key, None)
            return "Unknown", "DeploymentPaused", "Deployment is paused"
        if all_updated and (settled or status["replicas"] == status["availableReplicas"] == spec["replicas"]):
            self._progressed.pop(key, None)
            return "True", "NewReplicaSetAvailable", f"{subject} has successfully progressed."
        if any(status[name] != was.get(name, 0) for name in (*_COUNTS, "updatedReplicas")):
            self._progressed[key] = now
        left = self._progressed.setdefault(key, now) + spec["progressDeadlineSeconds"] - now
        if left <= 0:
            return "False", "ProgressDeadlineExceeded", f"{subject} has timed out progressing."
        self.queue.add_after(key, left)
        return "True", "ReplicaSetUpdated", f"{subject} is progressing."


def _set(status: Object, kind: str, value: str, reason: str, message: str) -> None:
    old = condition({"status": status}, kind) or {}
    if (old.get("status"), old.get("reason"), old.get("message")) != (value, reason, message):
        set_condition(status, kind, value, reason=reason, message=message, lastUpdateTime=timestamp())


def _revision(rs: Object) -> int:
    text = dig(rs, "metadata", "annotations", _REVISION) or ""
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _size(rs: Object) -> Size:
    return Size(rs["spec"]["replicas"], rs["status"]["replicas"], rs["status"].get("availableReplicas", 0))


def _template(rs: Object) -> Object:
    """Without the label that this controller adds."""
    template: Object = deepcopy(rs["spec"]["template"])
    template["metadata"].get("labels", {}).pop(_HASH, None)
    if not template["metadata"].get("labels"):
        template["metadata"].pop("labels", None)
    return template


def _replica_set(deployment: Object) -> Object:
    template, selector = (deepcopy(deployment["spec"]["template"]), deepcopy(deployment["spec"]["selector"]))
    digest = template_hash(template, deployment["status"].get("collisionCount", 0))
    template["metadata"].setdefault("labels", {})[_HASH] = digest
    selector.setdefault("matchLabels", {})[_HASH] = digest
    meta = {
        "name": f"{deployment['metadata']['name'][:240]}-{digest}",
        "labels": template["metadata"]["labels"],
        "ownerReferences": [controller_reference(deployment)],
    }
    return {"metadata": meta, "spec": {"replicas": 0, "selector": selector, "template": template}}
