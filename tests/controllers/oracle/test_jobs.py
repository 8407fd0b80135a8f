from datetime import UTC, datetime

import pytest

from tests.contract.probe import has
from tests.controllers.oracle.world import name_of, soon

INDEX = "batch.kubernetes.io/job-completion-index"
TRACKING = "batch.kubernetes.io/job-tracking"
YEAR = datetime.now(UTC).year


@pytest.fixture(autouse=True)
def node(w):
    w.add_node()


def next_pod(w, index=None):
    return name_of(w.pods.counted(1, labelSelector="" if index is None else f"{INDEX}={index}")[0])


def conditions(job):
    return [(each["type"], each["reason"]) for each in job["status"]["conditions"]]


def on_exit(action, *codes):
    return {"action": action, "onExitCodes": {"operator": "In", "values": codes}}


def test_a_pod_keeps_its_finalizer_until_it_is_counted(w):
    w.jobs.create(spec=w.job_spec(completions=2))
    first = next_pod(w)
    assert w.pods.get(first)["metadata"]["finalizers"] == [TRACKING]
    w.event("SuccessfulCreate", message=f"Created pod: {first}")
    w.end_pod(first)
    w.pods.becomes(first, {"metadata.finalizers": None})
    w.end_pod(next_pod(w))
    w.jobs.condition("a", "Complete", message="Reached expected number of succeeded pods")
    job = w.jobs.status_becomes(succeeded=2, active=None, ready=0, terminating=0, uncountedTerminatedPods={})
    assert conditions(job) == [
        ("SuccessCriteriaMet", "CompletionsReached"),
        ("Complete", "CompletionsReached"),
    ]
    w.event("Completed")


def test_a_job_fails_only_once_its_other_pods_have_stopped(w):
    w.jobs.create(spec=w.job_spec(completions=2, parallelism=2, backoffLimit=0))
    first, second = map(name_of, w.pods.counted(2))
    w.run_pod(second)
    w.end_pod(first, 1)
    job = w.jobs.status_becomes(failed=2, terminating=1, active=None)
    assert conditions(job) == [("FailureTarget", "BackoffLimitExceeded")]
    w.remove_pod(second)
    w.jobs.condition("a", "Failed", reason="BackoffLimitExceeded")


def test_the_first_matching_failure_rule_decides(w):
    disrupted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    rules = [disrupted, on_exit("Ignore", 2), on_exit("FailJob", 3)]
    w.jobs.create(spec=w.job_spec(backoffLimit=1, podFailurePolicy={"rules": rules}))
    w.end_pod(next_pod(w), 3, "DisruptionTarget")
    w.end_pod(next_pod(w), 2)
    w.end_pod(next_pod(w), 1)
    w.end_pod(last := next_pod(w), 3)
    message = f"Container main for pod {w.ns}/{last} failed with exit code 3 matching FailJob rule at index 2"
    w.jobs.condition("a", "Failed", reason="PodFailurePolicy", message=message)
    w.jobs.status_becomes(failed=2)


def test_each_index_has_its_own_back_off_limit(w):
    policy = {"rules": [on_exit("FailIndex", 9)]}
    indexed = {"completionMode": "Indexed", "completions": 3, "parallelism": 3}
    w.jobs.create(spec=w.job_spec(backoffLimitPerIndex=1, podFailurePolicy=policy, **indexed))
    w.end_pod(next_pod(w, 0), 1)
    retry = w.pods.get(next_pod(w, 0))
    assert retry["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"] == "1"
    w.end_pod(name_of(retry), 1)
    w.end_pod(next_pod(w, 2), 9)
    w.jobs.status_becomes(failedIndexes="0,2", failed=3, active=1)
    w.end_pod(next_pod(w, 1))
    w.jobs.condition("a", "Failed", reason="FailedIndexes", message="Job has failed indexes")
    w.jobs.status_becomes(completedIndexes="1", succeeded=1)


def test_too_many_failed_indexes_end_a_job(w):
    indexed = {"completionMode": "Indexed", "completions": 3, "backoffLimitPerIndex": 0}
    w.jobs.create(spec=w.job_spec(maxFailedIndexes=1, **indexed))
    for index in (0, 1):
        w.end_pod(next_pod(w, index), 1)
    w.jobs.condition("a", "Failed", reason="MaxFailedIndexesExceeded")


def test_a_success_policy_ends_a_job_early(w):
    policy = {"rules": [{"succeededIndexes": "0"}, {"succeededIndexes": "1-2", "succeededCount": 1}]}
    w.jobs.create(
        spec=w.job_spec(completionMode="Indexed", completions=3, parallelism=3, successPolicy=policy)
    )
    others = [next_pod(w, 0), next_pod(w, 1)]
    for name in others:
        w.run_pod(name)
    w.end_pod(next_pod(w, 2))
    w.jobs.condition("a", "SuccessCriteriaMet", reason="SuccessPolicy", message="Matched rules at index 1")
    w.jobs.status_becomes(terminating=2)
    for name in others:
        w.remove_pod(name)
    w.jobs.condition("a", "Complete", reason="SuccessPolicy")
    w.jobs.status_becomes(succeeded=1, failed=None)


