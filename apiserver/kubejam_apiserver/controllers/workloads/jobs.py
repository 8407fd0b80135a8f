"""Runs each Job's pods to completion. Finished pods stay until their Job is deleted."""

from dataclasses import dataclass, field
from itertools import count, groupby, islice

from kubejam_apiserver.controllers.actions import delete, edit, fetch
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.summaries import Key, Pod, Summary
from kubejam_apiserver.controllers.workloads.pods import create_pod, pod_from_template
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object, condition_is_true, containers, timestamp
from kubejam_wire.kube.ratelimit import Backoff

_INDEX = "batch.kubernetes.io/job-completion-index"
_AFTER_FAILURE = Backoff(10, 600)
_CREATED_PER_SYNC = 500
_MESSAGES = {
    "CompletionsReached": "Reached expected number of succeeded pods",
    "BackoffLimitExceeded": "Job has reached the specified backoff limit",
    "DeadlineExceeded": "Job was active longer than specified deadline",
}


@dataclass(slots=True)
class _Tally:
    """What must be remembered even if the pods are deleted. Times are emulated."""

    succeeded: set[str] = field(default_factory=set)
    """Pod UIDs, or the completion indexes of an Indexed Job."""
    failed: set[str] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    """Pods that this controller deleted, which do not count as failures."""
    failure_streak: int = 0
    last_failure: float = 0
    started: float | None = None
    finished: float | None = None


