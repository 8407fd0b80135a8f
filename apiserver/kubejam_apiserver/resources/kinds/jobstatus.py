"""Checks a write to a Job's status."""

from itertools import pairwise

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import NOT_NEGATIVE, fields, must
from kubejam_apiserver.resources.kinds.jobspec import parse_indexes
from kubejam_wire.kube.objects import Object

_COUNTS = fields(**dict.fromkeys(("active", "succeeded", "failed", "ready", "terminating"), NOT_NEGATIVE))
_EXCLUSIVE = {
    ("Complete", "Failed"): "cannot set Complete=True and Failed=true conditions",
    ("Complete", "FailureTarget"): "cannot set Complete=True and FailureTarget=true conditions",
    ("SuccessCriteriaMet", "Failed"): "cannot set SuccessCriteriaMet=True and Failed=true conditions",
    (
        "SuccessCriteriaMet",
        "FailureTarget",
    ): "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions",
}
_PRECEDED_BY = {"Failed": "FailureTarget", "Complete": "SuccessCriteriaMet"}
_FINISHED = fields(
    active=must(lambda count: count <= 0, "active>0 is invalid for finished job"),
    terminating=must(lambda count: count <= 0, "terminating>0 is invalid for finished job"),
    uncountedTerminatedPods=must(lambda pods: not pods, "must be empty for finished job"),
)


def check_status(job: Object, old: Object) -> Causes:
    status = job["status"]
    was = old["status"]
    spec = job["spec"]
    yield from _COUNTS("status", status)
    if "ready" in status and status["ready"] > status.get("active", 0):
        yield causes.invalid("status.ready", status["ready"], "cannot set more ready pods than active")
    seen = set()
    for outcome in ("succeeded", "failed"):
        for index, uid in enumerate(status.get("uncountedTerminatedPods", {}).get(outcome, ())):
            at = f"status.uncountedTerminatedPods.{outcome}[{index}]"
            if not uid:
                yield causes.invalid(at, uid, "must not be empty")
            elif uid in seen:
                yield causes.duplicate(at, uid)
            seen.add(uid)
    # An Indexed Job that is scaled down forgets the successes of the indexes that it loses.
    elastic = spec["completionMode"] == "Indexed" and spec.get("completions") == spec["parallelism"]
    for field in ("failed",) if elastic else ("failed", "succeeded"):
        if status.get(field, 0) < was.get(field, 0):
            yield causes.invalid(
                f"status.{field}", status.get(field, 0), f"cannot decrease the {field} counter"
            )
    yield from _check_conditions(status, was)
    yield from _check_times(status, was, spec)
    yield from _check_index_lists(status, was, spec)


def _true_conditions(status: Object) -> set[str]:
    return {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}


def _check_conditions(status: Object, was: Object) -> Causes:
    now = _true_conditions(status)
    before = _true_conditions(was)
    problems = [problem for pair, problem in _EXCLUSIVE.items() if now.issuperset(pair)]
    for outcome, forerunner in _PRECEDED_BY.items():
        if outcome in now and forerunner not in now:
            problems.append(f"cannot set {outcome}=True condition without the {forerunner}=true condition")
        lost = {outcome, forerunner} & before - now
        problems += [f"cannot disable the terminal {name}=True condition" for name in sorted(lost)]
    yield from (causes.invalid("status.conditions", None, problem) for problem in problems)
    if now & _PRECEDED_BY.keys():
        yield from _FINISHED("status", status)


def _check_times(status: Object, was: Object, spec: Object) -> Causes:
    start = status.get("startTime")
    end = status.get("completionTime")
    now = _true_conditions(status)
    never_ran = spec["suspend"] and spec.get("completions") == 0
    if now & _PRECEDED_BY.keys() and not start and not never_ran:
        yield causes.required("status.startTime", "startTime is required for finished job")
    states = {(each["type"], each["status"]) for each in status.get("conditions", ())}
    resuming = "Suspended" in _true_conditions(was) and ("Suspended", "False") in states
    if was.get("startTime", start) != start and not spec["suspend"] and not resuming:
        yield causes.required("status.startTime", "startTime cannot be removed for unsuspended job")
    if not end and "Complete" in now:
        yield causes.required("status.completionTime", "completionTime is required for Complete jobs")
    if end and "Complete" not in now:
        problem = "cannot set completionTime when there is no Complete=True condition"
        yield causes.invalid("status.completionTime", end, problem)
    if end and start and end < start:
        yield causes.invalid("status.completionTime", end, "must be equal to or after `startTime`")
    if end and was.get("completionTime", end) != end:
        yield causes.invalid("status.completionTime", end, "field is immutable")


def _check_index_lists(status: Object, was: Object, spec: Object) -> Causes:
    completed = status.get("completedIndexes", "")
    failed = status.get("failedIndexes")
    if (completed, failed) == (was.get("completedIndexes", ""), was.get("failedIndexes")):
        return
    if completed and spec["completionMode"] != "Indexed":
        problem = "cannot set non-empty completedIndexes when non-indexed completion mode"
        yield causes.invalid("status.completedIndexes", completed, problem)
    if failed is not None and "backoffLimitPerIndex" not in spec:
        problem = "cannot set non-null failedIndexes when backoffLimitPerIndex is null"
        yield causes.invalid("status.failedIndexes", failed, problem)
    intervals = []
    for field in ("completedIndexes", "failedIndexes") if "completions" in spec else ():
        try:
            intervals += parse_indexes(status.get(field, ""), spec["completions"])
        except ValueError as error:
            yield causes.invalid(f"status.{field}", status[field], f"error parsing {field}: {error}")
    for first, second in pairwise(sorted(intervals, key=lambda interval: interval.start)):
        if second.start < first.stop:
            problem = f"failedIndexes and completedIndexes overlap at index: {second.start}"
            yield causes.invalid("status.failedIndexes", failed, problem)
            return