def test_a_terminating_pod_counts_as_failed_unless_the_policy_waits_for_it(w):
    for name, policy in (("eager", "TerminatingOrFailed"), ("patient", "Failed")):
        w.jobs.create(name, spec=w.job_spec(podReplacementPolicy=policy))
        pod = name_of(w.pods.counted(1, labelSelector=f"job-name={name}")[0])
        w.run_pod(pod)
        w.pods.delete(pod)
    w.jobs.status_becomes("eager", terminating=1, failed=1)
    w.jobs.status_becomes("patient", terminating=1, failed=None, active=None)
    w.end_pod(pod, 137)
    w.jobs.status_becomes("patient", terminating=0, failed=1, active=1)


def test_suspending_removes_the_pods_without_counting_them(w):
    w.jobs.create(spec=w.job_spec(suspend=True, backoffLimit=0))
    w.jobs.condition("a", "Suspended", reason="JobSuspended")
    w.jobs.status_becomes(startTime=None)
    w.jobs.change(spec={"suspend": False})
    w.jobs.condition("a", "Suspended", "False", reason="JobResumed")
    w.run_pod(pod := next_pod(w))
    w.jobs.change(spec={"suspend": True})
    w.jobs.condition("a", "Suspended")
    assert "startTime" in w.jobs.status_becomes(terminating=1, active=None, failed=None)["status"]
    w.remove_pod(pod)
    w.pods.gone(pod)


def test_a_work_queue_is_complete_when_its_last_pod_ends_after_one_success(w):
    w.jobs.create(spec=w.job_spec(parallelism=2))
    first, second = map(name_of, w.pods.counted(2))
    w.end_pod(first)
    w.jobs.status_becomes(succeeded=1, active=1, conditions=None)
    w.end_pod(second, 1)
    w.jobs.condition("a", "Complete")


def test_a_job_that_another_controller_manages_is_left_alone(w):
    w.jobs.create("foreign", spec=w.job_spec(managedBy="example.com/other"))
    w.jobs.create(spec=w.job_spec())
    w.jobs.status_becomes(active=1)
    assert len(w.pods.list()) == 1 and w.jobs.get("foreign")["status"] == {}


def test_the_pods_of_a_deleted_job_lose_their_finalizer(w):
    w.jobs.create(spec=w.job_spec())
    pod = next_pod(w)
    w.jobs.delete()
    w.pods.becomes(pod, {"metadata.finalizers": None, "metadata.ownerReferences": None})


def add_cron_job(w, schedule="0 0 1 1 *", **spec):
    template = {"metadata": {"labels": {"team": "x"}}, "spec": w.job_spec()}
    w.cronjobs.create(spec={"schedule": schedule, "jobTemplate": template, **spec})


def miss_runs(w, schedule=None):
    """Make it look as if the CronJob last ran three years ago, so that no test waits for a clock."""
    w.cronjobs.change(spec={"suspend": True} | ({"schedule": schedule} if schedule else {}))
    w.cronjobs.set_status(lastScheduleTime=f"{YEAR - 3}-01-01T00:00:00Z")
    w.cronjobs.change(spec={"suspend": False})


def test_a_cron_job_runs_its_latest_missed_time_in_its_zone(w):
    add_cron_job(w, timeZone="Pacific/Auckland")
    miss_runs(w)
    due = max(
        t for t in (datetime(y, 12, 31, 11, tzinfo=UTC) for y in (YEAR - 1, YEAR)) if t < datetime.now(UTC)
    )
    name = f"a-{int(due.timestamp()) // 60}"
    w.cronjobs.becomes("a", {"status.active.0.name": name, "status.lastScheduleTime": f"{due:%FT%TZ}"})
    meta = w.jobs.get(name)["metadata"]
    stamp = {"batch.kubernetes.io/cronjob-scheduled-timestamp": f"{due.year + 1}-01-01T00:00:00+13:00"}
    has(meta, {"labels": {"team": "x"}, "annotations": stamp, "ownerReferences.0.kind": "CronJob"})
    w.end_pod(next_pod(w))
    finished = soon(lambda: w.jobs.condition(name, "Complete") and w.jobs.get(name))["status"][
        "completionTime"
    ]
    w.cronjobs.status_becomes(active=None, lastSuccessfulTime=finished)
    w.cronjobs.change(spec={"successfulJobsHistoryLimit": 0})
    w.jobs.gone(name)


@pytest.mark.parametrize(
    ("policy", "reason"), [("Forbid", "JobAlreadyActive"), ("Replace", "SuccessfulDelete")]
)
def test_the_concurrency_policy_decides_about_a_second_run(w, policy, reason):
    add_cron_job(w, "@yearly", concurrencyPolicy=policy, timeZone="Etc/UTC")
    miss_runs(w)
    (first,) = w.jobs.counted(1)
    w.cronjobs.becomes("a", {"status.active.0.name": name_of(first)})
    miss_runs(w, "1 0 1 1 *")
    w.event(reason, **{"involvedObject.kind": "CronJob"})
    assert (name_of(w.jobs.counted(1)[0]) == name_of(first)) == (policy == "Forbid")
