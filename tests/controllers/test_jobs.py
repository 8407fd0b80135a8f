import pytest

from kubejam_wire.kube.objects import condition, condition_is_true
from tests.objects import job

FAILING = {"kubejam/exit-code": "1"}
ENDLESS = {"kubejam/run-for": "24h"}


@pytest.fixture(autouse=True)
async def kubelet(rig):
    await rig.kubelet()


async def until_condition(rig, kind, within=60):
    async def holds():
        obj = await rig.get("jobs", "a")
        return obj if condition_is_true(obj, kind) else None

    return await rig.until(holds, within)


async def phases(rig):
    return [pod["status"]["phase"] for pod in await rig.items("pods")]


async def test_a_job_runs_its_completions_within_its_parallelism_and_its_pods_stay(rig):
    await rig.create(job(annotations={"kubejam/run-for": "10s"}, completions=5, parallelism=2))
    await rig.until_field("jobs", "a", "status.ready", 2)
    assert await phases(rig) == ["Running"] * 2
    done = await until_condition(rig, "Complete")
    assert (done["status"]["succeeded"], "completionTime" in done["status"]) == (5, True)
    assert await phases(rig) == ["Succeeded"] * 5


async def test_deleting_a_finished_pod_does_not_run_it_again(rig):
    await rig.create(job(annotations={"kubejam/run-for": "10s"}, completions=2))
    (first,) = await rig.until_count("pods", 1, fieldSelector="status.phase=Succeeded")
    await rig.delete("pods", first["metadata"]["name"])
    assert (await until_condition(rig, "Complete"))["status"]["succeeded"] == 2
    assert await phases(rig) == ["Succeeded"]


@pytest.mark.parametrize(("restart", "left"), [("Never", ["Failed"] * 3), ("OnFailure", [])])
async def test_a_failing_job_backs_off_and_gives_up(rig, restart, left):
    await rig.create(job(annotations=FAILING, restart=restart, backoffLimit=2))
    failed = await until_condition(rig, "Failed")
    assert condition(failed, "Failed")["reason"] == "BackoffLimitExceeded"
    assert rig.clock.now() >= 10
    await rig.clock.sleep(100)
    assert await phases(rig) == left


async def test_a_deadline_ends_a_job(rig):
    await rig.create(job(annotations=ENDLESS, activeDeadlineSeconds=30))
    assert condition(await until_condition(rig, "Failed"), "Failed")["reason"] == "DeadlineExceeded"
    await rig.until_count("pods", 0)


async def test_suspending_removes_the_pods_without_counting_them_as_failures(rig):
    await rig.create(job(annotations=ENDLESS, backoffLimit=0))
    await rig.until_field("jobs", "a", "status.ready", 1)
    await rig.patch("jobs", "a", {"spec": {"suspend": True}})
    await until_condition(rig, "Suspended")
    await rig.until_count("pods", 0)
    await rig.patch("jobs", "a", {"spec": {"suspend": False}})
    assert "failed" not in (await rig.until_field("jobs", "a", "status.ready", 1))["status"]


async def test_an_indexed_job_runs_each_index_once(rig):
    await rig.create(job(completionMode="Indexed", completions=4, parallelism=3))
    assert (await until_condition(rig, "Complete"))["status"]["completedIndexes"] == "0-3"
    assert [pod["spec"]["hostname"] for pod in await rig.items("pods")] == ["a-0", "a-1", "a-2", "a-3"]


async def test_a_time_to_live_takes_the_job_and_its_pods(rig):
    await rig.create(job(ttlSecondsAfterFinished=100))
    await until_condition(rig, "Complete")
    await rig.until_gone("jobs", "a", within=120)
    assert rig.clock.now() >= 100
    await rig.until_count("pods", 0)


async def test_a_pod_that_is_refused_is_explained_on_the_job_and_tried_again(rig):
    waiting = job()
    waiting["spec"]["template"]["spec"]["serviceAccountName"] = "late"
    await rig.create(waiting)
    event, *_ = await rig.until(lambda: rig.items("events", fieldSelector="reason=FailedCreate"))
    assert 'serviceaccount "late" not found' in event["message"]
    await rig.client.post(rig.path("serviceaccounts"), {"metadata": {"name": "late"}})
    await until_condition(rig, "Complete")


@pytest.mark.parametrize("selector", [{}, {"no": "node"}])
async def test_a_job_that_waits_for_a_deleted_pod_to_stop_gets_its_replacement(rig, selector):
    patient = job(annotations=ENDLESS, completions=2, podReplacementPolicy="Failed")
    patient["spec"]["template"]["spec"]["nodeSelector"] = selector
    await rig.create(patient)
    (first,) = await rig.until_count("pods", 1)
    await rig.clock.sleep(5)
    await rig.delete("pods", first["metadata"]["name"])
    await rig.until_gone("pods", first["metadata"]["name"], within=60)
    await rig.until_count("pods", 1)
