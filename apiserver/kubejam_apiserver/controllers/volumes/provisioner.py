"""Creates a volume for each claim that asks for kind's provisioner, and deletes it once it is released.

The volumes look like those of local-path-provisioner, but no folder is ever created.
"""

from kubejam_apiserver.admission.storage import CLAIMS, CLASSES, VOLUMES
from kubejam_apiserver.controllers.actions import create, delete, fetch, reference_to
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Key, Node
from kubejam_apiserver.controllers.volumes.summaries import (
    PROVISIONED_BY,
    PROVISIONER,
    SELECTED_NODE,
    Claim,
    StorageClass,
    Volume,
)
from kubejam_wire.kube.objects import Object

NAME = "rancher.io/local-path"

_HOSTNAME = "kubernetes.io/hostname"


class Provisioner(Controller):
    async def start(self) -> None:
        self._claims = await self.env.informer(CLAIMS, Claim)
        self._volumes = await self.env.informer(VOLUMES, Volume)
        self._classes = await self.env.informer(CLASSES, StorageClass)
        self._nodes = await self.env.informer("nodes", Node)
        self._events = self.env.recorder(NAME)
        provisioning = self.env.queue(self._provision, CONCURRENT_SYNCS)
        reclaiming = self.env.queue(self._reclaim, CONCURRENT_SYNCS)
        self._claims.subscribe(lambda key, old, new: provisioning.add(key))
        self._volumes.subscribe(lambda key, old, new: reclaiming.add(key))

    async def _provision(self, key: Key) -> None:
        claim = self._claims.objects.get(key)
        if claim is None or claim.metadata.annotations.get(PROVISIONER) != NAME:
            return
        name = f"pvc-{claim.metadata.uid}"
        storage_class = self._classes.objects.get(("", claim.class_name))
        is_served = claim.spec.volume_name or ("", name) in self._volumes.objects
        if is_served or claim.metadata.deletion_timestamp or storage_class is None:
            return
        if (obj := await fetch(self._claims.collection, key)) is None:
            return
        if claim.spec.selector is not None:
            why = f'failed to provision volume with StorageClass "{claim.class_name}"'
            await self._events.warning(
                obj, "ProvisioningFailed", f"{why}: claim.Spec.Selector is not supported"
            )
            return
        spec = {
            "accessModes": list(claim.spec.access_modes),
            "capacity": {"storage": claim.spec.resources.requests.get("storage", "0")},
            "claimRef": reference_to(obj),
            "hostPath": {
                "path": f"/var/local-path-provisioner/{name}_{key[0]}_{key[1]}",
                "type": "DirectoryOrCreate",
            },
            "nodeAffinity": self._affinity(claim),
            "persistentVolumeReclaimPolicy": storage_class.reclaim_policy,
            "storageClassName": claim.class_name,
            "volumeAttributesClassName": claim.spec.volume_attributes_class_name or None,
            "volumeMode": claim.spec.volume_mode,
        }
        meta = {"name": name, "annotations": {PROVISIONED_BY: NAME}}
        await create(self._volumes.collection, "", {"metadata": meta, "spec": spec})
        await self._events.normal(obj, "ProvisioningSucceeded", f"Successfully provisioned volume {name}")

    def _affinity(self, claim: Claim) -> Object | None:
        """Return the affinity that ties a volume to the node that the scheduler chose, if it chose one."""
        node = self._nodes.objects.get(("", claim.metadata.annotations.get(SELECTED_NODE, "")))
        if node is None or _HOSTNAME not in node.metadata.labels:
            return None
        requirement = {"key": _HOSTNAME, "operator": "In", "values": [node.metadata.labels[_HOSTNAME]]}
        return {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}

    async def _reclaim(self, key: Key) -> None:
        volume = self._volumes.objects.get(key)
        if volume is None or volume.metadata.annotations.get(PROVISIONED_BY) != NAME:
            return
        is_due = (volume.status.phase, volume.spec.persistent_volume_reclaim_policy) == ("Released", "Delete")
        if is_due and not volume.metadata.deletion_timestamp:
            await delete(self._volumes.collection, volume)
