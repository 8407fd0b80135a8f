"""exec and attach over a WebSocket. tests/interop/test_streaming.py has kubectl speak SPDY too."""

import asyncio
import json

from wsproto import events

from kubejam_kubelet.behaviour.rule import Reply
from tests.streaming.site import POD
from tests.waiting import eventually

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
SUCCESS = b'{"metadata":{},"status":"Success"}'


def command(name, streams="stdout stderr"):
    return f"{POD}/exec?command={name}&" + "&".join(f"{stream}=true" for stream in streams.split())


def exit_code(channels):
    return int(json.loads(channels[3])["details"]["causes"][0]["message"])


async def test_each_protocol_carries_the_output_and_the_result(site):
    for offered in ([V5, V4], ["other", V4]):
        async with site.websocket(command("greet"), *offered) as socket:
            assert socket.handshake.subprotocol == (V5 if V5 in offered else V4)
            assert await socket.rest() == [b"\1", b"\1hello\n", b"\2aside\n", b"\3" + SUCCESS]
    async with site.websocket(command("fail", "stderr"), "v4.base64.channel.k8s.io") as socket:
        assert (await socket.rest())[:2] == ["2", "2bm8K"]
    async with site.websocket(command("fail", "stdout")) as socket:
        assert (await socket.channels())[3].endswith(b"exit code 3")
    async with site.websocket(command("greet", "stdout stderr tty"), V4) as socket:
        assert await socket.channels() == {1: b"hello\r\naside\r\n", 3: SUCCESS}


async def test_a_command_without_a_rule_is_not_run_and_exits_with_127(site, tmp_path):
    async with site.websocket(command(f"touch&command={tmp_path}/made"), V4) as socket:
        channels = await socket.channels()
    assert exit_code(channels) == 127
    assert b'exec: [{command: ["touch", ' in channels[2]
    assert not (tmp_path / "made").exists()


async def test_input_is_echoed_as_it_comes_and_ends_when_its_channel_is_closed(site):
    async with site.websocket(command("cat", "stdin stdout"), V5) as socket:
        await socket.send(b"\0a")
        assert [await socket.receive(), await socket.receive()] == [b"\1", b"\1a"]
        output = asyncio.create_task(socket.channels())
        for message in (b"", b"\x09?", b"\xff\x09", b"\4{}", b"\0" + bytes(3 << 20), b"\xff\0"):
            await socket.send(message)
        assert await output == {1: bytes(3 << 20), 3: SUCCESS}


async def test_a_function_that_reads_the_input_gets_its_end_even_if_the_client_leaves(site):
    reads = []

    async def shout(container, words, read_stdin):
        reads.append(asyncio.create_task(read_stdin()))
        return Reply(stdout=(await asyncio.shield(reads[-1])).decode().upper())

    site.add_rule(exec=[{"command": ["shout"], "reply": shout}])
    async with site.websocket(command("shout", "stdin stdout"), V5) as socket:
        for message in (b"\0a", b"\0b", b"\xff\0"):
            await socket.send(message)
        assert await socket.channels() == {1: b"AB", 3: SUCCESS}
    async with site.websocket(command("shout", "stdin stdout"), V5) as socket:
        await eventually(lambda: len(reads) == 2)
    assert await reads[1] == b""


async def test_a_long_command_answers_pings_and_dies_with_its_container(site):
    async with site.websocket(command("sleep", "stdin stdout"), V5) as socket:
        await socket.send(b"\0unread")
        await socket.put(events.Ping(b"there?"))
        assert (await socket.receive(), await socket.event()) == (b"\1", events.Pong(b"there?"))
        await site.rig.delete("pods", "a", gracePeriodSeconds=0)
        assert exit_code(await socket.channels()) == 137


async def test_attach_shows_the_lines_from_now_on(site):
    async with site.websocket(f"{POD}/attach?stdout=true", V4) as socket:
        assert await socket.receive() == b"\1"
        site.run.write("four")
        assert await socket.receive() == b"\1four\n"
        await site.rig.delete("pods", "a")
        assert await socket.rest() == [b"\3" + SUCCESS]


async def test_what_cannot_be_served_is_refused_before_the_upgrade(site):
    for target, protocol, code in [
        (command("greet"), "v9.channel.k8s.io", 403),
        (f"{POD}/exec?command=greet", V4, 400),
        (f"{POD}/exec?stdout=true", V4, 400),
        (command("greet") + "&container=other", V4, 400),
    ]:
        async with site.websocket(target, protocol) as socket:
            assert socket.handshake.status_code == code, target
    assert (await site.http.post(command("greet"))).json()["message"] == "Upgrade request required"


async def test_fault_rules_apply_to_a_session(site):
    async def add(**rule):
        rule |= {"match": {"subresource": "exec"}, "times": 1}
        (await site.http.post("/kubejam/v1/faults", json=rule)).raise_for_status()

    await add(fault="delay", duration="10ms")
    async with site.websocket(command("greet", "stdout"), V4) as socket:
        assert await socket.channels() == {1: b"hello\n", 3: SUCCESS}
    await add(fault="respond", status=503)
    async with site.websocket(command("greet"), V4) as socket:
        assert socket.handshake.status_code == 503


async def test_a_server_that_stops_closes_open_sessions(site):
    async with site.websocket(command("sleep"), V4) as socket:
        assert await socket.receive() == b"\1"
        await site.rig.server.restart()
        assert [data async for data in socket.stream] == []
