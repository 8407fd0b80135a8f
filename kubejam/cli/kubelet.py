"""`kubejam kubelet` runs a fleet of nodes until it is interrupted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from kubejam.cli.consent import ask_first
from kubejam.cli.kubelet_cleanup import clean_up
from kubejam.process import collect_garbage, forever, run_until_signalled
from kubejam.terminal import counted
from kubejam.worker_fleet import FleetPlan, WorkerFleet
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.metrics import Family
from kubejam_base.metrics_port import metrics_port
from kubejam_base.tasks import Tasks, first_to_finish
from kubejam_kubelet import naming
from kubejam_kubelet.behaviour.rules import Rules
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.impersonation import NodeIdentity, choose_identity
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.readings import log_waits
from kubejam_kubelet.releases import Release
from kubejam_kubelet.restarts import RETRY_AFTER, find_cluster, wait_for_replacement
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.runs import RUN_LABEL, ServerInfo, describe_server, new_run_id

log = logging.getLogger(__name__)

T = TypeVar("T")

_REQUEST_TIMEOUT = 15.0


class _MetricsPage:
    """Serves /metrics for the current fleet. The port stays open when one fleet replaces another."""

    def __init__(self, address: tuple[str, int] | None) -> None:
        self.fleet: Fleet | WorkerFleet | None = None
        self._address = address

    async def serve_during(self, main: Callable[["_MetricsPage"], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack, aclosing(Tasks()) as tasks:
            tasks.spawn(collect_garbage())
            if self._address is not None:
                url = await stack.enter_async_context(metrics_port(*self._address, self._families))
                log.info("metrics are at %s", url)
            await main(self)

    async def _families(self) -> Iterable[Family]:
        if isinstance(self.fleet, WorkerFleet):
            await self.fleet.refresh_metrics()
        return self.fleet.metrics() if self.fleet else ()


class _Launch(NamedTuple):
    plan: FleetPlan
    load_access: Callable[[], Access]
    workers: int

    def with_plan(self, **changes: Any) -> "_Launch":
        return self._replace(plan=self.plan._replace(**changes))

    async def run(
        self,
        access: Access,
        identities: list[Identity],
        page: _MetricsPage,
        until: Callable[[asyncio.Event], Coroutine[Any, Any, T]],
    ) -> T:
        """Run the nodes until a coroutine ends. It is given the fleet's `server_may_have_changed`."""
        plan = self.plan
        fleet = plan.fleet(access) if self.workers == 1 else WorkerFleet(plan, self.load_access, self.workers)
        async with fleet, aclosing(Tasks()) as tasks:
            page.fleet = fleet
            await fleet.start(identities)
            log.info(
                "running %s as kubelet %s with the %s strategy, speed %g",
                _names(identities),
                plan.release.version,
                plan.release.strategy,
                plan.speed,
            )
            if isinstance(fleet, WorkerFleet):
                return await first_to_finish(until(fleet.server_may_have_changed), fleet.failure())
            tasks.spawn(log_waits(fleet.kubelets.values()))
            return await until(fleet.server_may_have_changed)


def kubelet(
    kubeconfig: Path | None,
    context: str | None,
    release: Release,
    nodes: int,
    prefix: str | None,
    metrics_address: tuple[str, int] | None,
    rules: Rules,
    identity: NodeIdentity,
    *,
    workers: int,
    confirmed: bool,
) -> None:
    access = load_access(kubeconfig, context)
    stem = None if prefix is None else naming.checked_prefix(prefix)
    server = run_until_signalled(lambda: _describe(access))
    reload = partial(load_access, kubeconfig, access.context)
    launch = _Launch(FleetPlan(server.speed, release, rules), reload, workers)
    if server.emulated:
        main = partial(_run_on_emulated_cluster, launch, nodes, stem or "node")
    else:
        run = new_run_id()
        identities = naming.guest_nodes(nodes, stem or "kubejam", run, protobuf=True)
        own_names, warning = run_until_signalled(lambda: choose_identity(access, identities[0], identity))
        plan = _plan(identities, release, run, own_names=own_names)
        ask_first(access, plan, [warning] if warning else [], confirmed=confirmed)
        launch = launch.with_plan(own_names=own_names)
        main = partial(_run_on_real_cluster, access, launch, identities, run)
    with suppress(KeyboardInterrupt):
        page = _MetricsPage(metrics_address)
        run_until_signalled(lambda: page.serve_during(main), may_abandon=server.emulated)


async def _describe(access: Access) -> ServerInfo:
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        return await describe_server(client)


def _plan(identities: list[Identity], release: Release, run: str, *, own_names: bool) -> list[str]:
    return [
        f"register {counted(len(identities), 'Node')} ({_names(identities)}) as kubelet "
        f"{release.version}, tainted {naming.FAKE_TAINT}:NoSchedule"
        + (", each acting as system:node:NAME" if own_names else ""),
        f"report pods as running there if they tolerate {naming.FAKE_TAINT} by key, read those "
        "pods' ConfigMaps and Secrets, and request their service account tokens",
        f"label its Nodes, CSINodes, Leases and Events {RUN_LABEL}={run}, and delete them when it stops",
        "then also delete any pods that are still bound to those Nodes, whoever owns them",
    ]


def _names(identities: list[Identity]) -> str:
    first = identities[0].name
    last = identities[-1].name
    return first if first == last else f"{first} to {last}"


async def _run_on_emulated_cluster(launch: _Launch, nodes: int, prefix: str, page: _MetricsPage) -> None:
    """Run the nodes, and register them again whenever the server restarts without its data."""
    reload = launch.load_access
    cluster = await find_cluster(reload())
    restarted = False
    while True:
        identities = naming.native_nodes(nodes, prefix, taken=cluster.embedded_nodes)
        try:
            replaced = partial(wait_for_replacement, reload, cluster)
            cluster = await launch.with_plan(speed=cluster.speed).run(
                cluster.access, identities, page, replaced
            )
            restarted = True
            log.info("the server has come back as a new cluster; registering again")
        except CannotRun as error:
            if not restarted:
                raise
            log.warning("%s", error)
            await asyncio.sleep(RETRY_AFTER)
            with suppress(BadInput, CannotRun):
                cluster = await find_cluster(reload())


async def _run_on_real_cluster(
    access: Access, launch: _Launch, identities: list[Identity], run: str, page: _MetricsPage
) -> None:
    try:
        await launch.run(access, identities, page, lambda _: forever())
    except CannotRun as error:
        try:
            await clean_up(access, run, own_names=launch.plan.own_names)
        except CannotRun as later:  # The first failure is the one that explains the second.
            log.error("%s", later)
        raise error
    except BaseException:
        await clean_up(access, run, own_names=launch.plan.own_names)
        raise
