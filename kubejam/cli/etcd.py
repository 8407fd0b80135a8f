"""`kubejam etcd`."""

import logging
from contextlib import aclosing, suppress

from kubejam.process import forever, run_until_signalled
from kubejam_etcdshim.embedded import EmbeddedEtcd
from kubejam_etcdshim.grpc.front import Front

log = logging.getLogger(__name__)


def serve_etcd(port: int) -> None:
    with suppress(KeyboardInterrupt):
        run_until_signalled(lambda: _serve(port), may_abandon=True)


async def _serve(port: int) -> None:
    async with aclosing(EmbeddedEtcd()) as store, Front(store, port) as front:
        log.info("serving etcd at %s", front.url)
        await forever()
