"""The PersistentVolumeClaims of a StatefulSet's pods.

The retention policy works through owner references, so that the garbage collector does the deleting.
A claim belongs to the StatefulSet if it is to go with it, and to its pod once that is scaled away.
"""

from collections.abc import Iterable, Iterator

from kubejam_apiserver import status
from kubejam_apiserver.controllers.actions import controller_reference, create, fetch, replace_owners
from kubejam_apiserver.controllers.events import EventRecorder
from kubejam_apiserver.controllers.summaries import Pod
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, dig

_CLAIMS = "persistentvolumeclaims"


def claim_volumes(stateful_set: Object, pod: str, others: Iterable[Object]) -> list[Object]:
    """Return a pod's volumes: one for each claim, and then those of the template that have other names."""
    volumes = {
        _volume_name(template): {"name": _volume_name(template), "persistentVolumeClaim": {"claimName": name}}
        for name, template in _claims(stateful_set, pod)
    }
    return [*volumes.values(), *(volume for volume in others if volume["name"] not in volumes)]


class StatefulClaims:
    def __init__(self, registry: Registry, events: EventRecorder) -> None:
        self._registry = registry
        self._events = events

    async def create(self, stateful_set: Object, pod: str) -> None:
        """Create the claims that a pod lacks. Raise if one that it needs is about to be deleted."""
        namespace = stateful_set["metadata"]["namespace"]
        selector = stateful_set["spec"]["selector"].get("matchLabels", {})
        for name, template in _claims(stateful_set, pod):
            claims = await self._registry.named(_CLAIMS)
            if claim := await fetch(claims, (namespace, name)):
                owners = claim["metadata"].get("ownerReferences", ())
                was_scaled_away = any((owner["kind"], owner["name"]) == ("Pod", pod) for owner in owners)
                if was_scaled_away or "deletionTimestamp" in claim["metadata"]:
                    raise status.conflict(claims.resource, name, f"pvc {name} is being deleted")
                await self._set_owner(claim, stateful_set, pod, _lasting_owner(stateful_set))
                continue
            meta = template["metadata"] | {"name": name, "namespace": namespace}
            meta["labels"] = meta.get("labels", {}) | selector
            meta["ownerReferences"] = _lasting_owner(stateful_set)
            subject = f"{name} Pod {pod} in StatefulSet {stateful_set['metadata']['name']}"
            try:
                await create(claims, namespace, {"metadata": meta, "spec": template["spec"]})
            except status.StatusError as error:
                message = f"create Claim {subject.replace(' Pod', ' for Pod', 1)} failed error: {error}"
                await self._events.warning(stateful_set, "FailedCreate", message)
                raise
            await self._events.normal(stateful_set, "SuccessfulCreate", f"create Claim {subject} success")

    async def set_owners(self, stateful_set: Object, pod: Pod, *, is_scaled_away: bool) -> None:
        """Give a pod's claims the owner that the retention policy calls for."""
        meta = pod.metadata
        owners = _lasting_owner(stateful_set)
        if is_scaled_away and _deletes(stateful_set, "whenScaled"):
            whole = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": meta.name, "uid": meta.uid}}
            owners = [controller_reference(whole)]
        for name, _ in _claims(stateful_set, meta.name):
            if claim := await fetch(await self._registry.named(_CLAIMS), (meta.namespace, name)):
                await self._set_owner(claim, stateful_set, meta.name, owners)

    async def _set_owner(self, claim: Object, stateful_set: Object, pod: str, wanted: list[Object]) -> None:
        meta = claim["metadata"]
        candidates = (("StatefulSet", stateful_set["metadata"]["name"]), ("Pod", pod))
        references = meta.get("ownerReferences", ())
        ours = [owner for owner in references if (owner["kind"], owner["name"]) in candidates]
        if any(owner.get("controller") and owner not in ours for owner in references):
            wanted = []  # Something else decides this claim's lifetime.
        if ours != wanted:
            claims = await self._registry.named(_CLAIMS)
            dropped = {owner["uid"] for owner in ours}
            await replace_owners(claims, (meta["namespace"], meta["name"]), dropped, *wanted)


def _claims(stateful_set: Object, pod: str) -> Iterator[tuple[str, Object]]:
    """Yield the name and the template of each claim of a pod."""
    for template in stateful_set["spec"].get("volumeClaimTemplates", ()):
        yield f"{_volume_name(template)}-{pod}", template


def _volume_name(template: Object) -> str:
    return dig(template, "metadata", "name") or ""


def _deletes(stateful_set: Object, when: str) -> bool:
    return bool(dig(stateful_set, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete")


def _lasting_owner(stateful_set: Object) -> list[Object]:
    return [controller_reference(stateful_set)] if _deletes(stateful_set, "whenDeleted") else []
