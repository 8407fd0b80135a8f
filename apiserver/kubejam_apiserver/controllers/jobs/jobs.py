"""Runs each Job's pods to completion. `progress.py` explains how they are counted."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat

from kubejam_apiserver.controllers.actions import add_finalizer, drop_finalizer, fetch, key_of, update_status
from kubejam_apiserver.controllers.jobs.expiry import JobExpiry
from kubejam_apiserver.controllers.jobs.indexes import open_indexes
from kubejam_apiserver.controllers.jobs.pods import end_time, job_pod, waits_for_termination
from kubejam_apiserver.controllers.jobs.progress import FAILURE, SUCCESS, Progress, index_from
from kubejam_apiserver.controllers.jobs.stray_pods import StrayPods
from kubejam_apiserver.controllers.jobs.summary import CONTROLLER_NAME, TRACKING_FINALIZER
from kubejam_apiserver.controllers.labels import Selecting
from kubejam_apiserver.controllers.summaries import Key, Pod
from kubejam_apiserver.controllers.workloads.ledger import Ledger
from kubejam_apiserver.controllers.workloads.pod_owner import MOST_PODS_PER_SYNC, PodOwner, deletion_order
from kubejam_wire.kube.objects import Object, condition_is_true, timestamp
from kubejam_wire.kube.ratelimit import Backoff

_AFTER_FAILURE = Backoff(10, 600)


@dataclass(slots=True)
class _Streak:
    """The failures since a Job's last success. After a restart it is rebuilt from the pods that remain."""

    failures: int = 0
    latest: float = 0


