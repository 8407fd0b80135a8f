"""`kubejam serve`."""

import logging
import shlex
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from kubejam.files import prepare_folder, write_atomically
from kubejam.kubeconfig import check_replaceable, write_kubeconfig
from kubejam.presets.preset import Preset
from kubejam.process import forever, run_until_signalled
from kubejam.terminal import counted
from kubejam_apiserver.auth.identity import Identity
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_kubelet.behaviour.rules import Rules, load_rules

log = logging.getLogger(__name__)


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
        if nodes:
            from kubejam_kubelet.fleet import Fleet
            from kubejam_kubelet.releases import DEFAULT_RELEASE, RELEASES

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
        await forever()
