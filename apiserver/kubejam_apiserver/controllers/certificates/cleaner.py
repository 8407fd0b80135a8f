"""Deletes a request an hour after it was issued, denied or failed, and any other after a day."""

from kubejam_apiserver.controllers.actions import delete, fetch
from kubejam_apiserver.controllers.certificates.signers import REQUESTS
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_wire.kube.objects import condition

_AFTER_OUTCOME = 3600
_WHILE_PENDING = 24 * 3600


class CertificateCleaner(Controller):
    async def start(self) -> None:
        self._requests = await self.env.informer(REQUESTS, Summary)
        self._queue = self.env.queue(self._sync)
        self._requests.subscribe(lambda key, old, new: self._queue.add(key))

    async def _sync(self, key: Key) -> None:
        self._queue.cancel_timer(key)
        request = await fetch(self._requests.collection, key)
        if request is None or (summary := self._requests.objects.get(key)) is None:
            return
        meta = summary.metadata
        issued = condition(request, "Approved") if request["status"].get("certificate") else None
        if outcome := condition(request, "Failed") or condition(request, "Denied") or issued:
            left = _AFTER_OUTCOME - self.env.clock.since(meta.uid, "outcome", outcome.get("lastUpdateTime"))
        else:
            left = _WHILE_PENDING - self.env.clock.since(meta.uid, "creation", meta.creation_timestamp)
        if left > 0:
            self._queue.add_after(key, left)
        elif not meta.deletion_timestamp:
            await delete(self._requests.collection, summary)
