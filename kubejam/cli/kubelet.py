"""`kubejam kubelet`."""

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
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.home import RETRY_AFTER, find_home, replacement
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.readings import log_waits
from kubejam_kubelet.releases import Release
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.runs import RUN_LABEL, delete_run, kubejam_clock, new_run_id

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT = 15.0


class _Page:
    """/metrics, which outlasts the fleet that it shows."""

    def __init__(self, address: tuple[str, int] | None) -> None:
        self.fleet: Fleet | None = None
        self._address = address

    async def serve_during(self, main: Callable[["_Page"], Awaitable[None]]) -> None:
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
    *,
    confirmed: bool,
) -> None:
    access = load_access(kubeconfig, context)
    stem = None if prefix is None else naming.checked_prefix(prefix)
    clock = run_until_signalled(lambda: _ask_clock(access))
    if clock is not None:
        main = partial(
            _run_at_home, partial(load_access, kubeconfig, access.context), release, nodes, stem or "node"
        )
    else:
        run = new_run_id()
        identities = naming.guest_nodes(nodes, stem or "kubejam", run)
        ask_first(access, _plan(identities, release, run), confirmed=confirmed)
        main = partial(_run_as_guest, access, release, identities, run)
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: _Page(metrics_address).serve_during(main), may_abandon=clock is not None)


async def _ask_clock(access: Access) -> Clock | None:
    async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
        return await kubejam_clock(client)


def _plan(identities: list[Identity], release: Release, run: str) -> list[str]:
    return [
        f"register {counted(len(identities), 'Node')} ({_names(identities)}) as kubelet "
        f"{release.version}, tainted {naming.FAKE_TAINT}:NoSchedule",
        f"report pods as running there if they tolerate {naming.FAKE_TAINT} by key, and read "
        "those pods' ConfigMaps and Secrets",
        f"label its Nodes, Leases and Events {RUN_LABEL}={run}, and delete them when it stops",
    ]


def _names(identities: list[Identity]) -> str:
    first, last = identities[0].name, identities[-1].name
    return first if first == last else f"{first} to {last}"


async def _run_at_home(
    reload: Callable[[], Access], release: Release, nodes: int, prefix: str, page: _Page
) -> None:
    home, returning = await find_home(reload()), False
    while True:
        identities = naming.native_nodes(nodes, prefix, taken=home.embedded_nodes)
        try:
            async with _running(home.access, Clock(home.speed), release, identities, page) as fleet:
                home, returning = await replacement(reload, home, fleet.doubt), True
            log.info("the server has come back as a new cluster; registering again")
        except CannotRun as error:
            if not returning:
                raise
            log.warning("%s", error)
            await asyncio.sleep(RETRY_AFTER)
            with suppress(BadInput, CannotRun):
                home = await find_home(reload())


async def _run_as_guest(
    access: Access, release: Release, identities: list[Identity], run: str, page: _Page
) -> None:
    try:
        async with _running(access, Clock(), release, identities, page):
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
async def _running(
    access: Access, clock: Clock, release: Release, identities: list[Identity], page: _Page
) -> AsyncIterator[Fleet]:
    async with Fleet(access, clock, release) as fleet, aclosing(Tasks()) as tasks:
        page.fleet = fleet
        await fleet.start(identities)
        log.info(
            "running %s as kubelet %s with the %s strategy, speed %g",
            _names(identities),
            release.version,
            release.strategy,
            clock.speed,
        )
        tasks.spawn(log_waits(fleet.kubelets.values()))
        yield fleet


async def _clean_up(access: Access, run: str) -> None:
    log.info("deleting what has the label %s=%s", RUN_LABEL, run)
    try:
        async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
            deleted = await delete_run(client, run, naming.CREATED_IN)
    except asyncio.CancelledError:
        raise CannotRun(
            f"the clean-up was interrupted; delete the Nodes, Leases and Events with the label "
            f"{RUN_LABEL}={run}"
        ) from None
    log.info("deleted %s", counted(deleted, "object"))
