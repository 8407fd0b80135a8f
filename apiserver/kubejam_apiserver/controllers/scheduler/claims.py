"""Where a pod's volumes allow it to go, and the choice of volumes for claims that wait for a node."""

from collections.abc import Callable
from functools import partial

from kubejam_apiserver.admission.storage import CLAIMS, CLASSES, VOLUMES
from kubejam_apiserver.controllers.actions import annotate, edit
from kubejam_apiserver.controllers.environment import Environment
from kubejam_apiserver.controllers.node_selector import NodeSelector
from kubejam_apiserver.controllers.scheduler.placement import Obstacle
from kubejam_apiserver.controllers.summaries import Key, Node
from kubejam_apiserver.controllers.volumes import matching
from kubejam_apiserver.controllers.volumes.summaries import (
    NO_PROVISIONER,
    SELECTED_NODE,
    Claim,
    Consumer,
    StorageClass,
    Volume,
    by_claim,
)
from kubejam_wire.kube.objects import dig

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)
_VOLUME_IS_GONE = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
_VOLUME_IS_ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
_NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


class ClaimPlanner:
    async def start(self, env: Environment, wake: Callable[[Key | None], object]) -> None:
        """`wake` is called with the key of a claim that has changed, or with None for any claim."""
        self._pods = await env.informer("pods", Consumer)
        self._claims = await env.informer(CLAIMS, Claim)
        self._volumes = await env.informer(VOLUMES, Volume)
        self._classes = await env.informer(CLASSES, StorageClass)
        self._wake = wake
        self._claims.subscribe(lambda key, old, new: wake(key))
        self._classes.subscribe(lambda key, old, new: wake(None))
        self._volumes.subscribe(self._on_volume)
        self._pods.subscribe(self._on_pod)

    def _on_volume(self, key: Key, old: Volume | None, new: Volume | None) -> None:
        if new is None:
            return
        storage_class = self._classes.objects.get(("", new.class_name))
        if new.spec.claim_ref is not None:
            self._wake(new.spec.claim_ref.key)
        elif new.is_free and storage_class is not None and storage_class.waits_for_consumer:
            self._wake(None)

    def _on_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if old is not None and not old.finished and (new is None or new.finished):
            for name in old.claims:
                self._wake((key[0], name))

    def claim_keys(self, pod: Key) -> list[Key]:
        summary = self._pods.objects.get(pod)
        return [(pod[0], name) for name in summary.claims] if summary else []

    def problem(self, pod: Key) -> str | None:
        """Return what keeps a pod from every node."""
        for key in self.claim_keys(pod):
            claim = self._claims.objects.get(key)
            subject = f'persistentvolumeclaim "{key[1]}"'
            is_ephemeral = key[1] in self._pods.objects[pod].ephemeral_claims
            if claim is None:
                waiting = f"waiting for ephemeral volume controller to create the {subject}"
                return waiting if is_ephemeral else f"{subject} not found"
            if claim.status.phase == "Lost":
                return f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
            if claim.metadata.deletion_timestamp:
                return f"{subject} is being deleted"
            owner = claim.metadata.controller
            if is_ephemeral and (owner is None or owner.uid != self._pods.objects[pod].metadata.uid):
                return f"PVC {'/'.join(key)} was not created for pod {'/'.join(pod)} (pod is not owner)"
        if any(not claim.is_bound and not self._waits_for_node(claim) for claim in self._claims_of(pod)):
            return "pod has unbound immediate PersistentVolumeClaims"
        return None

    def obstacle(self, pod: Key, node: Node) -> Obstacle | None:
        reasons = set()
        taken: set[str] = set()
        for claim in self._claims_of(pod):
            users = self._pods.index(by_claim)[claim.metadata.key].values()
            if "ReadWriteOncePod" in claim.spec.access_modes and any(not user.finished for user in users):
                return Obstacle((_IN_USE,), "volumes", preemption_may_help=True)
            if not claim.spec.volume_name:
                if not self._choose(claim, node, taken) and not self._can_provision(claim, node):
                    reasons.add(_NO_VOLUME)
            elif (volume := self._volumes.objects.get(("", claim.spec.volume_name))) is None:
                reasons.add(_VOLUME_IS_GONE)
            elif not _reaches(node, volume):
                reasons.add(_VOLUME_IS_ELSEWHERE)
        return Obstacle(tuple(sorted(reasons)), "volumes") if reasons else None

    async def reserve(self, pod: Key, node: Node) -> bool:
        """Reserve a volume, or ask for one on this node, for each claim. Say whether all are bound by now."""
        taken: set[str] = set()
        for claim in self._claims_of(pod):
            if not self._waits_for_node(claim) or SELECTED_NODE in claim.metadata.annotations:
                continue
            if volume := self._choose(claim, node, taken):
                await matching.reserve(self._volumes, volume, claim)
            elif self._can_provision(claim, node):
                select = partial(annotate, annotations={SELECTED_NODE: node.metadata.name})
                await edit(self._claims.collection, claim.metadata.key, select)
        return all(claim.is_bound for claim in self._claims_of(pod))

    def _claims_of(self, pod: Key) -> list[Claim]:
        """Return the claims that exist, smallest first, which is the order in which they choose volumes."""
        found = filter(None, map(self._claims.objects.get, dict.fromkeys(self.claim_keys(pod))))
        return sorted(found, key=lambda claim: claim.size)

    def _waits_for_node(self, claim: Claim) -> bool:
        storage_class = self._classes.objects.get(("", claim.class_name))
        return storage_class is not None and storage_class.waits_for_consumer and not claim.spec.volume_name

    def _choose(self, claim: Claim, node: Node, taken: set[str]) -> Volume | None:
        def is_usable(volume: Volume) -> bool:
            return volume.metadata.name not in taken and _reaches(node, volume)

        volume = matching.reserved_volume(self._volumes, claim)
        if volume is None and SELECTED_NODE not in claim.metadata.annotations:
            volume = matching.best_free_volume(self._volumes, claim, is_usable)
        if volume is None or not is_usable(volume):
            return None
        taken.add(volume.metadata.name)
        return volume

    def _can_provision(self, claim: Claim, node: Node) -> bool:
        storage_class = self._classes.objects.get(("", claim.class_name))
        if storage_class is None or storage_class.provisioner == NO_PROVISIONER:
            return False
        if claim.metadata.annotations.get(SELECTED_NODE, node.metadata.name) != node.metadata.name:
            return False
        labels = node.metadata.labels
        return not storage_class.allowed_topologies or any(
            all(labels.get(each["key"]) in each["values"] for each in term.get("matchLabelExpressions", ()))
            for term in storage_class.allowed_topologies
        )


def _reaches(node: Node, volume: Volume) -> bool:
    required = dig(volume.spec.node_affinity, "required")
    return required is None or NodeSelector(required.get("nodeSelectorTerms")).matches(node)
