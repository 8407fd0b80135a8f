"""Keeps each StatefulSet's numbered pods and their claims, and updates from the highest down."""

from kubejam_apiserver.controllers.actions import create, delete, ignoring
from kubejam_apiserver.controllers.summaries import Key, Pod
from kubejam_apiserver.controllers.workloads.history import (
    REVISION_LABEL,
    record_revision,
    revision_name,
    template_of,
)
from kubejam_apiserver.controllers.workloads.owner import PodOwner
from kubejam_apiserver.controllers.workloads.pods import controller_reference, create_pod, pod_from_template
from kubejam_wire.kube.objects import Object, dig

_CREATED_PER_SYNC = 500


class StatefulSets(PodOwner):
    resource = "statefulsets.apps"

    async def reconcile(self, key: Key, obj: Object, owned: list[Pod]) -> Object:
        current = obj["status"].get("currentRevision")
        in_use = {current, *map(_revision, owned)}
        latest = revision_name(obj, await record_revision(self.env, obj, in_use))
        pods = {n: pod for pod in owned if (n := _ordinal(key[1], pod)) is not None}
        live = [pod for pod in pods.values() if pod.active]
        available = self.available(key, obj, live)
        updated = sum(_revision(pod) == latest for pod in live)
        ready = sum(pod.ready for pod in live)
        if current is None or len(pods) == updated == ready == obj["spec"]["replicas"]:
            current = latest
        await self._step(obj, pods, {pod.metadata.uid for pod in available}, current, latest)
        return {
            "replicas": len(pods),
            "readyReplicas": ready,
            "availableReplicas": len(available),
            "currentReplicas": sum(_revision(pod) == current for pod in live),
            "updatedReplicas": updated,
            "currentRevision": current,
            "updateRevision": latest,
            "collisionCount": 0,
        }

    async def _step(
        self, obj: Object, pods: dict[int, Pod], available: set[str], current: str, latest: str
    ) -> None:
        """In order, each move waits until every pod before it is available."""
        spec, collection = obj["spec"], self.children.collection
        ordered, start = (spec["podManagementPolicy"] == "OrderedReady", dig(spec, "ordinals", "start") or 0)
        wanted = range(start, start + spec["replicas"])
        partition = start + (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0)
        for ordinal in wanted[: len(pods) + _CREATED_PER_SYNC]:
            if (pod := pods.get(ordinal)) is None:
                await self._create(obj, ordinal, current if ordinal < partition else latest)
            elif pod.finished and not pod.metadata.deletion_timestamp:
                await delete(collection, pod)
            if ordered and (pod is None or pod.metadata.uid not in available):
                return
        for ordinal in sorted((n for n in pods if n not in wanted), reverse=True):
            await delete(collection, pods[ordinal])
            if ordered:
                return
        for ordinal in (
            reversed(range(partition, wanted.stop)) if spec["updateStrategy"]["type"] != "OnDelete" else ()
        ):
            if (pod := pods.get(ordinal)) is not None and pod.active and _revision(pod) != latest:
                await delete(collection, pod)
                return
            if pod is None or pod.metadata.uid not in available:
                return

    async def _create(self, obj: Object, ordinal: int, revision: str) -> None:
        meta, spec = obj["metadata"], obj["spec"]
        name = f"{meta['name']}-{ordinal}"
        pod = pod_from_template(
            obj, await template_of(self.env, meta["namespace"], revision) or spec["template"]
        )
        pod["metadata"]["name"] = name
        pod["metadata"]["labels"] |= {
            REVISION_LABEL: revision,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        for template in spec.get("volumeClaimTemplates", ()):
            volume = template["metadata"].get("name", "")
            await self._claim_volume(obj, template, f"{volume}-{name}")
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
        pod["spec"] |= {"hostname": name, "subdomain": spec["serviceName"], "volumes": [*volumes.values()]}
        await create_pod(self.env, obj, pod)

    async def _claim_volume(self, obj: Object, template: Object, name: str) -> None:
        labels = template["metadata"].get("labels", {}) | obj["spec"]["selector"].get("matchLabels", {})
        meta = template["metadata"] | {"name": name, "labels": labels}
        if obj["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete":
            meta["ownerReferences"] = [controller_reference(obj)]
        with ignoring(409):
            claims = await self.env.registry.named("persistentvolumeclaims")
            await create(claims, obj["metadata"]["namespace"], {"metadata": meta, "spec": template["spec"]})


def _revision(pod: Pod) -> str | None:
    return pod.metadata.labels.get(REVISION_LABEL)


def _ordinal(set_name: str, pod: Pod) -> int | None:
    stem, _, number = pod.metadata.name.rpartition("-")
    return int(number) if stem == set_name and number.isdecimal() else None
