"""`kubejam kubelet`."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from kubejam.cli.consent import ask_first
from kubejam.process import forever, run_until_signalled
from kubejam.terminal import counted
from kubejam_kubelet import naming
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.node.identity import Identity
from kubejam_kubelet.releases import Release
from kubejam_wire.clock import Clock
from kubejam_wire.errors import CannotRun
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, connect
from kubejam_wire.kube.runs import RUN_LABEL, delete_run, kubejam_clock, new_run_id

log = logging.getLogger(__name__)

_REQUEST_TIMEOUT = 15.0


def kubelet(access: Access, release: Release, nodes: int, prefix: str | None, *, confirmed: bool) -> None:
    stem = None if prefix is None else naming.checked_prefix(prefix)
    clock = run_until_signalled(lambda: _ask_clock(access))
    if clock is not None:
        main = partial(_run_at_home, access, clock, release, nodes, stem or "node")
    else:
        run = new_run_id()
        identities = naming.guest_nodes(nodes, stem or "kubejam", run)
        ask_first(access, _plan(identities, release, run), confirmed=confirmed)
        main = partial(_run_as_guest, access, release, identities, run)
    with suppress(KeyboardInterrupt):
        run_until_signalled(main, may_abandon=clock is not None)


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


async def _run_at_home(access: Access, clock: Clock, release: Release, nodes: int, prefix: str) -> None:
    try:
        async with connect(access, timeout=_REQUEST_TIMEOUT) as client:
            embedded = await client.list("/api/v1/nodes", {"labelSelector": naming.EMBEDDED_LABEL})
    except REQUEST_ERRORS as error:
        raise CannotRun(f"cannot list the nodes: {error}") from error
    taken = {node["metadata"]["name"] for node in embedded["items"]}
    await _run(access, clock, release, naming.native_nodes(nodes, prefix, taken=taken))


async def _run_as_guest(access: Access, release: Release, identities: list[Identity], run: str) -> None:
    try:
        await _run(access, Clock(), release, identities)
    except CannotRun as error:
        try:
            await _clean_up(access, run)
        except CannotRun as later:  # The first failure is the one that explains the second.
            log.error("%s", later)
        raise error
    except BaseException:
        await _clean_up(access, run)
        raise


async def _run(access: Access, clock: Clock, release: Release, identities: list[Identity]) -> None:
    async with Fleet(access, clock, release) as fleet:
        await fleet.start(identities)
        log.info(
            "running %s as kubelet %s with the %s strategy, speed %g",
            _names(identities),
            release.version,
            release.strategy,
            clock.speed,
        )
        await forever()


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
