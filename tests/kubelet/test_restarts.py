import asyncio

import pytest

from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import RELEASES
from kubejam_kubelet.restarts import find_cluster, wait_for_replacement
from kubejam_wire.kube.objects import LEASE_NAMESPACE


@pytest.fixture
async def fleet(rig, request):
    async with Fleet(rig.server.access(), rig.clock, RELEASES[request.param], 1) as fleet:
        await fleet.start(native_nodes(1))
        await rig.clock.sleep(35)
        yield fleet


@pytest.mark.parametrize("fleet", ["1.34"], indirect=True)
async def test_a_lost_lease_makes_the_fleet_check_that_the_cluster_is_the_same(rig, fleet):
    assert not fleet.server_may_have_changed.is_set()
    await rig.client.delete(rig.path("leases", "node-0", LEASE_NAMESPACE))
    await rig.until(fleet.server_may_have_changed.is_set)

    access = rig.server.access()
    waiting = asyncio.create_task(
        wait_for_replacement(rig.server.access, await find_cluster(access), fleet.server_may_have_changed)
    )
    await rig.clock.sleep(30)
    assert not waiting.done() and not fleet.server_may_have_changed.is_set()
    waiting.cancel()


@pytest.mark.parametrize("fleet", ["1.13.3", "1.34"], indirect=True)
async def test_a_server_that_refuses_connections_makes_the_fleet_check_at_once(rig, fleet):
    assert not fleet.server_may_have_changed.is_set()
    await rig.server.listener.aclose()
    await rig.clock.sleep(1)
    assert fleet.server_may_have_changed.is_set()
