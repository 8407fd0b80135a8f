"""`kubejam serve`."""

import logging
import shlex
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from kubejam.kubeconfig import check_replaceable, write_kubeconfig
from kubejam.process import forever, run_until_signalled
from kubejam.terminal import counted
from kubejam_apiserver.server import ApiServer
from kubejam_apiserver.settings import ServerSettings
from kubejam_wire.clock import Clock

log = logging.getLogger(__name__)


def serve(settings: ServerSettings, speed: float, nodes: int, kubeconfig: Path) -> None:
    clock = Clock(speed)
    check_replaceable(kubeconfig)
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: _serve(settings, clock, nodes, kubeconfig), may_abandon=True)


async def _serve(settings: ServerSettings, clock: Clock, nodes: int, kubeconfig: Path) -> None:
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(ApiServer(settings, clock))
        if nodes:
            from kubejam_kubelet.fleet import Fleet
            from kubejam_kubelet.naming import native_nodes
            from kubejam_kubelet.releases import DEFAULT_RELEASE, RELEASES

            fleet = Fleet(server.access(), clock, RELEASES[DEFAULT_RELEASE])
            await stack.enter_async_context(fleet)
            await fleet.start(native_nodes(nodes, embedded=True))
        write_kubeconfig(kubeconfig, server.url, server.authority.pem, server.token)
        log.info(
            "serving at %s with %s, %d streams a connection, speed %g",
            server.url,
            counted(nodes, "node"),
            settings.max_streams,
            clock.speed,
        )
        log.info("export KUBECONFIG=%s", shlex.quote(str(kubeconfig.absolute())))
        await forever()
