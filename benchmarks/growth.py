"""The jobs of the controllers whose cost `flat_cost` compares at two sizes.

Each case sets a fresh server up for a number of objects, and returns the work to be measured. There
is no kubelet. Pods are reported as running one after the other, which is the order that costs most.
"""

import asyncio
import json
from contextlib import asynccontextmanager

from benchmarks.filling import CORE, create_all
from kubejam_wire.kube.client import MERGE_PATCH
from kubejam_wire.kube.objects import condition, timestamp
from tests.objects import configmap, container, job, manifest, node, owned_by, pod, service, workload

APPS = "/apis/apps/v1/namespaces/default"
APP = {"app": "a"}
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


class _Events(asyncio.Queue):
    _partial = b""

    def on_data(self, data):
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in lines:
            self.put_nowait(json.loads(line))

    def on_end(self, error):
        pass


@asynccontextmanager
async def watching(client, path):
    version = (await client.get(path, {"limit": "1"}))["metadata"]["resourceVersion"]
    watch, events = await client.watch(path, {"resourceVersion": version}), _Events()
    watch.follow(events)
    try:
        yield events
    finally:
        watch.cancel()


async def until_each(client, path, count, action, holds, then=None):
    """Start an action, and wait until a condition has held for this many objects."""
    seen = set()
    async with watching(client, path) as events:
        await action
        while len(seen) < count:
            event = await events.get()
            obj = event["object"]
            if obj["metadata"]["uid"] not in seen and holds(event["type"], obj):
                seen.add(obj["metadata"]["uid"])
                if then:
                    await then(obj, len(seen))


async def run_pods(client, count, action, phase="Running"):
    async def report(obj, number):
        ready = {"type": "Ready", "status": str(phase == "Running"), "lastTransitionTime": timestamp()}
        status = {"phase": phase, "conditions": [ready], "podIP": f"10.0.{number // 250}.{number % 250 + 1}"}
        await client.patch(f"{CORE}/pods/{obj['metadata']['name']}/status", {"status": status})

    def is_new(_, obj):
        return obj["spec"].get("nodeName") and obj["status"]["phase"] == "Pending"

    await until_each(client, f"{CORE}/pods", count, action, is_new, report)


async def add_nodes(client, count):
    def roomy(number):
        made = node(f"n{number}", {"host": f"n{number}"}, pods="1000")
        made["status"]["allocatable"]["cpu"] = "1"
        return made

    await create_all(client, "/api/v1/nodes", map(roomy, range(count)))


def rollout(kind, **spec):
    async def prepare(client, count):
        obj = workload(kind, **spec, **({} if kind == "DaemonSet" else {"replicas": count}))
        obj["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
        path = f"{APPS}/{kind.lower()}s"
        await add_nodes(client, count if kind == "DaemonSet" else 10)
        await run_pods(client, count, client.post(path, obj))
        change = {"spec": {"template": {"metadata": {"annotations": {"round": "2"}}}}}
        return lambda: run_pods(client, count, client.patch(f"{path}/a", change, MERGE_PATCH))

    return prepare


def unschedulable(spec_of):
    """Nodes and pods both grow tenfold, and no pod fits."""

    def is_parked(_, obj):
        return condition(obj, "PodScheduled")

    async def prepare(client, count):
        await add_nodes(client, count // 2)
        pods = (pod(f"p{number}", **spec_of(number)) for number in range(count))
        return lambda: until_each(
            client, f"{CORE}/pods", count, create_all(client, f"{CORE}/pods", pods), is_parked
        )

    return prepare


async def indexed_job(client, count):
    await add_nodes(client, 10)
    obj = job(completionMode="Indexed", completions=count, parallelism=count // 10)
    return lambda: run_pods(
        client, count, client.post("/apis/batch/v1/namespaces/default/jobs", obj), "Succeeded"
    )


async def endpoints_and_budget(client, count):
    await add_nodes(client, 10)
    await client.post(f"{CORE}/services", service(selector=APP))
    budget = manifest("policy/v1", "PodDisruptionBudget", "a", spec={"minAvailable": 1, "selector": {}})
    await client.post("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    return lambda: run_pods(
        client, count, client.post(f"{APPS}/replicasets", workload("ReplicaSet", replicas=count))
    )


async def binding_claims(client, count):
    def volume(number):
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "2Gi"},
            "hostPath": {"path": "/absent"},
        }
        return manifest("v1", "PersistentVolume", f"v{number}", spec=spec)

    await create_all(client, "/api/v1/persistentvolumes", map(volume, range(count)))
    path = f"{CORE}/persistentvolumeclaims"
    claims = (manifest("v1", "PersistentVolumeClaim", f"c{number}", spec=SIZE) for number in range(count))
    return lambda: until_each(
        client,
        path,
        count,
        create_all(client, path, claims),
        lambda _, obj: obj["status"]["phase"] == "Bound",
    )


def deletion(path, **options):
    """Delete the owner, or the namespace, of objects whose finalizers are then removed one by one."""
    maps = "/api/v1/namespaces/doomed/configmaps"

    async def prepare(client, count):
        async def release(obj, _):
            await client.patch(f"{maps}/{obj['metadata']['name']}", {"metadata": {"finalizers": None}})

        def is_held(_, obj):
            return "deletionTimestamp" in obj["metadata"] and obj["metadata"]["name"].startswith("held")

        await client.post("/api/v1/namespaces", manifest("v1", "Namespace", "doomed"))
        owners = owned_by(await client.post(maps, configmap("owner")), blockOwnerDeletion=True)
        meta = {"ownerReferences": owners, "finalizers": ["example.com/hold"]}
        await create_all(client, maps, (configmap(f"held-{number}", **meta) for number in range(count)))
        return lambda: until_each(client, maps, count, client.delete(path, options), is_held, release)

    return prepare


def asking(cpu):
    return {"containers": [container(resources={"requests": {"cpu": cpu}})]}


CASES = {
    "DaemonSet rollout": (rollout("DaemonSet"), 40),
    "StatefulSet rollout": (rollout("StatefulSet"), 60),
    "Deployment rollout": (
        rollout("Deployment", strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}),
        40,
    ),
    "Indexed Job": (indexed_job, 80),
    "pods that select no node": (unschedulable(lambda n: {"nodeSelector": {"disk": f"d{n}"}}), 150),
    "pods too big for any node": (unschedulable(lambda _: asking("2")), 150),
    "Endpoints and a budget": (endpoints_and_budget, 80),
    "binding claims": (binding_claims, 100),
    "foreground deletion": (
        deletion("/api/v1/namespaces/doomed/configmaps/owner", propagationPolicy="Foreground"),
        200,
    ),
    "namespace deletion": (deletion("/api/v1/namespaces/doomed"), 200),
}
"""Each case's preparation, and the smaller of its two sizes."""
