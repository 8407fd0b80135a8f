import asyncio
import socket

import httpx
import pytest

from kubejam_base.errors import CannotRun
from kubejam_base.metrics_port import metrics_port
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.readings import log_waits
from kubejam_kubelet.releases import RELEASES
from tests.objects import configmap, mounting, pod
from tests.rig import Rig
from tests.scraping import Page, scrape


async def start_fleet(rig, release, nodes, *configmaps):
    fleet = await rig.stack.enter_async_context(Fleet(rig.server.access(), rig.clock, RELEASES[release], 1))
    await fleet.start(native_nodes(nodes))
    for name in configmaps:
        await rig.create(configmap(name))
    await rig.create(pod(**mounting(*configmaps)))
    return fleet


async def fetch(fleet):
    async with metrics_port("127.0.0.1", 0, fleet.metrics) as url, httpx.AsyncClient(trust_env=False) as http:
        assert (await http.get(url + "/other")).status_code == 404
        return Page((await http.get(url)).text)


async def test_both_ends_count_the_same_streams_and_watches(stack):
    rig = await Rig.start(stack, max_streams=6)
    fleet = await start_fleet(rig, "1.34", 2, "a", "b", "c")
    await rig.until_field("pods", "a", "status.phase", "Running")

    async def at_rest():
        ours, theirs = await fetch(fleet), await scrape(rig.client)
        streams = ours.sum("kubejam_kubelet_streams"), theirs.sum("kubejam_apiserver_streams") - 1
        return streams == (13, 13) and ours.sum("kubejam_kubelet_watches") == 13 and (ours, theirs)

    ours, theirs = await rig.until(at_rest)
    watches = ours.by("resource", "kubejam_kubelet_watches")
    assert watches == theirs.by("resource", "apiserver_longrunning_requests")
    assert (watches["configmaps"], watches["pods"]) == (3, 2)
    assert ours.sum("kubejam_kubelet_connection_streams") == 13
    assert ours.sum("kubejam_kubelet_connections") == theirs.sum("kubejam_apiserver_connections") - 1
    assert ours.sum("kubelet_running_pods") == ours.sum("kubelet_active_pods", static="") == 1
    assert ours.sum("rest_client_requests_total", code="201", method="POST") >= 2
    assert ours.sum("kubejam_kubelet_heartbeat_failures_total") == 0

    await rig.delete("pods", "a", gracePeriodSeconds=0)
    await rig.until(lambda: not rig.watches("configmaps"))
    assert (await fetch(fleet)).sum("kubejam_kubelet_watches", resource="configmaps") == 0


async def test_a_full_connection_shows_in_the_metrics_and_the_log(start_rig, caplog):
    rig = await start_rig(max_streams=7)
    fleet = await start_fleet(rig, "1.13.3", 1, "a", "b", "c", "d", "e")
    logging = asyncio.create_task(log_waits(fleet.kubelets.values()))
    await rig.until(lambda: fleet.kubelets["node-0"].heartbeat.failed)
    logging.cancel()
    assert "node-0: all 7 streams are taken, 4 by watches of configmaps; requests waiting" in caplog.text

    figures = {family.name: family.values for family in fleet.metrics()}
    assert figures["kubejam_kubelet_connections_full"] == {(): 1}
    assert figures["kubejam_kubelet_requests_waiting"][()] >= 2
    assert figures["kubejam_kubelet_heartbeat_failures_total"]["no_stream",] == 1
    assert figures["kubejam_kubelet_stream_wait_seconds"][()].sum >= rig.clock.real(9.9)
    assert (
        figures["rest_client_requests_total"]["<error>", rig.server.access().endpoint.authority, "GET"] == 1
    )


async def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(CannotRun, match="already in use"):
        async with metrics_port(*taken.getsockname(), list):
            pass
