"""`kubejam proxy`."""

import logging
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path

from kubejam.kubeconfig import check_replaceable, write_kubeconfig
from kubejam.process import forever, run_until_signalled
from kubejam.proxy.server import Proxy
from kubejam_base.errors import BadInput
from kubejam_wire.kube.kubeconfig import load_access

log = logging.getLogger(__name__)


def proxy(upstream: Path, context: str | None, kubeconfig: Path, port: int) -> None:
    if kubeconfig.resolve() == upstream.resolve():
        raise BadInput("--kubeconfig is the file that the proxy writes, so it must differ from --upstream")
    check_replaceable(kubeconfig)
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: _serve(Proxy(partial(load_access, upstream, context), port), kubeconfig))


async def _serve(proxy: Proxy, kubeconfig: Path) -> None:
    async with proxy:
        access = proxy.backend.access
        publish = partial(
            write_kubeconfig, kubeconfig, proxy.url, proxy.authority.pem, namespace=access.namespace
        )
        publish(proxy.token.value)
        proxy.token.listeners.append(publish)
        log.info("proxying %s at %s, %d streams a connection", access.server, proxy.url, proxy.max_streams)
        log.info("export KUBECONFIG=%s", shlex.quote(str(kubeconfig.absolute())))
        await forever()
