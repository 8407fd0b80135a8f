"""Controllers go on from the stored objects: after a restart, and when another server takes over."""

from contextlib import AsyncExitStack, aclosing

import pytest

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Plugin
from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_base import realtime
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import Front
from kubejam_wire.kube.objects import condition, timestamp
from tests.objects import job, node, pod, workload
from tests.rig import Rig


class Outage(Plugin):
    """Lets the Job controller make this many more writes, as if its server then died."""

    def __init__(self, writes):
        self.writes = writes

    async def validate(self, asked):
        if asked.user.name.endswith("job-controller") and asked.resource.name != "events":
            self.writes -= 1
            if self.writes < 0:
                raise status.bad_request("the server is gone")


async def set_status(rig, plural, name, **fields):
    await rig.client.patch(f"{rig.path(plural, name)}/status", {"status": fields})


async def pending_pods(rig):
    await rig.settle()
    return [p["metadata"]["name"] for p in await rig.items("pods", fieldSelector="status.phase=Pending")]


@pytest.mark.parametrize("mode", ["NonIndexed", "Indexed"])
@pytest.mark.parametrize("writes", range(5))
async def test_a_job_counts_each_pod_once_wherever_it_is_interrupted(rig, mode, writes):
    await rig.create(job(completions=2, completionMode=mode))
    (first,) = await pending_pods(rig)
    rig.server.registry.admission.extend([Outage(writes)])
    await set_status(rig, "pods", first, phase="Succeeded")
    await rig.delete("pods", first)
    await rig.server.restart()
    (second,) = await pending_pods(rig)
    assert (await rig.get("jobs", "a"))["status"]["succeeded"] == 1
    await set_status(rig, "pods", second, phase="Succeeded")
    assert await pending_pods(rig) == []
    assert condition(await rig.get("jobs", "a"), "Complete")


async def test_a_job_goes_on_backing_off_after_a_restart(rig):
    await rig.create(job())
    await set_status(rig, "pods", *await pending_pods(rig), phase="Failed")
    await rig.settle()
    await rig.server.restart()
    assert await pending_pods(rig) == []
    await rig.server.controllers.advance(10)
    assert len(await pending_pods(rig)) == 1


async def test_a_restart_does_not_wait_for_work_that_never_ends(start_rig):
    rig = await start_rig(controllers=("replicaset", "serviceaccount"))
    await rig.create(workload("ReplicaSet", replicas=10**6))
    await rig.server.restart()
    assert await rig.get("serviceaccounts", "default")


async def test_the_pods_of_a_node_that_was_deleted_just_before_a_restart_go(rig):
    await rig.create(node("n"))
    await rig.create(pod(nodeName="n"))
    await rig.delete("nodes", "n")
    await rig.server.restart()
    await rig.server.controllers.advance(40)
    assert await rig.items("pods") == []


@pytest.fixture
async def shared(virtual_time, stack):
    """Returns a function that starts one more server on the same etcd, and an exit stack that stops it."""
    store = await stack.enter_async_context(aclosing(EmbeddedEtcd()))
    front = await stack.enter_async_context(Front(store, 0))

    async def start(**settings):
        own = await stack.enter_async_context(AsyncExitStack())
        return await Rig.start(own, etcd=EtcdSettings(servers=(front.url,)), **settings)

    return start


async def leader(rig):
    return (await rig.get("leases", "kube-controller-manager", "kube-system"))["spec"]


async def test_timers_count_from_the_stored_times_in_a_new_process(shared):
    first = await shared(controllers=())
    hour_ago = timestamp(realtime.time() - 3600)
    await first.create(job("overdue", activeDeadlineSeconds=600))
    await set_status(first, "jobs", "overdue", startTime=hour_ago)
    await first.create(job("expired", ttlSecondsAfterFinished=600))
    done = [
        {"type": t, "status": "True", "lastTransitionTime": hour_ago}
        for t in ("SuccessCriteriaMet", "Complete")
    ]
    await set_status(first, "jobs", "expired", startTime=hour_ago, completionTime=hour_ago, conditions=done)
    second = await shared()
    await second.settle()
    assert condition(await second.get("jobs", "overdue"), "Failed")["reason"] == "DeadlineExceeded"
    assert await second.get("jobs", "expired") is None


@pytest.mark.parametrize(("way", "least", "most"), [("stop", 0, 2), ("kill", 12, 18)])
async def test_one_of_two_servers_runs_the_controllers_and_the_other_takes_over(shared, way, least, most):
    first, second = await shared(), await shared()
    await second.create(workload("ReplicaSet", replicas=3))
    await second.until_field("replicasets", "a", "status.replicas", 3)
    await second.clock.sleep(10)
    assert len(await second.items("events", fieldSelector="reason=SuccessfulCreate")) == 3
    before, began = await leader(second), realtime.monotonic()
    if way == "kill":  # Nothing that it tries from now on reaches etcd.
        first.server.registry.admission.extend([Silence()])
    else:
        await first.stack.aclose()
    await second.patch("replicasets", "a", {"spec": {"replicas": 4}})
    await second.until_count("pods", 4, within=60)
    assert least <= realtime.monotonic() - began <= most
    after = await leader(second)
    assert after["holderIdentity"] != before["holderIdentity"] and after["leaseTransitions"] == 1


class Silence(Plugin):
    async def validate(self, asked):
        raise status.bad_request("the server is gone")


async def test_the_built_in_store_needs_no_election(rig):
    assert await rig.get("leases", "kube-controller-manager", "kube-system") is None
