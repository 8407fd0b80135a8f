import pytest

from kubejam_wire.client.stream import Request
from tests.objects import configmap
from tests.rig import Rig
from tests.waiting import eventually

OBJECT_BYTES = 100_000


@pytest.mark.parametrize("media", ["json", "yaml", "vnd.kubernetes.protobuf"])
async def test_a_list_that_is_not_read_holds_no_more_than_a_few_objects(stack, media):
    rig = await Rig.start(stack, controllers=("none",))
    for number in range(100):
        await rig.create(configmap(f"big-{number}", {"k": "x" * OBJECT_BYTES}))
    headers = [*rig.server.access().headers(), ("accept", f"application/{media}")]
    with rig.client.pool.submit(Request("GET", rig.path("configmaps"), headers)) as stream:
        await eventually(lambda: stream.status)
        (exchange,) = (each for link in rig.server.listener.links for each in link.http.exchanges.values())
        await eventually(lambda: exchange.backlog)
        assert exchange.backlog < 3 * OBJECT_BYTES
        assert (await stream.read_all()).count(b"x" * OBJECT_BYTES) == 100
