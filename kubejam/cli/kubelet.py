"""`kubejam kubelet` runs a fleet of nodes until it is interrupted."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from kubejam.cli.consent import ask_first
from kubejam.process import forever, run_until_signalled
from kubejam.terminal import counted
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.metrics import Family
from kubejam_base.metrics_port import metrics_port
from kubejam_base.tasks import Tasks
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
from kubejam_wire.kube.runs import RUN_LABEL, ServerInfo, delete_run, describe_server, new_run_id

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT = 15.0


class _MetricsPage:
    """Serves /metrics for the current fleet. The port stays open when one fleet replaces another."""

    def __init__(self, address: tuple[str, int] | None) -> None:
        self.fleet: Fleet | None = None
        self._address = address

    async def serve_during(self, main: Callable[["_MetricsPage"], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack:
            if self._address is not None:
                url = await stack.enter_async_context(metrics_port(*self._address, self._families))
                log.info("metrics are at %s", url)
            await main(self)

    def _families(self) -> Iterable[Family]:
        return self.fleet.metrics() if self.fleet else ()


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
    confirmed: bool,
) -> None:
    access = load_access(kubeconfig, context)
    stem = None if prefix is None else naming.checked_prefix(prefix)
    server = run_until_signalled(lambda: _describe(access))
    if server.emulated:
        reload = partial(load_access, kubeconfig, access.context)
        main = partial(_run_on_emulated_cluster, reload, release, nodes, stem or "node", rules)
    else:
        run = new_run_id()
        identities = naming.guest_nodes(nodes, stem or "kubejam", run, protobuf=True)
        own_names, warning = run_until_signalled(lambda: choose_identity(access, identities[0], identity))
        plan = _plan(identities, release, run, own_names=own_names)
        ask_first(access, plan, [warning] if warning else [], confirmed=confirmed)
        fleet = Fleet(access, Clock(server.speed), release, behaviour=rules, own_names=own_names)
        main = partial(_run_on_real_cluster, access, fleet, identities, run)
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


async def _run_on_emulated_cluster(
    reload: Callable[[], Access], release: Release, nodes: int, prefix: str, rules: Rules, page: _MetricsPage
) -> None:
    """Run the nodes, and register them again whenever the server restarts without its data."""
    cluster = await find_cluster(reload())
    restarted = False
    while True:
        identities = naming.native_nodes(nodes, prefix, taken=cluster.embedded_nodes)
        try:
            fleet = Fleet(cluster.access, Clock(cluster.speed), release, behaviour=rules)
            async with _running(fleet, identities, page):
                cluster = await wait_for_replacement(reload, cluster, fleet.server_may_have_changed)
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
    access: Access, fleet: Fleet, identities: list[Identity], run: str, page: _MetricsPage
) -> None:
    try:
        async with _running(fleet, identities, page):
            await forever()
    except CannotRun as error:
        try:
            await _clean_up(access, run)
        except CannotRun as later:  # The first failure is the one that explains the second.
            log.error("%s", later)
        raise error
    except BaseException:
        await _clean_up(access, run)
        raise


@asynccontextmanager
async def _running(fleet: Fleet, identities: list[Identity], page: _MetricsPage) -> AsyncIterator[None]:
    async with fleet, aclosing(Tasks()) as tasks:
        page.fleet = fleet
        await fleet.start(identities)
        log.info(
            "running %s as kubelet %s with the %s strategy, speed %g",
            _names(identities),
            fleet.release.version,
            fleet.release.strategy,
            fleet.clock.speed,
        )
        tasks.spawn(log_waits(fleet.kubelets.values()))
        yield


async def _clean_up(access: Access, run: str) -> None:
    log.info("deleting what has the label %s=%s", RUN_LABEL, run)
    try:
        async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
            deleted = await delete_run(client, run, naming.CREATED_IN)
    except asyncio.CancelledError:
        raise CannotRun(
            f"the clean-up was interrupted; delete the Nodes, CSINodes, Leases and Events with the label "
            f"{RUN_LABEL}={run}"
        ) from None
    log.info("deleted %s", counted(deleted, "object"))
