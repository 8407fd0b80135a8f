"""Finds the volume that suits a claim. The binder and the scheduler both do this."""

from collections.abc import Callable, Hashable, Iterable
from itertools import islice

from kubejam_apiserver import selectors
from kubejam_apiserver.controllers.actions import annotate, edit
from kubejam_apiserver.controllers.informer import Informer
from kubejam_apiserver.controllers.summaries import Key
from kubejam_apiserver.controllers.volumes.summaries import BOUND_BY_CONTROLLER, Claim, Volume
from kubejam_wire.kube.objects import Object


def mismatch(volume: Volume, claim: Claim) -> str | None:
    """Return why a volume cannot serve a claim, in the words of the real controller."""
    offered = volume.spec
    wanted = claim.spec
    problems = {
        f'the volume is marked for deletion "{volume.metadata.name}"': volume.metadata.deletion_timestamp,
        "requested PV is too small": volume.size < claim.size,
        "storageClassName does not match": volume.class_name != claim.class_name,
        "volumeAttributesClassName does not match": (
            offered.volume_attributes_class_name != wanted.volume_attributes_class_name
        ),
        "incompatible volumeMode": offered.volume_mode != wanted.volume_mode,
        "incompatible accessMode": not set(wanted.access_modes) <= set(offered.access_modes),
    }
    return next((problem for problem, applies in problems.items() if applies), None)


def suits(volume: Volume, claim: Claim) -> bool:
    """Say whether a free volume may be chosen for a claim."""
    wanted = selectors.from_label_selector(claim.spec.selector or {})
    return selectors.all_hold(wanted, volume.metadata.labels) and not mismatch(volume, claim)


def volumes_naming(volumes: Informer[Volume], claim: Key) -> Iterable[Volume]:
    return volumes.index(_by_claim)[claim].values()


def reserved_volume(volumes: Informer[Volume], claim: Claim) -> Volume | None:
    """Return a volume whose `claimRef` names the claim already. Its class and labels do not matter."""
    for volume in volumes_naming(volumes, claim.metadata.key):
        if volume.is_reserved_for(claim) and mismatch(volume, claim) in (
            None,
            "storageClassName does not match",
        ):
            return volume
    return None


def best_free_volume(
    volumes: Informer[Volume], claim: Claim, is_usable: Callable[[Volume], bool] = lambda volume: True
) -> Volume | None:
    """Return the suitable volume that has the fewest access modes to spare, and then is smallest."""
    best: list[Volume] = []
    for alike in volumes.index(_free_by_kind).groups():
        if not mismatch(next(iter(alike.values())), claim):
            best += islice((each for each in alike.values() if is_usable(each) and suits(each, claim)), 1)
    return min(best, key=lambda volume: (len(volume.spec.access_modes), volume.size), default=None)


async def reserve(volumes: Informer[Volume], volume: Volume, claim: Claim) -> None:
    """Point a volume's `claimRef` at a claim, unless another has taken the volume meanwhile."""
    meta = claim.metadata
    identity = {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}

    def point(current: Object) -> None:
        reference = current["spec"].get("claimRef")
        if reference is None:
            annotate(current, {BOUND_BY_CONTROLLER: "yes"})
        elif (reference.get("namespace"), reference.get("name")) != meta.key:
            return
        current["spec"]["claimRef"] = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}

    if volume.spec.claim_ref is None or not volume.spec.claim_ref.uid:
        await edit(volumes.collection, volume.metadata.key, point)


def _by_claim(volume: Volume) -> list[Key]:
    return [] if volume.spec.claim_ref is None else [volume.spec.claim_ref.key]


def _free_by_kind(volume: Volume) -> list[Hashable]:
    """Index together the free volumes that `mismatch` cannot tell apart."""
    spec = volume.spec
    kind = (
        volume.class_name,
        volume.size,
        spec.access_modes,
        spec.volume_mode,
        spec.volume_attributes_class_name,
    )
    return [kind] if volume.is_free else []
