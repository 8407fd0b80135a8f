"""Starts Jobs on each CronJob's schedule, and deletes old ones beyond its history limits.

Of the runs that were missed, only the latest is started. A Job's name holds the minute that it was
due, so no run can start twice, even if the server stops before it has noted the run in the status.
"""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from kubejam_apiserver.controllers.actions import (
    controller_reference,
    create,
    delete,
    fetch,
    key_of,
    reference_to,
    update_status,
)
from kubejam_apiserver.controllers.environment import CONCURRENT_SYNCS, Controller
from kubejam_apiserver.controllers.jobs.summary import Job
from kubejam_apiserver.controllers.summaries import Key, Summary
from kubejam_apiserver.cron import parse_schedule
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, parse_timestamp, timestamp

_SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp"
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


class CronJobs(Controller):
    async def start(self) -> None:
        self._cron_jobs = await self.env.informer("cronjobs.batch", Summary)
        self._jobs = await self.env.informer("jobs.batch", Job)
        self._queue = self.env.queue(self._sync, CONCURRENT_SYNCS)
        self._events = self.env.recorder("cronjob-controller")
        self._cron_jobs.subscribe(lambda key, old, new: self._queue.add(key))
        self._jobs.subscribe(self._on_job)

    def _on_job(self, key: Key, old: Job | None, new: Job | None) -> None:
        if old and new and (old.outcome, old.metadata) == (new.outcome, new.metadata):
            return
        for job in (old, new):
            if job and (owner := job.metadata.controller) and owner.kind == "CronJob":
                self._queue.add((key[0], owner.name))

    async def _sync(self, key: Key) -> None:
        self._queue.cancel_timer(key)
        if (cron_job := await fetch(self._cron_jobs.collection, key)) is None:
            return
        status = dict(cron_job["status"])
        try:
            await self._review_jobs(cron_job, status)
            await self._follow_schedule(cron_job, status)
        finally:
            await update_status(self._cron_jobs.collection, cron_job, status)

    async def _review_jobs(self, cron_job: Object, status: Object) -> None:
        """Take the Jobs that have finished or vanished off the active list, and trim the history."""
        active = []
        for reference in status.get("active", ()):
            name = reference.get("name", "")
            job = self._jobs.objects.get((cron_job["metadata"]["namespace"], name))
            if job is None or job.metadata.uid != reference.get("uid"):
                await self._events.normal(cron_job, "MissingJob", f"Active job went missing: {name}")
            elif job.outcome is None:
                active.append(reference)
            else:
                message = f"Saw completed job: {name}, condition: {job.outcome.type}"
                await self._events.normal(cron_job, "SawCompletedJob", message)
        status["active"] = active
        jobs = self._jobs.controlled_by(cron_job["metadata"]["uid"])
        jobs.sort(key=lambda job: (job.status.start_time or "", job.metadata.name))
        successes = [status.get("lastSuccessfulTime"), *(job.status.completion_time for job in jobs)]
        status["lastSuccessfulTime"] = max(filter(None, successes), default=None)
        for outcome, limit in _HISTORY_LIMITS.items():
            finished = [job for job in jobs if job.outcome and job.outcome.type == outcome]
            for job in finished[: max(0, len(finished) - cron_job["spec"].get(limit, len(finished)))]:
                await self._delete(cron_job, job)

    async def _follow_schedule(self, cron_job: Object, status: Object) -> None:
        meta = cron_job["metadata"]
        spec = cron_job["spec"]
        now = self.env.clock.calendar()
        if last := status.get("lastScheduleTime"):
            start = parse_timestamp(last)
        else:  # The calendar may have been ahead of the real time when the CronJob was created.
            start = now - self.env.clock.since(meta["uid"], "creation", meta["creationTimestamp"])
        if spec.get("suspend") or "deletionTimestamp" in meta:
            return
        try:
            zone = ZoneInfo(spec["timeZone"]) if "timeZone" in spec else UTC
        except ZoneInfoNotFoundError:
            message = f'invalid timeZone: "{spec["timeZone"]}": this machine has no such time zone'
            await self._events.warning(cron_job, "UnknownTimeZone", message)
            return
        schedule = parse_schedule(spec["schedule"])
        due = schedule.last_between(start, now, zone)
        if (following := schedule.first_after(start if due is None else due, zone)) is not None:
            self._queue.add_after(key_of(cron_job), following - now)
        if due is not None and now - due <= spec.get("startingDeadlineSeconds", now - due):
            await self._run(cron_job, status, due, zone)

    async def _run(self, cron_job: Object, status: Object, due: int, zone: tzinfo) -> None:
        namespace = cron_job["metadata"]["namespace"]
        wanted = _job(cron_job, due, zone)
        name = wanted["metadata"]["name"]
        job = await fetch(self._jobs.collection, (namespace, name))
        if job is None:
            if not await self._make_way(cron_job, status):
                return
            try:
                job = await create(self._jobs.collection, namespace, wanted)
            except StatusError as error:
                await self._events.warning(cron_job, "FailedCreate", f"Error creating job: {error}")
                raise
            await self._events.normal(cron_job, "SuccessfulCreate", f"Created job {name}")
        elif controller_reference(cron_job) not in job["metadata"].get("ownerReferences", ()):
            return
        elif due - parse_timestamp(status.get("lastScheduleTime") or timestamp(0)) < 60:
            return  # An `@every` schedule has come round again within the same minute.
        if all(reference.get("name") != name for reference in status["active"]):
            status["active"] = [*status["active"], reference_to(job)]
        status["lastScheduleTime"] = timestamp(due)

    async def _make_way(self, cron_job: Object, status: Object) -> bool:
        """Apply the concurrency policy to the active Jobs, and say whether a new one may start."""
        policy = cron_job["spec"]["concurrencyPolicy"]
        if policy == "Forbid" and status["active"]:
            message = "Not starting job because prior execution is running and concurrency policy is Forbid"
            await self._events.normal(cron_job, "JobAlreadyActive", message)
            return False
        if policy == "Replace":
            for reference in status["active"]:
                if job := self._jobs.objects.get((cron_job["metadata"]["namespace"], reference["name"])):
                    await self._delete(cron_job, job)
            status["active"] = []
        return True

    async def _delete(self, cron_job: Object, job: Job) -> None:
        if job.metadata.deletion_timestamp is None:
            await delete(self._jobs.collection, job)
            await self._events.normal(cron_job, "SuccessfulDelete", f"Deleted job {job.metadata.name}")


def _job(cron_job: Object, due: int, zone: tzinfo) -> Object:
    template = cron_job["spec"]["jobTemplate"]
    given = template.get("metadata", {})
    scheduled_at = datetime.fromtimestamp(due, zone).isoformat().replace("+00:00", "Z")
    meta = {
        "name": f"{cron_job['metadata']['name']}-{due // 60}",
        "labels": given.get("labels"),
        "annotations": given.get("annotations", {}) | {_SCHEDULED_AT: scheduled_at},
        "ownerReferences": [controller_reference(cron_job)],
    }
    return {"metadata": meta, "spec": template["spec"]}
