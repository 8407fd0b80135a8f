"""exec and attach. The behaviour rules give every reply, and nothing that a client sends is run."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass

import msgspec

from kubejam_base.tasks import first_to_finish
from kubejam_kubelet.pods.run import KILLED
from kubejam_kubelet.serving import logs
from kubejam_kubelet.serving.call import Call, Refusal, until
from kubejam_kubelet.serving.channels import V4, V4_BASE64, V5, ChannelSocket, serve_until_closed
from kubejam_wire.streaming.channel import Channel
from kubejam_wire.streaming.spdy import SPDY, SpdySession, SpdyStream, accept_spdy
from kubejam_wire.streaming.upgrade import requested_upgrade
from kubejam_wire.streaming.websocket import WEBSOCKET, choose_subprotocol

_CHANNELS = ("stdin", "stdout", "stderr", "error", "resize")
"""These are in the order of their numbers on a WebSocket, and are named as SPDY streams are."""
_FLAGS = {"stdin": "input", "stdout": "output", "stderr": "error", "resize": "tty"}
_WITH_STATUS = (V5, V4, V4_BASE64)
_WITHOUT_STATUS = ("", "channel.k8s.io", "base64.channel.k8s.io")
_STDIN_BUFFER = 1 << 20
_LARGEST_INPUT = 64 << 20
_STREAM_CREATION_TIMEOUT = 30.0


@dataclass(frozen=True, slots=True)
class Terminal:
    """The streams that the client has asked for. What is written to any other is dropped."""

    channels: Mapping[str, Channel]
    is_tty: bool

    async def write(self, name: str, data: bytes) -> None:
        if self.is_tty:  # A terminal has one output, and it returns the carriage at each line.
            name = "stdout"
            data = data.replace(b"\n", b"\r\n")
        if name in self.channels:
            await self.channels[name].send(data)

    async def read_all(self) -> bytes:
        data = bytearray()
        if "stdin" in self.channels:
            async for piece in self.channels["stdin"]:
                data += piece
                if len(data) > _LARGEST_INPUT:
                    raise ValueError(f"the input of the command is over {_LARGEST_INPUT >> 20} MiB")
        return bytes(data)

    async def echo(self) -> None:
        if "stdin" in self.channels:
            async for piece in self.channels["stdin"]:
                if not self.is_tty:
                    await self.write("stdout", piece)
                    continue
                typed, end_of_input, _ = piece.replace(b"\r", b"\n").partition(b"\x04")  # Ctrl-D
                await self.write("stdout", typed)
                if end_of_input:
                    return


Process = Callable[[Terminal], Awaitable[int]]
"""It returns its exit code."""


async def execute(call: Call) -> None:
    container, run = call.running_container()
    if not (command := call.query.get("command")):
        raise Refusal(400, "you must specify at least one command for the container")

    async def reply_by_rule(terminal: Terminal) -> int:
        reply = await container.execute(command, terminal.read_all)
        await terminal.write("stdout", reply.stdout.encode(errors="surrogateescape"))
        if reply.echo_stdin:
            await terminal.echo()
        await terminal.write("stderr", reply.stderr.encode(errors="surrogateescape"))
        return reply.exit_code

    async def die_with_container() -> int:
        await until(lambda: run.finished is not None, run)
        return KILLED

    await _serve(call, lambda terminal: first_to_finish(reply_by_rule(terminal), die_with_container()))


async def attach(call: Call) -> None:
    _, run = call.running_container()
    position = run.lines_written

    async def follow_log(terminal: Terminal) -> int:
        if stdin := terminal.channels.get("stdin"):
            stdin.feed_eof()
        async with aclosing(logs.batches(run, position, follow=True)) as log:
            async for lines in log:
                await terminal.write("stdout", logs.encode(lines))
        return 0

    await _serve(call, follow_log)


async def _serve(call: Call, process: Process) -> None:
    wanted = {name for name, flag in _FLAGS.items() if call.flag(flag)} | {"error"}
    if "resize" in wanted:
        wanted.discard("stderr")
    if wanted.isdisjoint(_CHANNELS[:3]):
        raise Refusal(400, "you must specify at least 1 of stdin, stdout, stderr")
    upgrade = requested_upgrade(call.exchange)
    if upgrade == WEBSOCKET:
        await _serve_websocket(call, wanted, process)
    elif upgrade == SPDY:
        await _serve_spdy(call, wanted, process)
    else:
        raise Refusal(400, "Upgrade request required")


async def _serve_websocket(call: Call, wanted: set[str], process: Process) -> None:
    protocol = choose_subprotocol(call.exchange, _WITH_STATUS + _WITHOUT_STATUS)
    socket = await ChannelSocket.accept(call.exchange, protocol, len(_CHANNELS))
    channels = dict(zip(_CHANNELS, socket.channels, strict=True))
    for name, channel in channels.items():
        _prepare_input(channel, is_stdin=name == "stdin" and name in wanted)
    # An empty message on the first channel that can be written tells the client that all is ready.
    await socket.send(next(number for number in (1, 2, 3) if _CHANNELS[number] in wanted), b"")
    used = {name: channels[name] for name in wanted}
    await socket.serve(_run(process, used, with_status=protocol in _WITH_STATUS))


async def _serve_spdy(call: Call, wanted: set[str], process: Process) -> None:
    streams: dict[str, Channel] = {}
    complete = asyncio.Event()

    def on_stream(stream: SpdyStream) -> None:
        name = stream.headers.get("streamtype", "")
        is_new = name in wanted and streams.setdefault(name, stream) is stream
        _prepare_input(stream, is_stdin=is_new and name == "stdin")
        if streams.keys() == wanted:
            complete.set()

    async def run_once_complete() -> None:
        try:
            await asyncio.wait_for(complete.wait(), _STREAM_CREATION_TIMEOUT)
        except TimeoutError:
            return
        await _run(process, streams, with_status=True)
        for stream in streams.values():
            await stream.aclose()

    session = SpdySession(await accept_spdy(call.exchange, V4), on_stream)
    await serve_until_closed(session.run(), run_once_complete())


def _prepare_input(channel: Channel, *, is_stdin: bool) -> None:
    """Buffer stdin, so that unread input does not hold up the client's PINGs. Drop any other input."""
    if is_stdin:
        channel.buffer_size = _STDIN_BUFFER
    else:
        channel.feed_eof()


async def _run(process: Process, channels: Mapping[str, Channel], *, with_status: bool) -> None:
    status: dict[str, object] = {"metadata": {}, "status": "Success"}
    message = ""
    try:
        code = await process(Terminal(channels, is_tty="resize" in channels))
    finally:  # A rule's function may be reading the input from another thread, and must not wait for ever.
        for channel in channels.values():
            channel.feed_eof()
    if code:
        message = f"command terminated with non-zero exit code: command terminated with exit code {code}"
        details = {"causes": [{"reason": "ExitCode", "message": str(code)}]}
        status |= {"status": "Failure", "message": message, "reason": "NonZeroExitCode", "details": details}
    await channels["error"].send(msgspec.json.encode(status) if with_status else message.encode())
