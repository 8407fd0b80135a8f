"""A port that answers GET /metrics in plain HTTP, for a process that serves nothing else."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from kubejam_base.errors import CannotRun
from kubejam_base.metrics import CONTENT_TYPE, Family, render
from kubejam_base.tasks import Tasks

_PATIENCE = 10.0


@asynccontextmanager
async def metrics_port(host: str, port: int, source: Callable[[], Iterable[Family]]) -> AsyncIterator[str]:
    """Yields the page's URL."""
    tasks = Tasks()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.spawn(_answer(reader, writer, source)).add_done_callback(lambda _: writer.transport.abort())

    try:
        server = await asyncio.start_server(accept, host, port)
    except (OSError, UnicodeError) as error:
        cause = str(error).rpartition("): ")[2]
        raise CannotRun(f"cannot serve metrics on {host}, port {port}: {cause}") from error
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.sockets[0].getsockname()[1]}/metrics"
    finally:
        server.close()
        await tasks.aclose()


async def _answer(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, source: Callable[[], Iterable[Family]]
) -> None:
    with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        async with asyncio.timeout(_PATIENCE):
            match (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(maxsplit=2):
                case ["GET", target, _] if target.partition("?")[0] == "/metrics":
                    status, body = HTTPStatus.OK, await render(source(), target)
                case _:
                    status, body = HTTPStatus.NOT_FOUND, b"only GET /metrics is served here\n"
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: {CONTENT_TYPE}\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            writer.write(head.encode() + body)
            writer.close()
            await writer.wait_closed()
