from wsproto import events

from kubejam_wire.kube.protobuf.decoding import decode_event
from tests.objects import configmap
from tests.waiting import eventually

WATCH = "/api/v1/namespaces/default/configmaps?watch=true&fieldSelector=metadata.name%3Da"


async def test_each_event_is_one_message_and_closing_ends_the_watch(site):
    await site.rig.create(configmap(data={"k": "é" * 200_000}))
    async with site.websocket(WATCH, "any") as socket:
        assert socket.handshake.subprotocol == "any"
        await site.rig.delete("configmaps", "a")
        for kind in ("ADDED", "DELETED"):
            message = await socket.receive()
            assert message.startswith(f'{{"type":"{kind}"') and message.count("é") == 200_000
        assert "a" in site.rig.watched_names()
        await socket.put(events.Ping(b"?"))
        assert await socket.event() == events.Pong(b"?")
        await socket.put(events.CloseConnection(1000))
        assert await socket.rest() == []
        await eventually(lambda: "a" not in site.rig.watched_names())


async def test_protobuf_events_have_no_length_and_a_refusal_is_plain_http(site):
    await site.rig.create(configmap())
    async with site.websocket(WATCH, accept="application/vnd.kubernetes.protobuf") as socket:
        kind, obj = decode_event(await socket.receive())
        assert (kind, obj["data"]) == ("ADDED", {"k": "1"})
    async with site.websocket(WATCH + "&labelSelector=!!") as socket:
        assert socket.handshake.status_code == 400
