"""Deletes a finished Job once its `ttlSecondsAfterFinished` has passed."""

from kubejam_apiserver.controllers.actions import delete
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.jobs.summary import Job
from kubejam_apiserver.controllers.summaries import Key


class JobExpiry(Controller):
    async def start(self) -> None:
        self._jobs = await self.env.informer("jobs.batch", Job)
        self._queue = self.env.queue(self._sync)
        self._jobs.subscribe(self._on_job)

    def _on_job(self, key: Key, old: Job | None, new: Job | None) -> None:
        if new is None:
            self._queue.cancel_timer(key)
        elif new.outcome is not None:
            self._queue.add(key)

    async def _sync(self, key: Key) -> None:
        job = self._jobs.objects.get(key)
        if job is None or job.outcome is None or job.metadata.deletion_timestamp:
            return
        age = self.env.clock.since(job.metadata.uid, "finish", job.outcome.last_transition_time)
        if (ttl := job.spec.ttl_seconds_after_finished) is None:
            return
        if age < ttl:
            self._queue.add_after(key, ttl - age)
        else:
            await delete(self._jobs.collection, job)
