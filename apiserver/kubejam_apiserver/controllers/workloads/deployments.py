"""Rolls each Deployment out through ReplicaSets, one for each version of its template."""

from copy import deepcopy

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.actions import (
    annotate,
    controller_reference,
    create,
    delete,
    edit,
    fetch,
    key_of,
    update_status,
)
from kubejam_apiserver.controllers.summaries import Key, Pod, Summary
from kubejam_apiserver.controllers.workloads.deployment_status import DeploymentStatus
from kubejam_apiserver.controllers.workloads.history import template_hash
from kubejam_apiserver.controllers.workloads.owner import Owner
from kubejam_apiserver.controllers.workloads.rollout import Limits, Size, roll, scale_in_proportion
from kubejam_apiserver.ownership.managers import LAST_APPLIED
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, dig
from kubejam_wire.kube.ratelimit import Backoff

_HASH = "pod-template-hash"
_REVISION = "deployment.kubernetes.io/revision"
_EARLIER_REVISIONS = "deployment.kubernetes.io/revision-history"
_DESIRED = "deployment.kubernetes.io/desired-replicas"
_MOST = "deployment.kubernetes.io/max-replicas"
_NOT_INHERITED = (LAST_APPLIED, _REVISION, _EARLIER_REVISIONS, _DESIRED, _MOST)
_LONGEST_HISTORY = 2000
_AFTER_COLLISION = Backoff(0.05, 1000)


class Deployments(Owner[Summary]):
    resource = "deployments.apps"
    source = "deployment-controller"

    async def start(self) -> None:
        pods = await self.env.informer("pods", Pod)
        self._running = pods.index(_unfinished_by_replica_set)
        await self.follow(await self.env.informer("replicasets.apps", Summary))
        pods.subscribe(self._on_pod)

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        """Wake a Deployment when a ReplicaSet's last pod ends, which the Recreate strategy waits for."""
        reference = old and old.metadata.controller
        if reference and not self._running[reference.uid]:
            replica_set = self.children.objects.get((key[0], reference.name))
            if replica_set and (owner := self.owner_of(replica_set)):
                self.queue.add(owner)

    async def reconcile(self, key: Key, obj: Object) -> None:
        owned = self.children.controlled_by(obj["metadata"]["uid"])
        sets = [rs for child in owned if (rs := await fetch(self.children.collection, child.metadata.key))]
        sets.sort(key=lambda rs: _number(rs, _REVISION))
        template = _template(obj)
        new = next((rs for rs in sets if _template(rs) == template), None)
        old = [rs for rs in sets if rs is not new]
        status = DeploymentStatus(obj, self.env.clock)
        try:
            new = await self._step(obj, status, new, old)
            await self._trim_history(obj, old)
        finally:
            if (left := status.summarize(new, old)) is not None:
                self.queue.add_after(key, left)
            await update_status(self.owners.collection, obj, status.fields)

    async def _step(
        self, obj: Object, status: DeploymentStatus, new: Object | None, old: list[Object]
    ) -> Object | None:
        """Take the next step of a scaling or a rollout, and return the template's ReplicaSet."""
        spec = obj["spec"]
        if new is not None:
            await self._promote(obj, new, old)
        sets = [*old, new] if new else old
        active = [rs for rs in sets if rs["spec"]["replicas"]]
        was_scaled = any(_number(rs, _DESIRED, spec["replicas"]) != spec["replicas"] for rs in active)
        if spec.get("paused") or was_scaled:
            await self._rescale(obj, active or sets[-1:], new)
        elif spec["strategy"]["type"] == "Recreate" and any(map(self._is_running, old)):
            for rs in old:
                await self._scale(obj, rs, 0)
        elif new is None:
            new = await self._create(obj, status, old)
        else:
            grown, shrunk = roll(Limits.of(spec), _size(new), [_size(rs) for rs in old])
            for rs, replicas in zip((new, *old), (grown, *shrunk), strict=True):
                await self._scale(obj, rs, replicas)
        return new

    def _is_running(self, rs: Object) -> bool:
        return bool(
            rs["spec"]["replicas"] or rs["status"]["replicas"] or self._running[rs["metadata"]["uid"]]
        )

    async def _rescale(self, obj: Object, sets: list[Object], new: Object | None) -> None:
        """Follow a change of `replicas` without moving the rollout on."""
        limits = Limits.of(obj["spec"])
        if len(sets) <= 1:
            targets = [limits.replicas] * len(sets)
        elif new and _size(new).wanted == _size(new).available == _number(new, _DESIRED) == limits.replicas:
            targets = [limits.replicas if rs is new else 0 for rs in sets]
        else:
            targets = scale_in_proportion(limits, [_size(rs) for rs in sets])
        for rs, replicas in zip(sets, targets, strict=True):
            await self._scale(obj, rs, replicas)

    async def _create(self, obj: Object, status: DeploymentStatus, old: list[Object]) -> Object | None:
        uid = obj["metadata"]["uid"]
        # A webhook that changes every new ReplicaSet's template makes collisions endless.
        if collisions := obj["status"].get("collisionCount", 0):
            left = _AFTER_COLLISION.delay(collisions) - self.env.clock.since(uid, "collision", None)
            if left > 0:
                self.queue.add_after(key_of(obj), left)
                return None
        replicas, _ = roll(Limits.of(obj["spec"]), Size(0, 0, 0), [_size(rs) for rs in old])
        wanted = _replica_set(obj, replicas, collisions)
        name = wanted["metadata"]["name"]
        _inherit(wanted, obj, old)
        try:
            new = await create(self.children.collection, obj["metadata"]["namespace"], wanted)
        except StatusError as error:
            if error.reason == "AlreadyExists":
                status.fields["collisionCount"] = collisions + 1
                self.env.clock.forget(uid, "collision")
                return None
            message = f'Failed to create new replica set "{name}": {error}'
            status.note_progress("False", "ReplicaSetCreateError", message)
            await self.events.warning(obj, "ReplicaSetCreateError", message)
            raise
        status.note_progress("True", "NewReplicaSetCreated", f'Created new replica set "{name}"')
        await self._promote(obj, new, old)
        await self._record_scaling(obj, name, 0, replicas)
        return new

    async def _promote(self, obj: Object, new: Object, old: list[Object]) -> None:
        """Give the template's ReplicaSet the highest revision, and note that on the Deployment."""
        if _inherit(new, obj, old):
            await edit(self.children.collection, key_of(new), lambda rs: _inherit(rs, obj, old))
        revision = {_REVISION: new["metadata"]["annotations"][_REVISION]}
        if annotate(obj, revision):
            await edit(self.owners.collection, key_of(obj), lambda d: annotate(d, revision), "status")

    async def _scale(self, obj: Object, rs: Object, replicas: int) -> None:
        def resize(current: Object) -> None:
            current["spec"]["replicas"] = replicas
            annotate(current, _size_annotations(obj))

        before = rs["spec"]["replicas"]
        if replicas != before or (replicas and annotate(rs, _size_annotations(obj))):
            await edit(self.children.collection, key_of(rs), resize)
            resize(rs)
            await self._record_scaling(obj, rs["metadata"]["name"], before, replicas)

    async def _record_scaling(self, obj: Object, name: str, before: int, after: int) -> None:
        if after != before:
            message = (
                f"Scaled {'up' if after > before else 'down'} replica set {name} from {before} to {after}"
            )
            await self.events.normal(obj, "ScalingReplicaSet", message)

    async def _trim_history(self, obj: Object, old: list[Object]) -> None:
        """Delete the oldest empty ReplicaSets beyond the limit, unless a rollout is under way."""
        if obj["spec"].get("paused") or not any(rs["spec"]["replicas"] for rs in old):
            for rs in old[: max(0, len(old) - obj["spec"]["revisionHistoryLimit"])]:
                summary = self.children.objects.get(key_of(rs))
                if summary and not self._is_running(rs) and not summary.metadata.deletion_timestamp:
                    await delete(self.children.collection, summary)


