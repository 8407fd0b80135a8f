"""Creates the claim behind each generic ephemeral volume. The pod owns it, so it goes with the pod."""

from kubejam_apiserver.admission.storage import CLAIMS
from kubejam_apiserver.controllers.actions import controller_reference, create, fetch
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.summaries import Key
from kubejam_apiserver.controllers.volumes.summaries import Claim, Consumer
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import dig


class EphemeralVolumes(Controller):
    async def start(self) -> None:
        self._pods = await self.env.informer("pods", Consumer)
        self._claims = await self.env.informer(CLAIMS, Claim)
        self._by_claim = self._pods.index(_by_ephemeral_claim)
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._events = self.env.recorder("ephemeral_volume")
        self._pods.subscribe(self._on_pod)
        self._claims.subscribe(self._on_claim)

    def _on_pod(self, key: Key, old: Consumer | None, new: Consumer | None) -> None:
        if old is None and new is not None and new.ephemeral_claims:
            self._queue.add(key)

    def _on_claim(self, key: Key, old: Claim | None, new: Claim | None) -> None:
        for pod in self._by_claim[key] if new is None else ():
            self._queue.add(pod)

    async def _sync(self, key: Key) -> None:
        pod = await fetch(self._pods.collection, key)
        if pod is None or "deletionTimestamp" in pod["metadata"]:
            return
        for volume in pod["spec"].get("volumes", ()):
            name = f"{key[1]}-{volume['name']}"
            template = dig(volume, "ephemeral", "volumeClaimTemplate")
            if template and (key[0], name) not in self._claims.objects:
                meta = {field: dig(template, "metadata", field) for field in ("labels", "annotations")}
                meta |= {"name": name, "ownerReferences": [controller_reference(pod)]}
                try:
                    await create(
                        self._claims.collection, key[0], {"metadata": meta, "spec": template["spec"]}
                    )
                except StatusError as error:
                    message = f"ephemeral volume {volume['name']}: create PVC {name}: {error}"
                    await self._events.warning(pod, "FailedBinding", message)
                    raise


def _by_ephemeral_claim(pod: Consumer) -> list[Key]:
    return [(pod.metadata.namespace, name) for name in pod.ephemeral_claims]
