"""Takes snapshots. It holds no watch, so nothing that it knows can outlive the server."""

import asyncio
import time

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from kubejam.top.snapshot import Connection, Fault, Nodes, Snapshot
from kubejam_base.clock import Clock
from kubejam_base.errors import CannotRun
from kubejam_wire.client.pool import Pool
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client, refusal
from kubejam_wire.kube.objects import Object, condition, condition_is_true, parse_timestamp
from kubejam_wire.kube.runs import describe_server

USER_AGENT = "kubejam-top"
ETCD = {noun: f"kubejam_etcd_{noun}s" for noun in ("client", "connection", "stream")}
MEMORY = "process_resident_memory_bytes"

_CONTROL_TIMEOUT = 10.0
_ORDINARY_TIMEOUT = 3.0
_NODES_LISTED_A_SECOND = 250


class Reader:
    def __init__(self, access: Access) -> None:
        self._server = access.server
        # Two pools, since faults spare a connection that makes only control requests.
        self._control, self._ordinary = (
            Client(access, Pool(access.endpoint), Clock(), user_agent=USER_AGENT, timeout=timeout)
            for timeout in (_CONTROL_TIMEOUT, _ORDINARY_TIMEOUT)
        )
        self._nodes = Nodes(0, {})
        self._nodes_due = 0.0

    async def aclose(self) -> None:
        await self._control.pool.aclose()
        await self._ordinary.pool.aclose()

    async def read(self) -> Snapshot:
        if not (server := await describe_server(self._control)).is_kubejam:
            raise CannotRun(f"{self._server} is not a kubejam server, and only kubejam shows its streams")
        nodes = await self._read_nodes()
        try:
            async with asyncio.timeout(_CONTROL_TIMEOUT):
                metrics = await self._read_metrics() if server.emulated else {}
            faults = msgspec.convert((await self._control.get("/kubejam/v1/faults"))["items"], list[Fault])
            listing = await self._control.get("/kubejam/v1/connections", {"streams": "false"})
            connections = msgspec.convert(listing["items"], list[Connection])
        except (*REQUEST_ERRORS, TimeoutError, KeyError, msgspec.ValidationError) as error:
            raise CannotRun(f"cannot read from {self._server}: {str(error) or 'timed out'}") from error
        others = [connection for connection in connections if connection.user_agent != USER_AGENT]
        active = [fault for fault in faults if fault.active]
        return Snapshot(self._server, server.speed, others, active, nodes, metrics)

    async def _read_nodes(self) -> Nodes | str:
        if time.monotonic() >= self._nodes_due:
            try:
                nodes = (await self._ordinary.get("/api/v1/nodes", {"resourceVersion": "0"}))["items"]
            except (*REQUEST_ERRORS, KeyError) as error:
                self._ordinary.pool.close_all()  # It may be dead.
                return str(error)
            down = (node for node in nodes if not condition_is_true(node, "Ready"))
            self._nodes = Nodes(len(nodes), {node["metadata"]["name"]: _down_for(node) for node in down})
            self._nodes_due = time.monotonic() + len(nodes) / _NODES_LISTED_A_SECOND
        return self._nodes

    async def _read_metrics(self) -> dict[str, float]:
        query = "&".join(f"name%5B%5D={name}" for name in (*ETCD.values(), MEMORY))
        with self._control.pool.submit(self._control.prepare("GET", f"/metrics?{query}")) as stream:
            await stream.response()
            page = await stream.read_all()
        if stream.status != 200:
            raise refusal(stream.status, page)
        families = text_string_to_metric_families(page.decode())
        return {sample.name: sample.value for family in families for sample in family.samples}


def _down_for(node: Object) -> float | None:
    since = (condition(node, "Ready") or {}).get("lastTransitionTime")
    return time.time() - parse_timestamp(since) if since else None
