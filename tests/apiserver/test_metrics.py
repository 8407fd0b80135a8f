import subprocess
import sys
from contextlib import suppress

import pytest

from kubejam_apiserver.metrics.labels import CUSTOM_RESOURCES_NAMED
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import ApiError, connect
from tests.contract.widgets import crd, crd_version
from tests.objects import configmap
from tests.rig import Rig
from tests.scraping import scrape
from tests.waiting import eventually

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"


@pytest.fixture
async def rig(stack):
    """In real time, since a page is written on another thread."""
    return await Rig.start(stack, max_streams=10, controllers=("none",))


async def test_streams_and_watches_agree_with_the_clients_own_count(rig, stack):
    watcher = await stack.enter_async_context(connect(rig.server.access()))
    watches = [await watcher.watch(CONFIGMAPS, {"fieldSelector": f"metadata.name={n}"}) for n in range(20)]
    watches += [await watcher.watch("/api/v1/pods", {}) for _ in range(3)]
    assert [len(connection.streams) for connection in watcher.pool.connections] == [10, 10, 3]

    page = await scrape(rig.client)
    assert page.by("rank", "kubejam_apiserver_connection_streams") == {"1": 10, "2": 10, "3": 3, "4": 1}
    assert page.sum("kubejam_apiserver_streams") == 23 + 1, "the scrape has a stream too"
    assert page.sum("kubejam_apiserver_connections") == 4
    assert page.sum("kubejam_apiserver_connections_full") == 2
    assert page.sum("kubejam_apiserver_stream_limit") == 10
    assert page.by("resource", "apiserver_longrunning_requests") == {"configmaps": 20, "pods": 3}
    assert page.select("apiserver_request_total", verb="WATCH") == []

    watches[0].cancel()
    await eventually(lambda: len(rig.server.watches) == 22)
    assert (await scrape(rig.client)).sum("apiserver_longrunning_requests", resource="configmaps") == 19
    watcher.pool.close_all()
    await eventually(lambda: len(rig.server.listener.links) == 1)
    page = await scrape(rig.client)
    assert page.sum("apiserver_longrunning_requests") == 0
    assert page.sum("apiserver_request_total", verb="WATCH", code="200") == 23
    assert page.sum("kubejam_apiserver_streams") == 1


async def test_requests_are_counted_by_their_outcome_and_timed(rig):
    await rig.create(configmap())
    for name in "aab":
        await rig.get("configmaps", name)
    page = await scrape(rig.client)
    assert page.by("code", "apiserver_request_total", verb="GET") == {"200": 2, "404": 1}
    buckets = page.by("le", "apiserver_request_duration_seconds_bucket", verb="GET")
    assert buckets["60"] == buckets["+Inf"] == 3
    assert 0 < page.sum("apiserver_request_duration_seconds_sum", verb="POST") < 60
    assert page.sum("apiserver_current_inflight_requests") == 0


async def test_the_page_needs_credentials_and_can_be_narrowed(rig):
    async with connect(Access(rig.server.access().endpoint)) as stranger:
        with pytest.raises(ApiError, match="Unauthorized"):
            await stranger.get("/metrics")
    page = await scrape(rig.client, "?name[]=kubernetes_build_info&name[]=kubejam_apiserver_streams")
    assert set(page.families) == {"kubernetes_build_info", "kubejam_apiserver_streams"}
    assert page.sum("kubernetes_build_info", git_version="v1.34.3+kubejam") == 1


async def test_servers_in_one_process_count_apart(rig, stack):
    other = await Rig.start(stack, controllers=("none",))
    await rig.create(configmap())
    assert (await scrape(rig.client)).sum("apiserver_request_total") == 1
    assert (await scrape(other.client)).select("apiserver_request_total") == []


async def test_no_text_of_a_clients_becomes_a_label(rig):
    async def send(word):
        for method, path in (
            ("GET", f"/{word}"),
            ("GET", f"/apis/{word}/v1/pods"),
            ("GET", f"/api/v1/{word}"),
            ("GET", f"/api/v1/namespaces/{word}/pods/{word}/{word}"),
            ("POST", f"{CONFIGMAPS}?dryRun={word}"),
            (word.upper(), CONFIGMAPS),
        ):
            with suppress(ApiError):
                await rig.client.request(method, path)
        return {tuple(s.labels.values()) for s in (await scrape(rig.client)).samples}

    assert await send("first") == await send("second")


async def test_custom_resources_past_the_first_share_one_name(rig):
    for number in range(CUSTOM_RESOURCES_NAMED + 3):
        group = f"g{number}.example.com"
        await rig.create(crd(group, crd_version()))
        await rig.settle()
        await rig.client.get(f"/apis/{group}/v1/widgets")
    lists = (await scrape(rig.client)).by("group", "apiserver_request_total", verb="LIST")
    assert len(lists) == CUSTOM_RESOURCES_NAMED + 1
    assert (lists["g0.example.com"], lists["other"]) == (1, 3)


def test_prometheus_client_is_not_imported_before_a_scrape():
    code = "import sys, kubejam.cli.serve, kubejam.cli.kubelet; sys.exit('prometheus_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_figures_follow_the_server_through_a_restart(rig):
    await rig.create(configmap())
    await rig.client.watch(CONFIGMAPS, {})
    await rig.server.restart()
    await eventually(lambda: not rig.client.pool.connections)
    await rig.client.watch(CONFIGMAPS, {})
    page = await scrape(rig.client)
    assert page.sum("apiserver_longrunning_requests") == 1 and page.sum("kubejam_apiserver_streams") == 2
    assert page.sum("apiserver_resource_objects", group="", resource="configmaps") == 1
    assert page.sum("apiserver_storage_objects", resource="namespaces") == 4
