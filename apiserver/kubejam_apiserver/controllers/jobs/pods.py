"""The pods of a Job: how they are made, and when they count as ended."""

from kubejam_apiserver.controllers.jobs.progress import IGNORED_INDEX_FAILURES, INDEX, INDEX_FAILURES, Retry
from kubejam_apiserver.controllers.jobs.summary import TRACKING_FINALIZER
from kubejam_apiserver.controllers.workloads.pod_owner import pod_from_template
from kubejam_wire.kube.objects import Object, condition, containers, dig, parse_timestamp, timestamp

_LONGEST_NAME_PREFIX = 58
_INDEX_VARIABLE = "JOB_COMPLETION_INDEX"


def job_pod(job: Object, index: int | None, retry: Retry | None) -> Object:
    pod = pod_from_template(job, job["spec"]["template"])
    meta = pod["metadata"]
    if TRACKING_FINALIZER not in meta["finalizers"]:
        meta["finalizers"].append(TRACKING_FINALIZER)
    if index is None:
        return pod
    name = job["metadata"]["name"]
    suffix = f"-{index}-"
    meta["generateName"] = name[: _LONGEST_NAME_PREFIX - len(suffix)] + suffix
    meta["labels"][INDEX] = meta["annotations"][INDEX] = str(index)
    pod["spec"]["hostname"] = f"{name}-{index}".replace(".", "-")
    source = {"fieldRef": {"fieldPath": f"metadata.labels['{INDEX}']"}}
    for container in containers(pod["spec"]):
        if all(variable["name"] != _INDEX_VARIABLE for variable in container.setdefault("env", [])):
            container["env"].append({"name": _INDEX_VARIABLE, "valueFrom": source})
    if "backoffLimitPerIndex" in job["spec"]:
        meta["annotations"][INDEX_FAILURES] = str(retry.failures if retry else 0)
        if retry and retry.ignored_failures:
            meta["annotations"][IGNORED_INDEX_FAILURES] = str(retry.ignored_failures)
    return pod


def waits_for_termination(job: Object) -> bool:
    """Say whether a pod that is being deleted is replaced only after it has stopped."""
    return job["spec"].get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in job["spec"]


def end_time(pod: Object) -> str:
    """Return when a pod ended, by the best evidence that it has."""
    meta = pod["metadata"]
    statuses = pod["status"].get("containerStatuses", ())
    finished = [dig(status, "state", "terminated", "finishedAt") for status in statuses]
    if finished and all(finished):
        return str(max(finished))
    if "deletionTimestamp" in meta:
        return timestamp(
            parse_timestamp(meta["deletionTimestamp"]) - meta.get("deletionGracePeriodSeconds", 0)
        )
    return str(dig(condition(pod, "Ready"), "lastTransitionTime") or meta["creationTimestamp"])
