"""Whatever goes wrong with a workload, the controllers' writes die down."""

from contextlib import AsyncExitStack

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from kubejam_apiserver import status
from kubejam_apiserver.registry.admission import Plugin
from tests.objects import container, job, manifest, node, workload
from tests.rig import Rig

pytestmark = pytest.mark.slow

_SPINNING = 1000
"""After this many writes the rest are refused, because virtual time stands still during a spin."""

KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController", "Job")
TROUBLES = {
    "no account": {"serviceAccountName": "missing"},
    "no priority class": {"priorityClassName": "missing"},
    "no node": {"nodeSelector": {"disk": "none"}},
    "evicted at once": {"nodeName": "tainted", "terminationGracePeriodSeconds": 0},
    "no claim": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]},
    "too big": {"containers": [container(resources={"requests": {"cpu": "99"}})]},
}
LABELS = ("pod-template-hash", "controller-revision-hash", "batch.kubernetes.io/job-completion-index")


class Meddler(Plugin):
    """Stands in for a webhook that works against the controllers."""

    def __init__(self, way):
        self.way = way
        self.writes = 0

    async def mutate(self, asked):
        if "system:" not in asked.user.name or asked.resource.name == "events":
            return
        self.writes += 1
        if self.way == f"refuse {asked.operation}" or self.writes > _SPINNING:
            raise status.forbidden(asked.resource, asked.name, "a webhook says no")
        if asked.operation == "CREATE" and not asked.subresource:
            if (self.way, asked.resource.kind) == ("drop labels", "Pod"):
                asked.obj["metadata"].pop("labels", None)
            elif (self.way, asked.resource.kind) == ("change template", "ReplicaSet"):
                asked.obj["spec"]["template"]["spec"]["hostname"] = "changed"


def build(kind, troubles=(), labels=(), replicas=2):
    obj = job(parallelism=replicas, backoffLimit=1000) if kind == "Job" else workload(kind, replicas=replicas)
    template = obj["spec"]["template"]
    template["metadata"].setdefault("labels", {}).update(dict.fromkeys(labels, "1"))
    for trouble in troubles:
        template["spec"] |= TROUBLES[trouble]
    if kind == "ReplicationController":
        return manifest("v1", kind, "a", spec={"replicas": replicas, "template": template})
    return obj


async def late_writes(stack, obj, meddling):
    """Return the writes in the five minutes that follow the first quarter of an hour."""
    rig = await Rig.start(stack, speed=20, controllers=("-nodelifecycle",), full_scheduling=True)
    await rig.create(node("plain"))
    await rig.create(node("tainted", taints=[{"key": "mine", "effect": "NoExecute"}]))
    meddler = Meddler(meddling)
    rig.server.registry.admission.extend([meddler])
    await rig.create(obj)
    await rig.clock.sleep(900)
    before = await rig.server.registry.revision()
    await rig.clock.sleep(300)
    assert meddler.writes <= _SPINNING
    return await rig.server.registry.revision() - before


# A pod that is lost at once is replaced every five minutes. That takes a dozen writes, with its Events.
MOST_WRITES = 30


@pytest.mark.parametrize(
    ("obj", "meddling"),
    [
        (build("Deployment", ["no account"]), None),
        (build("Deployment", labels=["pod-template-hash"]), None),
        (build("Deployment", ["evicted at once"]), None),
        (build("Deployment"), "change template"),
        (build("Job"), "drop labels"),
    ],
)
async def test_known_ways_to_spin_die_down(virtual_time, stack, obj, meddling):
    assert await late_writes(stack, obj, meddling) <= MOST_WRITES


@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.builds(
        build,
        st.sampled_from(KINDS),
        st.sets(st.sampled_from(sorted(TROUBLES)), max_size=2),
        st.sets(st.sampled_from(LABELS), max_size=1),
        st.integers(1, 2),
    ),
    st.sampled_from((None, "drop labels", "refuse CREATE", "refuse UPDATE", "refuse DELETE")),
)
async def test_the_writes_for_any_accepted_workload_die_down(virtual_time, obj, meddling):
    async with AsyncExitStack() as stack:
        assert await late_writes(stack, obj, meddling) <= MOST_WRITES
