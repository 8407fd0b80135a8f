import pytest

from kubejam_apiserver import status
from kubejam_apiserver.storage.etcd import EtcdStorage
from kubejam_kubelet.naming import FAKE_TAINT, guest_nodes, native_nodes
from kubejam_wire.kube.objects import condition_is_true, dig
from tests.objects import configmap, container, pod


def annotated(restart, **annotations):
    named = {f"kubejam/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return pod(meta={"annotations": named}, restartPolicy=restart)


async def until_container(rig, path, wanted, within=30):
    async def holds():
        statuses = dig(await rig.get("pods", "a"), "status", "containerStatuses") or [{}]
        return dig(statuses[0], *path.split(".")) == wanted

    await rig.until(holds, within)
    return await rig.get("pods", "a")


@pytest.fixture
async def kubelet(rig):
    return await rig.kubelet()


async def test_a_pod_that_is_restarted_runs_until_it_is_deleted(rig, kubelet):
    await rig.create(pod(initContainers=[container("setup")]))
    await rig.clock.sleep(500)
    running = await until_container(rig, "ready", True)
    assert condition_is_true(running, "Ready") and running["status"]["podIP"].endswith(".1")
    assert running["status"]["initContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 0
    await rig.delete("pods", "a")
    await rig.until_gone("pods", "a", within=5)
    await rig.until(lambda: not kubelet.pods.workers)


@pytest.mark.parametrize(
    ("restart", "annotations", "phase", "code"),
    [
        ("Never", {}, "Succeeded", 0),
        ("OnFailure", {}, "Succeeded", 0),
        ("Never", {"exit_code": "3"}, "Failed", 3),
    ],
)
async def test_a_pod_that_is_not_restarted_finishes(rig, kubelet, restart, annotations, phase, code):
    await rig.create(annotated(restart, **annotations))
    finished = await until_container(rig, "state.terminated.exitCode", code)
    assert finished["status"]["phase"] == phase and not condition_is_true(finished, "Ready")


async def test_annotations_set_the_run_time_and_readiness(rig, kubelet):
    await rig.create(annotated("Never", run_for="2m", ready_after="1m"))
    assert not condition_is_true(await until_container(rig, "started", True), "Ready")
    await until_container(rig, "ready", True, within=70)
    assert rig.clock.now() >= 60
    await rig.until_field("pods", "a", "status.phase", "Succeeded", within=70)
    assert rig.clock.now() >= 120


async def test_a_failing_container_restarts_with_back_off(rig, kubelet):
    await rig.create(annotated("OnFailure", exit_code="1"))
    await until_container(rig, "restartCount", 3, within=60)
    assert rig.clock.now() >= 10 + 20
    looping = await until_container(rig, "state.waiting.reason", "CrashLoopBackOff")
    assert looping["status"]["phase"] == "Running"


async def test_a_bad_annotation_is_named_and_can_be_mended(rig, kubelet):
    await rig.create(annotated("Never", run_for="soon"))
    stuck = await until_container(rig, "state.waiting.reason", "CreateContainerConfigError")
    message = stuck["status"]["containerStatuses"][0]["state"]["waiting"]["message"]
    assert message.startswith('annotation kubejam/run-for: invalid duration "soon"')
    await rig.patch("pods", "a", {"metadata": {"annotations": {"kubejam/run-for": "1s"}}})
    await rig.until_field("pods", "a", "status.phase", "Succeeded")


async def test_a_readiness_gate_holds_the_pod_back(rig, kubelet):
    await rig.create(pod(readinessGates=[{"conditionType": "example.com/gate"}]))
    assert not condition_is_true(await until_container(rig, "ready", True), "Ready")
    opened = {"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}}
    await rig.client.patch(rig.path("pods", "a") + "/status", opened)
    await rig.clock.sleep(5)
    assert condition_is_true(await rig.get("pods", "a"), "Ready")
    opened["status"]["conditions"][0]["status"] = "False"
    await rig.client.patch(rig.path("pods", "a") + "/status", opened)
    await rig.clock.sleep(5)
    assert not condition_is_true(await rig.get("pods", "a"), "Ready")


async def test_a_pod_fails_at_its_deadline(rig, kubelet):
    await rig.create(pod(activeDeadlineSeconds=20))
    failed = await rig.until_field("pods", "a", "status.phase", "Failed")
    assert failed["status"]["reason"] == "DeadlineExceeded" and rig.clock.now() >= 20


async def test_a_missing_key_holds_the_pod_back(rig, kubelet):
    await rig.create(configmap())
    variable = {"name": "X", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "x"}}}
    await rig.create(pod(containers=[container(env=[variable])]))
    await until_container(rig, "state.waiting.message", "couldn't find key x in ConfigMap default/a")
    await rig.patch("configmaps", "a", {"data": {"x": "1"}})
    await until_container(rig, "ready", True)


async def test_no_address_is_given_twice_across_restarts_and_processes(rig, kubelet):
    await rig.create(pod("a", nodeName="node-0"))
    await rig.until_count("pods", 1, fieldSelector="status.phase=Running")
    await kubelet.aclose()
    await rig.kubelet()
    await rig.kubelet(identity=native_nodes(1, "other")[0])
    await rig.create(pod("b", nodeName="node-0"))
    await rig.create(pod("c", nodeName="other-0"))
    pods = await rig.until_count("pods", 3, fieldSelector="status.phase=Running")
    assert [len({p["status"][key] for p in pods}) for key in ("podIP", "hostIP")] == [3, 2]


async def test_a_guest_runs_only_pods_that_tolerate_its_taint_by_key(rig):
    (guest,) = guest_nodes(1, "x", "run")
    await rig.kubelet(identity=guest)
    for name, toleration in ("any", {}), ("ours", {"key": FAKE_TAINT}):
        volume = {"name": "v", "secret": {"secretName": name, "optional": True}}
        tolerations = [toleration | {"operator": "Exists"}]
        await rig.create(pod(name, nodeName=guest.name, tolerations=tolerations, volumes=[volume]))
    await rig.until_field("pods", "ours", "status.phase", "Running")
    assert rig.watched_names("secrets") == ["ours"]
    assert not [request for request in rig.requests if "any" in request]


async def test_a_delete_that_was_cut_off_halfway_is_sent_again(rig):
    await rig.kubelet()
    await rig.create(pod())
    await rig.until_field("pods", "a", "status.phase", "Running")

    async def lose_etcd(storage, record):
        raise status.timed_out("etcd was lost during the call")

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(EtcdStorage, "delete", lose_etcd)
        await rig.delete("pods", "a")
        await rig.until_field("pods", "a", "metadata.deletionGracePeriodSeconds", 0)
    await rig.until_gone("pods", "a")
