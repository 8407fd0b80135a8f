"""Runs prometheus-client's HTTP server, for a process that serves nothing but its metrics."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from kubejam_base.errors import CannotRun
from kubejam_base.metrics import Family, Snapshot

if TYPE_CHECKING:
    from prometheus_client import Metric

Source = Callable[[], Iterable[Family] | Awaitable[Iterable[Family]]]


@asynccontextmanager
async def metrics_port(host: str, port: int, source: Source) -> AsyncIterator[str]:
    """Serve the metrics of `source` during the block, and yield the page's URL."""
    from prometheus_client import start_http_server

    registry = _Registry(source, asyncio.get_running_loop())
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CannotRun(f"cannot serve metrics on {host}, port {port}: {cause}") from error
    server.set_app(partial(_only_metrics, server.get_app()))
    # By default, a scraper that hangs up would print a traceback.
    server.handle_error = lambda *_: None  # type: ignore[method-assign]
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}/metrics"
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()


def _only_metrics(app: Any, environ: dict[str, Any], start_response: Any) -> Any:
    """Refuse other paths, to which the library would also give the metrics."""
    if environ["PATH_INFO"] == "/metrics":
        return app(environ, start_response)
    start_response("404 Not Found", [("Content-Type", "text/plain")])
    return [b"only /metrics is served here\n"]


@dataclass(frozen=True, slots=True)
class _Registry:
    """The server calls this from its own threads, and it takes the readings on the event loop."""

    source: Source
    loop: asyncio.AbstractEventLoop
    wanted: list[str] | None = None

    def restricted_registry(self, names: list[str]) -> "_Registry":
        return replace(self, wanted=names)

    def collect(self) -> Iterator["Metric"]:
        with suppress(CancelledError):  # The process is stopping.
            yield from asyncio.run_coroutine_threadsafe(self._read(), self.loop).result().collect()

    async def _read(self) -> Snapshot:
        families = self.source()
        return Snapshot(list(await families if isinstance(families, Awaitable) else families), self.wanted)
