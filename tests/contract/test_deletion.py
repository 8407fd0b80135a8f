import uuid

import pytest

from tests.contract.probe import CONFLICT, HOLD, INVALID, NOT_FOUND, dig, has, rv
from tests.objects import configmap, deployment, job, names, pod, secret
from tests.waiting import wait_for


def test_delete_returns_a_status_with_the_uid(t):
    uid = t.post(t.cms, configmap())["metadata"]["uid"]
    has(t.delete(f"{t.cms}/a", want=200), {"kind": "Status", "status": "Success", "details.uid": uid})
    t.delete(f"{t.cms}/a", want=NOT_FOUND)


def test_delete_waits_for_finalizers(t):
    t.post(t.cms, configmap(finalizers=[HOLD]))
    t.delete(f"{t.cms}/a")
    held = t.get(f"{t.cms}/a")
    assert dig(held, "metadata.deletionTimestamp")
    t.merge(f"{t.cms}/a", {"metadata": {"finalizers": None}})
    t.get(f"{t.cms}/a", want=NOT_FOUND)


def test_delete_in_progress_refuses_new_finalizers(t):
    t.post(t.cms, configmap(finalizers=[HOLD]))
    t.delete(f"{t.cms}/a")
    t.merge(f"{t.cms}/a", {"metadata": {"finalizers": [HOLD, "example.com/late"]}}, want=INVALID)
    t.merge(f"{t.cms}/a", {"metadata": {"finalizers": None}})


def test_delete_uid_precondition(t):
    uid = t.post(t.cms, configmap())["metadata"]["uid"]
    t.delete(f"{t.cms}/a", {"preconditions": {"uid": str(uuid.uuid4())}}, want=CONFLICT)
    t.delete(f"{t.cms}/a", {"preconditions": {"uid": uid}})


def test_delete_in_foreground_adds_a_finalizer(t):
    t.post(t.cms, configmap())
    has(
        t.delete(f"{t.cms}/a", {"propagationPolicy": "Foreground"}),
        {"metadata.finalizers": ["foregroundDeletion"]},
    )


def test_delete_collection_honours_the_selector(t):
    for name, tier in ("a", "web"), ("b", "db"), ("c", "web"):
        t.post(t.secrets, secret(name, tier=tier))
    t.delete(t.secrets, labelSelector="tier=web")
    assert (names(t.get(t.secrets))) == (["b"])


def test_delete_of_a_namespace_blocks_new_content(t):
    path = f"/api/v1/namespaces/{t.namespace(finalizers=[HOLD])}"
    has(t.delete(path), {"status.phase": "Terminating"})
    # Admission on a real server reads namespaces from a cache.
    wait_for(lambda: t.send("POST", f"{path}/configmaps", configmap(), dryRun="All").status_code == 403)
    status = t.post(f"{path}/configmaps", configmap(), want=(403, "Forbidden"))
    has(status, {"details.causes.0.reason": "NamespaceTerminating"})
    t.merge(path, {"metadata": {"finalizers": None}})


def test_dryrun_create_defaults_but_stores_nothing(t):
    has(t.post(t.deploys, deployment(), dryRun="All"), {"spec.replicas": 1})
    t.get(f"{t.deploys}/a", want=NOT_FOUND)


def test_a_stale_version_precondition_conflicts(t):
    made = t.post(t.cms, configmap())
    t.merge(f"{t.cms}/a", {"data": {"k": "2"}})
    t.delete(f"{t.cms}/a", {"preconditions": {"resourceVersion": rv(made)}}, want=CONFLICT)


@pytest.mark.parametrize(
    "options",
    [
        {"body": {"propagationPolicy": "Orphan"}},
        {"propagationPolicy": "Orphan"},
        {"orphanDependents": "true"},
    ],
)
def test_orphaning_adds_its_finalizer(t, options):
    t.post(t.cms, configmap())
    has(t.delete(f"{t.cms}/a", **options), {"metadata.finalizers": ["orphan"]})


def test_an_unknown_propagation_policy_is_invalid(t):
    t.post(t.cms, configmap())
    t.delete(f"{t.cms}/a", {"propagationPolicy": "Sideways"}, want=INVALID)


def test_a_job_orphans_its_pods_unless_told_otherwise(t):
    jobs = t.path("batch/v1", "jobs")
    t.post(jobs, job())
    has(t.delete(f"{jobs}/a"), {"metadata.finalizers": ["orphan"], "metadata.generation": 2})
    t.delete(f"{jobs}/a", {"propagationPolicy": "Background"})
    t.get(f"{jobs}/a", want=NOT_FOUND)


def test_a_second_delete_changes_nothing_and_the_name_stays_taken(t):
    t.post(t.cms, configmap(finalizers=[HOLD]))
    first = t.delete(f"{t.cms}/a")
    has(first, {"metadata.deletionGracePeriodSeconds": 0})
    assert t.delete(f"{t.cms}/a") == first
    assert "being deleted" in t.post(t.cms, configmap(), want=(409, "AlreadyExists"))["message"]


def test_a_grace_period_can_only_be_shortened(t):
    t.post(t.pods, pod(nodeName="n"))
    for asked, granted in (20, 20), (60, 20), (5, 5):
        has(
            t.delete(f"{t.pods}/a", gracePeriodSeconds=asked),
            {"metadata.deletionGracePeriodSeconds": granted},
        )


def test_a_finished_pod_needs_no_grace(t):
    t.post(t.pods, pod(nodeName="n"))
    t.merge(f"{t.pods}/a/status", {"status": {"phase": "Succeeded"}})
    t.delete(f"{t.pods}/a")
    t.get(f"{t.pods}/a", want=NOT_FOUND)


def test_dry_runs_change_nothing(t):
    made = t.post(t.cms, configmap())
    has(
        t.merge(f"{t.cms}/a", {"data": {"k": "2"}}, dryRun="All"),
        {"data.k": "2", "metadata.resourceVersion": rv(made)},
    )
    t.put(f"{t.cms}/a", configmap(data={"k": "3"}), dryRun="All")
    t.apply(f"{t.cms}/b", configmap("b"), dryRun="All", want=201)
    t.delete(f"{t.cms}/a", dryRun="All")
    t.delete(t.cms, {"dryRun": ["All"]})
    t.post(t.cms, configmap(), dryRun="All", want=(409, "AlreadyExists"))
    assert names(t.get(t.cms)) == ["a"] and t.get(f"{t.cms}/a") == made


def test_a_namespace_goes_once_it_is_finalized(t):
    path = f"/api/v1/namespaces/{t.ns}"
    has(t.merge(path, {"spec": {"finalizers": []}}), {"spec.finalizers": ["kubernetes"]})
    t.put(f"{path}/finalize", t.delete(path) | {"spec": {}})
    t.get(path, want=NOT_FOUND)


def test_the_default_namespace_cannot_be_deleted(t):
    t.delete("/api/v1/namespaces/default", want=(403, "Forbidden"))