def _unfinished_by_replica_set(pod: Pod) -> tuple[str, ...]:
    owner = pod.metadata.controller
    return (owner.uid,) if owner and owner.kind == "ReplicaSet" and not pod.finished else ()


def _number(rs: Object, annotation: str, default: int = 0) -> int:
    text = dig(rs, "metadata", "annotations", annotation) or ""
    return int(text) if text.isdecimal() and len(text) < 19 else default


def _size(rs: Object) -> Size:
    available = rs["status"].get("availableReplicas", 0)
    return Size(rs["spec"]["replicas"], rs["status"]["replicas"], available, _number(rs, _MOST))


def _size_annotations(deployment: Object) -> dict[str, str]:
    limits = Limits.of(deployment["spec"])
    return {_DESIRED: str(limits.replicas), _MOST: str(limits.total)}


def _inherit(rs: Object, deployment: Object, old: list[Object]) -> bool:
    """Give a ReplicaSet what it takes from its Deployment, and say whether that changed it."""
    annotations = deployment["metadata"].get("annotations", {})
    inherited = {key: value for key, value in annotations.items() if key not in _NOT_INHERITED}
    revision = 1 + max((_number(other, _REVISION) for other in old), default=0)
    if (earlier := _number(rs, _REVISION)) < revision:
        inherited[_REVISION] = str(revision)
        if earlier:
            history = f"{dig(rs, 'metadata', 'annotations', _EARLIER_REVISIONS) or ''},{earlier}"
            inherited[_EARLIER_REVISIONS] = history.lstrip(",")
            if len(history) > _LONGEST_HISTORY:
                inherited[_EARLIER_REVISIONS] = history[-_LONGEST_HISTORY:].partition(",")[2]
    was_ready_for = rs["spec"].get("minReadySeconds", 0)
    rs["spec"]["minReadySeconds"] = deployment["spec"].get("minReadySeconds", 0)
    return annotate(rs, inherited) or was_ready_for != rs["spec"]["minReadySeconds"]


def _template(obj: Object) -> Object:
    """Return a template without the label that this controller adds, so that two can be compared."""
    template: Object = obj["spec"]["template"]
    labels = {key: value for key, value in template["metadata"].get("labels", {}).items() if key != _HASH}
    return template | {"metadata": template["metadata"] | {"labels": labels}}


def _replica_set(deployment: Object, replicas: int, collisions: int) -> Object:
    template = deepcopy(deployment["spec"]["template"])
    selector = deepcopy(deployment["spec"]["selector"])
    digest = template_hash(template, collisions)
    given = template["metadata"].get("labels", {})
    hashed = template["metadata"]["labels"] = given | {_HASH: digest}
    # A selector that was copied from a ReplicaSet names another hash, and must still select this one.
    is_selected = selectors.all_hold(selectors.from_label_selector(selector), hashed)
    selector["matchExpressions"] = [e for e in selector.get("matchExpressions", ()) if e["key"] != _HASH]
    selector.setdefault("matchLabels", {})[_HASH] = digest
    meta = {
        "name": f"{deployment['metadata']['name'][:240]}-{digest}",
        "labels": hashed if is_selected else given,
        "annotations": _size_annotations(deployment),
        "ownerReferences": [controller_reference(deployment)],
    }
    return {"metadata": meta, "spec": {"replicas": replicas, "selector": selector, "template": template}}
