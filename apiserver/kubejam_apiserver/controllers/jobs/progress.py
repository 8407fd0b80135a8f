"""How far a Job has come, worked out from its status and the pods that have ended since.

A pod is counted exactly once, even if the server stops between any two writes:

1. The pod is created with a finalizer, so it cannot vanish unseen.
2. When it ends, its UID is written to `status.uncountedTerminatedPods`.
3. Its finalizer is removed.
4. One write takes the UID off that list and raises `status.succeeded` or `status.failed`.

A succeeded pod of an Indexed Job needs no list, because adding its index twice changes nothing.
"""

from copy import deepcopy
from typing import NamedTuple

from kubejam_apiserver.controllers.jobs.indexes import Indexes
from kubejam_apiserver.controllers.jobs.policies import Ruling, met_success_rule, rule_on_failure
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_wire.kube.objects import Object, condition, condition_is_true, dig, timestamp

INDEX = "batch.kubernetes.io/job-completion-index"
INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
IGNORED_INDEX_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"

SUCCESS = "SuccessCriteriaMet"
FAILURE = "FailureTarget"
_MESSAGES = {
    "CompletionsReached": "Reached expected number of succeeded pods",
    "BackoffLimitExceeded": "Job has reached the specified backoff limit",
    "DeadlineExceeded": "Job was active longer than specified deadline",
    "MaxFailedIndexesExceeded": "Job has exceeded the specified maximal number of failed indexes",
    "FailedIndexes": "Job has failed indexes",
}


class Verdict(NamedTuple):
    """The condition that a Job gets as soon as its outcome is certain, while its pods may still run."""

    type: str
    reason: str
    message: str


class Retry(NamedTuple):
    """A failed pod that keeps its finalizer until its replacement has taken over its counts."""

    pod: Object
    failures: int
    ignored_failures: int


def index_from(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 11 else None


def _annotated(pod: Object, annotation: str) -> int | None:
    return index_from(dig(pod, "metadata", "annotations", annotation))


class Progress:
    def __init__(self, job: Object) -> None:
        self.status: Object = deepcopy(job["status"])
        self.spec: Object = job["spec"]
        self.is_indexed = self.spec["completionMode"] == "Indexed"
        self.succeeded_indexes = Indexes(self.status.get("completedIndexes"), self.spec.get("completions", 0))
        self.failed_indexes = Indexes(self.status.get("failedIndexes"), self.spec.get("completions", 0))
        self.retries: dict[int, Retry] = {}
        self.verdict: Verdict | None = None
        for kind in (FAILURE, SUCCESS):
            if (found := condition(job, kind)) and found["status"] == "True":
                self.verdict = Verdict(kind, found.get("reason", ""), found.get("message", ""))
        stored = self.status.get("uncountedTerminatedPods", {})
        self._uncounted = {counter: set(stored.get(counter, ())) for counter in ("succeeded", "failed")}

    @property
    def succeeded(self) -> int:
        return len(self.succeeded_indexes) if self.is_indexed else self._total("succeeded")

    def add_pod(self, pod: Object) -> None:
        """Count a pod that has ended, or that is given up because the Job has failed."""
        uid = pod["metadata"]["uid"]
        index = _annotated(pod, INDEX)
        if self.is_indexed and (index is None or index >= self.spec["completions"]):
            return
        if pod["status"].get("phase") == "Succeeded" and uid not in self._uncounted["failed"]:
            if not self.is_indexed:
                self._uncounted["succeeded"].add(uid)
            elif index is not None and index not in self.failed_indexes:
                self.succeeded_indexes.add(index)
            return
        ruling = rule_on_failure(self.spec, pod)
        if ruling.action == "FailJob":
            self._decide(FAILURE, "PodFailurePolicy", ruling.message)
        if index is not None and "backoffLimitPerIndex" in self.spec:
            self._add_failure_of_index(index, pod, ruling)
        if ruling.action != "Ignore":
            self._uncounted["failed"].add(uid)

    def postpone(self, pod: Object) -> None:
        """Leave a failed pod to be counted by a later sync."""
        self._uncounted["failed"].discard(pod["metadata"]["uid"])

    def judge(self, *, active: int, restarts: int, is_overdue: bool) -> None:
        """Reach a verdict if the outcome is certain. The first rule that applies decides."""
        spec = self.spec
        failed_indexes = len(self.failed_indexes)
        restarts_count = spec["template"]["spec"]["restartPolicy"] == "OnFailure"
        if self._total("failed") > spec["backoffLimit"] or (
            restarts_count and restarts >= max(1, spec["backoffLimit"])
        ):
            self._decide(FAILURE, "BackoffLimitExceeded")
        elif is_overdue:
            self._decide(FAILURE, "DeadlineExceeded")
        elif failed_indexes > spec.get("maxFailedIndexes", failed_indexes):
            self._decide(FAILURE, "MaxFailedIndexesExceeded")
        elif failed_indexes and failed_indexes + self.succeeded >= spec["completions"]:
            self._decide(FAILURE, "FailedIndexes")
        elif self.is_indexed and (rule := met_success_rule(spec, self.succeeded_indexes)) is not None:
            self._decide(SUCCESS, "SuccessPolicy", f"Matched rules at index {rule}")
        elif not active and self.succeeded >= spec.get("completions", 1):
            self._decide(SUCCESS, "CompletionsReached")

    def set_condition(self, kind: str, value: str, reason: str, message: str) -> bool:
        """Set a condition unless it has this value already, and say whether it was set."""
        if condition_is_true({"status": self.status}, kind) == (value == "True"):
            return False
        set_condition(self.status, kind, value, reason=reason, message=message, lastProbeTime=timestamp())
        return True

    def count_pods(self) -> None:
        """Move the pods whose finalizers are gone from the list to the counters."""
        for counter, uids in self._uncounted.items():
            self.status[counter] = self._total(counter)
            uids.clear()

    def to_status(self) -> Object:
        if self.verdict is not None:
            self.set_condition(self.verdict.type, "True", self.verdict.reason, self.verdict.message)
        status = deepcopy(self.status)
        status["uncountedTerminatedPods"] = {c: sorted(uids) for c, uids in self._uncounted.items() if uids}
        if self.is_indexed:
            status |= {"succeeded": self.succeeded, "completedIndexes": str(self.succeeded_indexes)}
        if "backoffLimitPerIndex" in self.spec:
            status["failedIndexes"] = str(self.failed_indexes)
        return status

    def _total(self, counter: str) -> int:
        return int(self.status.get(counter, 0)) + len(self._uncounted[counter])

    def _decide(self, kind: str, reason: str, message: str = "") -> None:
        self.verdict = self.verdict or Verdict(kind, reason, message or _MESSAGES[reason])

    def _add_failure_of_index(self, index: int, pod: Object, ruling: Ruling) -> None:
        if index in self.succeeded_indexes or (self.verdict and pod["status"].get("phase") != "Failed"):
            return
        is_ignored = ruling.action == "Ignore"
        failures = (_annotated(pod, INDEX_FAILURES) or 0) + (not is_ignored)
        ignored = (_annotated(pod, IGNORED_INDEX_FAILURES) or 0) + is_ignored
        earlier = self.retries.get(index)
        if ruling.action == "FailIndex" or failures > self.spec["backoffLimitPerIndex"]:
            self.failed_indexes.add(index)
        elif earlier is None or earlier.failures + earlier.ignored_failures < failures + ignored:
            self.retries[index] = Retry(pod, failures, ignored)
