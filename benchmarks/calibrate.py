"""Measures what each kind of request costs a real kube-apiserver and its etcd, beside the costs in use.

    python -m benchmarks.calibrate

Each figure is the CPU time of both processes, less what they burn when idle, divided by the number
of requests. The costs of a list's objects and bytes are differences between lists of different
sizes. It needs `make programs`. Copy the results into kubejam_apiserver/flowcontrol/costs.py.
"""

import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.gauges import Gauges
from kubejam_apiserver.flowcontrol import costs
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import MERGE_PATCH, connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.interop.real_apiserver import RealEtcd, real_apiserver
from tests.objects import configmap, container, pod

MAPS, PODS = (f"/api/v1/namespaces/default/{plural}" for plural in ("configmaps", "pods"))
JSON, PROTOBUF = "application/json", "application/vnd.kubernetes.protobuf"
REQUESTS, LISTS, LISTED = 1000, 30, 2000


class Calibration:
    def __init__(self, access, client, pids):
        self.access, self.client, self.gauges = access, client, [Gauges(pid) for pid in pids]
        self.idle = 0

    async def cost(self, times, ask):
        cpu, began = sum(each.cpu for each in self.gauges), time.monotonic()
        await a_few_at_a_time(range(times), ask)
        return (sum(each.cpu for each in self.gauges) - cpu - self.idle * (time.monotonic() - began)) / times

    async def fetch(self, target, accept=JSON, client=None):
        with (client or self.client).pool.submit(
            Request("GET", target, [*self.access.headers(), ("accept", accept)])
        ) as stream:
            body = await stream.read_all()
        assert stream.status == 200, body
        return body

    async def verbs(self):
        client = self.client
        version = (await client.post(MAPS, configmap("first")))["metadata"]["resourceVersion"]

        async def watch(number):
            (
                await client.watch(
                    MAPS, {"fieldSelector": f"metadata.name=no-{number}", "resourceVersion": version}
                )
            ).cancel()

        asks = {
            "watch": watch,
            "list": lambda _: self.fetch(f"{MAPS}?resourceVersion=0"),
            "create": lambda n: client.post(MAPS, configmap(f"map-{n}")),
            "get": lambda n: client.get(f"{MAPS}/map-{n}"),
            "update": lambda n: client.put(f"{MAPS}/map-{n}", configmap(f"map-{n}", {"k": "2"})),
            "patch": lambda n: client.patch(f"{MAPS}/map-{n}", {"data": {"k": "3"}}, MERGE_PATCH),
            "delete": lambda n: client.delete(f"{MAPS}/map-{n}"),
        }
        return {verb: await self.cost(REQUESTS, ask) for verb, ask in asks.items()}

    async def handshake(self):
        async def dial(_):
            async with connect(self.access) as client:
                await self.fetch("/livez/ping", client=client)

        return await self.cost(REQUESTS // 4, dial) - await self.cost(
            REQUESTS, lambda _: self.fetch("/livez/ping")
        )

    async def lists(self, empty):
        env = [{"name": f"SETTING_{number}", "value": "value"} for number in range(10)]
        spec = {"containers": [container(env=env)]}
        await a_few_at_a_time(range(LISTED), lambda n: self.client.post(PODS, pod(f"pod-{n}", **spec)))
        cached = f"{PODS}?resourceVersion=0"
        size = len(await self.fetch(cached))

        async def beyond_empty(target, accept=JSON, times=LISTS):
            return await self.cost(times, lambda _: self.fetch(target, accept)) - empty

        # etcd 3.4 cannot prove the watch cache current, so a list with no version reads etcd.
        return {
            "PER_OBJECT_SCANNED": await beyond_empty(f"{cached}&labelSelector=none", times=REQUESTS) / LISTED,
            "PER_BYTE_FROM_ETCD": await beyond_empty(f"{PODS}?labelSelector=none") / size,
            "PER_BYTE_IN_JSON": await beyond_empty(cached) / size,
            "PER_BYTE_IN_PROTOBUF": await beyond_empty(cached, PROTOBUF) / size,
        }


async def measure(kubeconfig, pids):
    access = load_access(kubeconfig)
    async with connect(access) as client:
        calibration = Calibration(access, client, pids)
        await asyncio.sleep(3)
        calibration.idle = await calibration.cost(1, lambda _: asyncio.sleep(3)) / 3
        verbs = await calibration.verbs()
        figures = (
            verbs | {"HANDSHAKE": await calibration.handshake()} | await calibration.lists(verbs["list"])
        )
    print(f"{'Seconds':24}{'Measured':>12}{'In use':>12}")
    for name, seconds in figures.items():
        print(f"{name:24}{seconds:12.2e}{costs.BY_VERB.get(name) or getattr(costs, name):12.2e}")


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        RealEtcd(folder := Path(name), "--unsafe-no-fsync") as etcd,
        real_apiserver(folder, etcd_url=etcd.url) as kubeconfig,
    ):
        asyncio.run(measure(kubeconfig, (etcd.process.pid, int((folder / "apiserver.pid").read_text()))))


if __name__ == "__main__":
    main()