class Jobs(PodOwner):
    resource = "jobs.batch"
    source = "job-controller"

    async def start(self) -> None:
        self._streaks: dict[Key, _Streak] = {}
        await super().start()
        await JobExpiry(self.env).start()
        await StrayPods(self.env).start()

    def on_owner(self, key: Key, old: Selecting | None, new: Selecting | None) -> None:
        if new is None:
            self._streaks.pop(key, None)
        super().on_owner(key, old, new)

    def is_rejected(self, pod: Pod) -> bool:
        """A Job's pods are meant to end, and it has a back-off of its own for those that fail."""
        return False

    def manages(self, obj: Object) -> bool:
        is_finished = condition_is_true(obj, "Complete") or condition_is_true(obj, "Failed")
        is_ours = obj["spec"].get("managedBy", CONTROLLER_NAME) == CONTROLLER_NAME
        return is_ours and not is_finished and super().manages(obj)

    async def classify(self, obj: Object, ledger: Ledger, unit: str) -> None:
        if (pod := self.pod_named(obj, unit)) is None:
            ledger.file(unit)
            return
        is_tracked = TRACKING_FINALIZER in pod.metadata.finalizers
        has_ended = pod.finished if waits_for_termination(obj) else not pod.active
        index = index_from(pod.metadata.annotations.completion_index)
        is_indexed = obj["spec"]["completionMode"] == "Indexed"
        memberships: dict[Hashable, bool] = {
            "active": pod.active,
            "ready": pod.active and pod.ready,
            "restarted": pod.active and pod.restarts > 0,
            "terminating": not pod.active and not pod.finished,
            "tracked": is_tracked,
            "ended": is_tracked and has_ended,
            "untracked": pod.active and not is_tracked,
            "out of range": pod.active and is_indexed and index not in range(obj["spec"]["completions"]),
            ("index", index): is_indexed and not has_ended,
        }
        ledger.file(unit, deletion_order(pod), [group for group, holds in memberships.items() if holds])

    async def manage(self, obj: Object, ledger: Ledger) -> None:
        await self._refresh(obj, ledger)
        streak = self._streaks.get(key_of(obj)) or await self._recall_streak(obj)
        for pod in self._members(obj, ledger, "untracked"):  # It was adopted, or made by an earlier release.
            await add_finalizer(self.children.collection, pod.metadata.key, TRACKING_FINALIZER)
        progress = Progress(obj)
        ended = await self._fetch_all(self._members(obj, ledger, "ended"))
        for whole in ended:
            progress.add_pod(whole)
        await self._follow_suspension(obj, progress)
        restarts = sum(pod.restarts for pod in self._members(obj, ledger, "restarted"))
        progress.judge(
            active=ledger.count("active"), restarts=restarts, is_overdue=self._is_overdue(obj, progress)
        )
        try:
            if progress.verdict is None:
                await self._scale(obj, ledger, progress, self._extend_streak(streak, ended))
            else:
                for pod in self._members(obj, ledger, "active"):
                    await self.delete_pod(obj, pod)
        finally:
            await self._refresh(obj, ledger)
            counted = await self._count(obj, ledger, progress, ended)
            self._streaks[key_of(obj)] = self._extend_streak(streak, counted)
            await self._report(obj, ledger, progress)

    async def _refresh(self, job: Object, ledger: Ledger) -> None:
        await self.refresh(job, ledger, job["spec"].get("completions"), waits_for_termination(job))

    def _members(self, job: Object, ledger: Ledger, group: str, most: int | None = None) -> list[Pod]:
        return [pod for *_, name in islice(ledger[group], most) if (pod := self.pod_named(job, name))]

    async def _fetch_all(self, pods: list[Pod]) -> list[Object]:
        """Return the whole pods, in the order in which they ended."""
        found = [whole for pod in pods if (whole := await fetch(self.children.collection, pod.metadata.key))]
        return sorted(found, key=end_time)

    async def _recall_streak(self, job: Object) -> _Streak:
        pods = self.children.controlled_by(job["metadata"]["uid"]) if job["status"].get("failed") else []
        counted = [pod for pod in pods if pod.finished and TRACKING_FINALIZER not in pod.metadata.finalizers]
        return self._extend_streak(_Streak(), await self._fetch_all(counted))

    def _extend_streak(self, streak: _Streak, ended: list[Object]) -> _Streak:
        for pod in ended:
            if pod["status"].get("phase") == "Succeeded":
                streak = _Streak()
            else:
                streak = _Streak(streak.failures + 1, self._moment_of_end(pod))
        return streak

    def _moment_of_end(self, pod: Object) -> float:
        uid = pod["metadata"]["uid"]
        clock = self.env.clock
        moment = clock.now() - clock.since(uid, "end", end_time(pod))
        if key_of(pod) not in self.children.objects:
            clock.forget(uid)
        return moment

    async def _follow_suspension(self, job: Object, progress: Progress) -> None:
        if progress.verdict is not None:
            return
        if job["spec"]["suspend"]:
            if progress.set_condition("Suspended", "True", "JobSuspended", "Job suspended"):
                await self.events.normal(job, "Suspended", "Job suspended")
        elif progress.set_condition("Suspended", "False", "JobResumed", "Job resumed"):
            progress.status["startTime"] = timestamp()
            self.env.clock.forget(job["metadata"]["uid"], "start")
            await self.events.normal(job, "Resumed", "Job resumed")
        else:
            progress.status.setdefault("startTime", timestamp())

    def _is_overdue(self, job: Object, progress: Progress) -> bool:
        """Say whether the Job's deadline has passed. If it is still to come, the Job is synced then."""
        if job["spec"]["suspend"]:
            return False
        age = self.env.clock.since(job["metadata"]["uid"], "start", progress.status.get("startTime"))
        deadline = job["spec"].get("activeDeadlineSeconds")
        if deadline is not None and age < deadline:
            self.queue.add_after(key_of(job), deadline - age)
        return deadline is not None and age >= deadline

    async def _scale(self, job: Object, ledger: Ledger, progress: Progress, streak: _Streak) -> None:
        spec = job["spec"]
        active = ledger.count("active")
        if spec["suspend"]:
            wanted = 0
        elif "completions" in spec:
            wanted = max(0, min(spec["parallelism"], spec["completions"] - progress.succeeded))
        else:  # In a work queue, the first success means that the work is used up.
            wanted = active if progress.succeeded else spec["parallelism"]
        surplus = self._members(job, ledger, "out of range")
        for pod in surplus or self._members(job, ledger, "active", max(0, active - wanted)):
            # Without its finalizer, the pod does not count as a failure.
            await drop_finalizer(self.children.collection, pod.metadata.key, TRACKING_FINALIZER)
            await self.delete_pod(job, pod)
        lacking = wanted - active - (ledger.count("terminating") if waits_for_termination(job) else 0)
        if lacking <= 0 or not self.may_create(job, ledger):
            return
        if "backoffLimitPerIndex" in spec or self._has_backed_off(job, streak):
            indexes = self._due_indexes(job, ledger, progress) if progress.is_indexed else repeat(None)
            for index in list(islice(indexes, min(lacking, MOST_PODS_PER_SYNC))):
                retry = None if index is None else progress.retries.get(index)
                await self.create_pod(job, ledger, job_pod(job, index, retry))

    def _due_indexes(self, job: Object, ledger: Ledger, progress: Progress) -> Iterator[int]:
        """Yield the indexes that need a pod, and whose own back-off has passed."""
        for index in open_indexes(
            job["spec"]["completions"], progress.succeeded_indexes, progress.failed_indexes
        ):
            if not ledger["index", index]:
                retry = progress.retries.get(index)
                streak = retry and _Streak(
                    retry.failures + retry.ignored_failures, self._moment_of_end(retry.pod)
                )
                if streak is None or self._has_backed_off(job, streak):
                    yield index

    def _has_backed_off(self, job: Object, streak: _Streak) -> bool:
        """Say whether the delay after some failures has passed. If not, the Job is synced when it has."""
        if not streak.failures:
            return True
        left = streak.latest + _AFTER_FAILURE.delay(streak.failures - 1) - self.env.clock.now()
        if left > 0:
            self.queue.add_after(key_of(job), left)
        return left <= 0

    async def _count(
        self, job: Object, ledger: Ledger, progress: Progress, ended: list[Object]
    ) -> list[Object]:
        """Store the pods that have ended in the status, remove their finalizers, and return them."""
        if progress.verdict is None:
            for index, retry in progress.retries.items():
                is_over = index in progress.succeeded_indexes or index in progress.failed_indexes
                if not is_over and not ledger["index", index]:
                    progress.postpone(retry.pod)
                    ended = [pod for pod in ended if pod is not retry.pod]
        else:
            ended = await self._fetch_all(self._members(job, ledger, "tracked"))
            for pod in ended:
                if progress.verdict.type == FAILURE or pod["status"].get("phase") in ("Succeeded", "Failed"):
                    progress.add_pod(pod)
        if ended:
            await self._store(job, ledger, progress)
        for pod in ended:
            revision = await drop_finalizer(self.children.collection, key_of(pod), TRACKING_FINALIZER)
            ledger.written = max(ledger.written, revision)
        progress.count_pods()
        return ended

    async def _report(self, job: Object, ledger: Ledger, progress: Progress) -> None:
        """Store the status. A Job with a verdict finishes once the last of its pods has stopped."""
        await self._refresh(job, ledger)
        verdict = progress.verdict
        if verdict is None or ledger["active"] or ledger["terminating"]:
            await self._store(job, ledger, progress)
            return
        progress.set_condition(verdict.type, "True", verdict.reason, verdict.message)
        progress.status.setdefault("startTime", timestamp())
        if verdict.type == SUCCESS:
            progress.status["completionTime"] = timestamp()
            progress.set_condition("Complete", "True", verdict.reason, verdict.message)
            await self._store(job, ledger, progress)
            await self.events.normal(job, "Completed", "Job completed")
        else:
            progress.set_condition("Failed", "True", verdict.reason, verdict.message)
            await self._store(job, ledger, progress)
            await self.events.warning(job, verdict.reason, verdict.message)

    async def _store(self, job: Object, ledger: Ledger, progress: Progress) -> None:
        status = progress.to_status() | {
            group: ledger.count(group) for group in ("active", "ready", "terminating")
        }
        await update_status(self.owners.collection, job, status)
        job["status"] = status
