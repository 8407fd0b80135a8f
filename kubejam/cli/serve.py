"""`kubejam serve`."""

import logging
import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from pathlib import Path

import msgspec

from kubejam.files import prepare_folder, write_atomically
from kubejam.kubeconfig import check_replaceable, write_kubeconfig
from kubejam.presets.preset import Preset
from kubejam.process import collect_garbage, forever, run_until_signalled
from kubejam.terminal import counted
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_base.tasks import Tasks
from kubejam_kubelet.behaviour.rules import Rules, load_rules
from kubejam_kubelet.node.identity import Identity as NodeIdentity
from kubejam_kubelet.releases import DEFAULT_RELEASE, RELEASES

log = logging.getLogger(__name__)

_MOST_NODES_IN_PROCESS = 200


def serve(
    settings: ServerSettings,
    speed: float,
    nodes: int,
    kubeconfig: Path,
    cert_dir: Path | None,
    behaviour: Path | None,
    preset: Preset,
) -> None:
    clock = Clock(speed)
    rules = load_rules(behaviour)
    if behaviour and not nodes:
        raise BadInput("--pod-behaviour applies to this server's own nodes; pass it to `kubejam kubelet`")
    check_replaceable(kubeconfig)
    identity = Identity() if cert_dir is None else _kept_identity(cert_dir)
    with suppress(KeyboardInterrupt):
        run_until_signalled(
            lambda: _serve(preset.settings(settings), clock, identity, nodes, kubeconfig, rules, preset),
            may_abandon=settings.audit is None,
        )


def _kept_identity(folder: Path) -> Identity:
    prepare_folder(folder)
    path = folder / "identity.json"
    if not path.exists():
        write_atomically(path, Identity().encode(), 0o600)
    try:
        return Identity(path.read_bytes())
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"cannot use {path}: {error}; remove it, or pass another --cert-dir") from None


async def _serve(
    settings: ServerSettings,
    clock: Clock,
    identity: Identity,
    nodes: int,
    kubeconfig: Path,
    rules: Rules,
    preset: Preset,
) -> None:
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(ControlPlane(settings, clock, identity))
        (await stack.enter_async_context(aclosing(Tasks()))).spawn(collect_garbage())
        until_failure: Callable[[], Awaitable[None]] = forever
        if nodes > _MOST_NODES_IN_PROCESS:
            until_failure = await _start_in_workers(stack, server, preset.nodes(nodes), rules)
        elif nodes:
            from kubejam_kubelet.fleet import Fleet

            fleet = Fleet(server.access(), clock, RELEASES[DEFAULT_RELEASE], behaviour=rules)
            await stack.enter_async_context(fleet)
            server.metrics.sources.append(fleet.metrics)
            await fleet.start(preset.nodes(nodes))
        await preset.furnish(server, nodes)
        certificate = preset.client_certificate(server)
        publish = partial(
            write_kubeconfig, kubeconfig, server.url, server.authority.pem, certificate=certificate
        )
        publish(server.token)
        server.token_listeners.append(publish)
        log.info(
            "serving at %s with %s, %d streams a connection, speed %g",
            server.url,
            counted(nodes, "node"),
            settings.max_streams,
            clock.speed,
        )
        log.info("export KUBECONFIG=%s", shlex.quote(str(kubeconfig.absolute())))
        await until_failure()


async def _start_in_workers(
    stack: AsyncExitStack, server: ControlPlane, nodes: Sequence[NodeIdentity], rules: Rules
) -> Callable[[], Awaitable[None]]:
    """Start the nodes on the other cores. Return a function that waits for a worker to fail."""
    from kubejam.worker_fleet import FleetPlan, WorkerFleet, access_by_token

    endpoint = server.access().endpoint
    access = partial(access_by_token, endpoint.host, endpoint.port, server.authority.pem, server.token)
    workers = max(1, min((os.cpu_count() or 1) - 1, len(nodes) // _MOST_NODES_IN_PROCESS))
    plan = FleetPlan(server.clock.speed, RELEASES[DEFAULT_RELEASE], rules)
    fleet = await stack.enter_async_context(WorkerFleet(plan, access, workers))
    server.token_listeners.append(fleet.replace_token)
    server.metrics.before_scrape.append(fleet.refresh_metrics)
    server.metrics.sources.append(fleet.metrics)
    await fleet.start(nodes)
    return fleet.failure
