"""Binds each claim to a volume, and releases a volume when its claim is gone.

A binding is four writes: the volume's `claimRef`, its phase, the claim's `volumeName` and its
status. Each sync repeats whichever of them are missing, so one that was cut short is completed.
"""

from collections.abc import Hashable
from functools import partial

from kubejam_apiserver.admission.storage import CLAIMS, CLASS_ANNOTATION, CLASSES, VOLUMES, default_class
from kubejam_apiserver.controllers.actions import annotate, delete, edit, fetch, update_status
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key
from kubejam_apiserver.controllers.volumes import matching
from kubejam_apiserver.controllers.volumes.summaries import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    NO_PROVISIONER,
    PROVISIONED_BY,
    PROVISIONER,
    SELECTED_NODE,
    Claim,
    StorageClass,
    Volume,
)
from kubejam_wire.kube.objects import Object, dig

_LOOK_AGAIN = 0.1
_BETA_PROVISIONER = "volume.beta.kubernetes.io/storage-provisioner"
_AWAITING_PROVISIONER = (
    "Waiting for a volume to be created either by the external provisioner '{}' or manually by the system "
    "administrator. If volume creation is delayed, please verify that the provisioner is running and "
    "correctly registered."
)


class VolumeBinder(Controller):
    """One worker serves claims and volumes alike, so that no volume is given to two claims."""

    async def start(self) -> None:
        self._claims = await self.env.informer(CLAIMS, Claim)
        self._volumes = await self.env.informer(VOLUMES, Volume)
        self._classes = await self.env.informer(CLASSES, StorageClass)
        self._by_need = self._claims.index(_by_need)
        self._queue = self.env.queue(self._sync)
        self._events = self.env.recorder("persistentvolume-controller")
        self._volumes.subscribe(self._on_volume)
        self._claims.subscribe(self._on_claim)
        self._classes.subscribe(self._on_class)

    def _on_volume(self, key: Key, old: Volume | None, new: Volume | None) -> None:
        for each in (key, *self._by_need["volume", key[1]]):
            self._queue.add(each)

    def _on_claim(self, key: Key, old: Claim | None, new: Claim | None) -> None:
        self._queue.add(key)
        for volume in matching.volumes_naming(self._volumes, key):
            self._queue.add(volume.metadata.key)

    def _on_class(self, key: Key, old: StorageClass | None, new: StorageClass | None) -> None:
        for claim in (*self._by_need["class", key[1]], *self._by_need["class", ""]):
            self._queue.add(claim)

    async def _sync(self, key: Key) -> None:
        if volume := self._volumes.objects.get(key):
            await self._sync_volume(volume)
        elif (claim := self._claims.objects.get(key)) and claim.spec.volume_name:
            await self._sync_claim_with_volume(claim)
        elif claim:
            await self._find_volume(claim)

    async def _find_volume(self, claim: Claim) -> None:
        storage_class = self._classes.objects.get(("", claim.class_name))
        waits = storage_class is not None and storage_class.waits_for_consumer
        volume = matching.reserved_volume(self._volumes, claim)
        if volume := volume or (None if waits else matching.best_free_volume(self._volumes, claim)):
            await self._bind(volume, claim)
        elif (obj := await fetch(self._claims.collection, claim.metadata.key)) is None:
            return
        elif waits and SELECTED_NODE not in claim.metadata.annotations:
            message = "waiting for first consumer to be created before binding"
            await self._events.normal(obj, "WaitForFirstConsumer", message)
        elif claim.class_name:
            await self._ask_provisioner(claim, obj, storage_class)
        elif _may_take_default(claim) and (name := default_class(self.env.registry)):
            await edit(self._claims.collection, claim.metadata.key, partial(_set_class, name))
        else:
            message = "no persistent volumes available for this claim and no storage class is set"
            await self._events.normal(obj, "FailedBinding", message)

    async def _ask_provisioner(self, claim: Claim, obj: Object, storage_class: StorageClass | None) -> None:
        if storage_class is None:
            message = f'storageclass.storage.k8s.io "{claim.class_name}" not found'
            await self._events.warning(obj, "ProvisioningFailed", message)
        elif storage_class.provisioner == NO_PROVISIONER:
            message = f"no volume plugin matched name: {NO_PROVISIONER}"
            await self._events.warning(obj, "ProvisioningFailed", message)
        elif claim.metadata.annotations.get(PROVISIONER) != storage_class.provisioner:
            names = dict.fromkeys((PROVISIONER, _BETA_PROVISIONER), storage_class.provisioner)
            await edit(self._claims.collection, claim.metadata.key, partial(annotate, annotations=names))
            message = _AWAITING_PROVISIONER.format(storage_class.provisioner)
            await self._events.normal(obj, "ExternalProvisioning", message)

    async def _sync_claim_with_volume(self, claim: Claim) -> None:
        name = claim.spec.volume_name
        volume = self._volumes.objects.get(("", name))
        is_unclaimed = volume is not None and volume.spec.claim_ref is None
        problem = volume and is_unclaimed and not claim.is_bound and matching.mismatch(volume, claim)
        if volume and not problem and (is_unclaimed or volume.is_reserved_for(claim)):
            await self._bind(volume, claim)
        elif (obj := await fetch(self._claims.collection, claim.metadata.key)) is None:
            return
        elif problem:
            message = f'Cannot bind to requested volume "{name}": {problem}'
            await self._events.warning(obj, "VolumeMismatch", message)
        elif claim.is_bound and claim.status.phase != "Lost":
            await update_status(self._claims.collection, obj, {"phase": "Lost"})
            if volume is None:
                message = "Bound claim has lost its PersistentVolume. Data on the volume is lost!"
                await self._events.warning(obj, "ClaimLost", message)
            else:
                message = "Two claims are bound to the same volume, this one is bound incorrectly"
                await self._events.warning(obj, "ClaimMisbound", message)
        elif volume and not claim.is_bound:
            message = f'volume "{name}" already bound to a different claim.'
            await self._events.warning(obj, "FailedBinding", message)

    async def _bind(self, volume: Volume, claim: Claim) -> None:
        key = volume.metadata.key
        await matching.reserve(self._volumes, volume, claim)
        stored = await fetch(self._volumes.collection, key)
        if stored is None or dig(stored, "spec", "claimRef", "uid") != claim.metadata.uid:
            self._queue.add_after(claim.metadata.key, _LOOK_AGAIN)
            return
        await self._set_phase(volume, "Bound")

        def point(current: Object) -> None:
            if "volumeName" not in current["spec"]:
                current["spec"]["volumeName"] = key[1]
                annotate(current, {BOUND_BY_CONTROLLER: "yes"})
            annotate(current, {BIND_COMPLETED: "yes"})

        def report(current: Object) -> None:
            offer = {field: stored["spec"].get(field) for field in ("accessModes", "capacity")}
            attributes = {"currentVolumeAttributesClassName": stored["spec"].get("volumeAttributesClassName")}
            current["status"] |= {"phase": "Bound", **offer, **attributes}

        if not claim.is_bound:
            await edit(self._claims.collection, claim.metadata.key, point)
        if claim.status.phase != "Bound":
            await edit(self._claims.collection, claim.metadata.key, report, "status")

    async def _sync_volume(self, volume: Volume) -> None:
        reference = volume.spec.claim_ref
        if reference is None or not reference.uid:
            await self._set_phase(volume, "Available")
        if reference is None:
            await self._offer(volume)
            return
        claim = self._claims.objects.get(reference.key)
        if claim is None or not volume.is_reserved_for(claim):
            stored = await fetch(self._claims.collection, reference.key)  # The informer may be behind.
            if reference.uid and dig(stored, "metadata", "uid") != reference.uid:
                await self._release(volume)
        elif claim.spec.volume_name in ("", volume.metadata.name):
            self._queue.add(reference.key)
        elif PROVISIONED_BY in volume.metadata.annotations and _policy(volume) == "Delete":
            await self._release(volume)
        elif reference.uid:
            await edit(self._volumes.collection, volume.metadata.key, _unreserve)

    async def _offer(self, volume: Volume) -> None:
        """Let the first waiting claim that a free volume suits look for a volume again."""
        storage_class = self._classes.objects.get(("", volume.class_name))
        if volume.is_free and not (storage_class and storage_class.waits_for_consumer):
            waiting = self._by_need["class", volume.class_name].values()
            if claim := next((claim for claim in waiting if matching.suits(volume, claim)), None):
                await self._find_volume(claim)
                self._queue.add_after(volume.metadata.key, _LOOK_AGAIN)  # The claim may have chosen another.

    async def _release(self, volume: Volume) -> None:
        """Apply the reclaim policy. A provisioner or a CSI driver deletes its own volumes."""
        if volume.status.phase == "Failed":
            return
        await self._set_phase(volume, "Released")
        stored = await fetch(self._volumes.collection, volume.metadata.key)
        if stored is None or _policy(volume) == "Retain":
            return
        spec = stored["spec"]
        name = volume.metadata.name
        if _policy(volume) == "Recycle" and ("hostPath" in spec or "nfs" in spec):
            await edit(self._volumes.collection, volume.metadata.key, _unreserve)
        elif _policy(volume) == "Recycle":
            await self._fail(
                volume, stored, "VolumeFailedRecycle", "No recycler plugin found for the volume!"
            )
        elif PROVISIONED_BY in volume.metadata.annotations or "csi" in spec:
            return
        elif (path := dig(spec, "hostPath", "path")) is None:
            message = (
                f'error getting deleter volume plugin for volume "{name}": no deletable volume plugin matched'
            )
            await self._fail(volume, stored, "VolumeFailedDelete", message)
        elif "/tmp/" not in path[:-1]:
            message = f"host_path deleter only supports /tmp/.+ but received provided {path}"
            await self._fail(volume, stored, "VolumeFailedDelete", message)
        else:
            await delete(self._volumes.collection, volume)

    async def _fail(self, volume: Volume, stored: Object, reason: str, message: str) -> None:
        await self._set_phase(volume, "Failed", message)
        await self._events.warning(stored, reason, message)

    async def _set_phase(self, volume: Volume, phase: str, message: str = "") -> None:
        def change(current: Object) -> None:
            current["status"] |= {"phase": phase, "message": message}

        if volume.status.phase != phase:
            await edit(self._volumes.collection, volume.metadata.key, change, "status")


def _by_need(claim: Claim) -> list[Hashable]:
    """Index a claim by the volume that it names, or else by the class in which it looks for one."""
    return [("volume", claim.spec.volume_name) if claim.spec.volume_name else ("class", claim.class_name)]


def _policy(volume: Volume) -> str:
    return volume.spec.persistent_volume_reclaim_policy


def _may_take_default(claim: Claim) -> bool:
    return claim.spec.storage_class_name is None and CLASS_ANNOTATION not in claim.metadata.annotations


def _set_class(name: str, claim: Object) -> None:
    claim["spec"]["storageClassName"] = name


def _unreserve(volume: Object) -> None:
    """Undo a binding. A reservation that a user made stays, but no longer names one particular claim."""
    if volume["metadata"].get("annotations", {}).pop(BOUND_BY_CONTROLLER, None):
        volume["spec"].pop("claimRef", None)
    else:
        volume["spec"].get("claimRef", {}).pop("uid", None)