class Jobs(Controller):
    async def start(self) -> None:
        self._tallies: dict[str, _Tally] = {}
        self._queue = self.env.queue(self._sync)
        self._jobs = await self.env.informer("jobs.batch", Summary)
        self._pods = await self.env.informer("pods", Pod)
        self._jobs.subscribe(self._on_job)
        self._pods.subscribe(self._on_pod)

    def _on_job(self, key: Key, old: Summary | None, new: Summary | None) -> None:
        if new is not None:
            self._tallies.setdefault(new.metadata.uid, _Tally())
            self._queue.add(key)
        elif old is not None:
            del self._tallies[old.metadata.uid]

    def _on_pod(self, key: Key, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        owner = pod and pod.metadata.controller
        if not pod or not owner or (tally := self._tallies.get(owner.uid)) is None:
            return
        uid = pod.metadata.uid
        if uid not in tally.withdrawn and uid not in tally.failed:
            if pod.status.phase == "Succeeded":
                tally.succeeded.add(pod.metadata.labels.get(_INDEX, uid))
                tally.failure_streak = 0
            elif new is None or not pod.active:
                tally.failed.add(uid)
                tally.failure_streak += 1
                tally.last_failure = self.env.clock.now()
        self._queue.add((key[0], owner.name))

    async def _sync(self, key: Key) -> None:
        job = await fetch(self._jobs.collection, key)
        if job is None or "deletionTimestamp" in job["metadata"]:
            return
        if job["spec"].get("managedBy", "kubernetes.io/job-controller") != "kubernetes.io/job-controller":
            return
        uid = job["metadata"]["uid"]
        tally = self._tallies[uid]
        if condition_is_true(job, "Complete") or condition_is_true(job, "Failed"):
            await self._expire(key, job, tally)
            return
        if job["spec"]["suspend"]:
            tally.started = None
        elif tally.started is None:
            tally.started = self.env.clock.now()
        outcome = self._outcome(key, job, tally)
        await self._scale(key, job, tally, 0 if outcome else _wanted(job["spec"], tally))
        status = _status(job, tally, self._active(uid), outcome)
        if status != job["status"]:
            await edit(self._jobs.collection, key, lambda obj: obj.update(status=status), "status")

    def _active(self, uid: str) -> list[Pod]:
        return [pod for pod in self._pods.controlled_by(uid) if pod.active]

    def _outcome(self, key: Key, job: Object, tally: _Tally) -> str | None:
        spec, active = job["spec"], self._active(job["metadata"]["uid"])
        restarts = sum(c.restart_count for pod in active for c in pod.status.container_statuses)
        if len(tally.failed) > spec["backoffLimit"] or restarts >= max(1, spec["backoffLimit"]):
            return "BackoffLimitExceeded"
        if not active and len(tally.succeeded) >= spec.get("completions", 1):
            return "CompletionsReached"
        if "activeDeadlineSeconds" in spec and tally.started is not None:
            left = tally.started + spec["activeDeadlineSeconds"] - self.env.clock.now()
            if left <= 0:
                return "DeadlineExceeded"
            self._queue.add_after(key, left)
        return None

    async def _scale(self, key: Key, job: Object, tally: _Tally, wanted: int | None) -> None:
        active = self._active(job["metadata"]["uid"])
        if wanted is None:
            return
        for pod in sorted(active, key=lambda pod: not pod.ready)[wanted:]:
            tally.withdrawn.add(pod.metadata.uid)
            await delete(self._pods.collection, pod)
        if len(active) >= wanted:
            return
        if tally.failure_streak:
            delay = _AFTER_FAILURE.delay(tally.failure_streak - 1)
            if (left := tally.last_failure + delay - self.env.clock.now()) > 0:
                self._queue.add_after(key, left)
                return
        taken = tally.succeeded | {pod.metadata.labels.get(_INDEX, "") for pod in active}
        free = (index for index in map(str, count()) if index not in taken)
        for index in islice(free, min(wanted - len(active), _CREATED_PER_SYNC)):
            await create_pod(self.env, job, _pod(job, index))

    async def _expire(self, key: Key, job: Object, tally: _Tally) -> None:
        if (ttl := job["spec"].get("ttlSecondsAfterFinished")) is None:
            return
        if tally.finished is None:
            tally.finished = self.env.clock.now()
        if (left := tally.finished + ttl - self.env.clock.now()) > 0:
            self._queue.add_after(key, left)
        else:
            await delete(self._jobs.collection, self._jobs.objects[key])


def _wanted(spec: Object, tally: _Tally) -> int | None:
    """How many pods should be active. None: a work queue is done, so let the rest run out."""
    if spec["suspend"]:
        return 0
    if "completions" not in spec:
        return None if tally.succeeded else int(spec["parallelism"])
    return int(min(spec["parallelism"], max(0, spec["completions"] - len(tally.succeeded))))


def _pod(job: Object, index: str) -> Object:
    pod = pod_from_template(job, job["spec"]["template"])
    if job["spec"]["completionMode"] == "Indexed":
        meta, name = pod["metadata"], f"{job['metadata']['name'][:50]}-{index}"
        meta["generateName"], pod["spec"]["hostname"] = f"{name}-", name.replace(".", "-")
        meta["labels"][_INDEX] = meta["annotations"][_INDEX] = index
        source = {"fieldRef": {"fieldPath": f"metadata.labels['{_INDEX}']"}}
        for container in containers(pod["spec"]):
            container.setdefault("env", []).append({"name": "JOB_COMPLETION_INDEX", "valueFrom": source})
    return pod


def _status(job: Object, tally: _Tally, active: list[Pod], outcome: str | None) -> Object:
    old, spec = job["status"], job["spec"]
    counts = {"active": len(active), "succeeded": len(tally.succeeded), "failed": len(tally.failed)}
    if outcome not in (None, "CompletionsReached"):
        counts["failed"] += len(tally.withdrawn)
    status: Object = {name: number for name, number in counts.items() if number}
    status |= {"ready": sum(pod.ready for pod in active), "terminating": 0}
    status["uncountedTerminatedPods"] = {}
    if "conditions" in old:
        status["conditions"] = list(old["conditions"])
    if outcome or not spec["suspend"]:
        status["startTime"] = old.get("startTime") or timestamp()
    if spec["completionMode"] == "Indexed" and tally.succeeded:
        status["completedIndexes"] = _ranges(sorted(int(i) for i in tally.succeeded if i.isdecimal()))
    if spec["suspend"] != condition_is_true(job, "Suspended"):
        word = "Suspended" if spec["suspend"] else "Resumed"
        why = {"reason": f"Job{word}", "message": f"Job {word.lower()}"}
        set_condition(status, "Suspended", str(spec["suspend"]), lastProbeTime=timestamp(), **why)
    if outcome is not None:
        complete = outcome == "CompletionsReached"
        why = {"reason": outcome, "message": _MESSAGES[outcome], "lastProbeTime": timestamp()}
        for kind in ("SuccessCriteriaMet", "Complete") if complete else ("FailureTarget", "Failed"):
            set_condition(status, kind, "True", **why)
        if complete:
            status["completionTime"] = timestamp()
    return status


def _ranges(indexes: list[int]) -> str:
    """[0, 1, 2, 5, 6] as "0-2,5,6"."""
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indexes), lambda p: p[1] - p[0])]
    return ",".join(f"{r[0]}-{r[-1]}" if len(r) > 2 else ",".join(map(str, r)) for r in runs)
