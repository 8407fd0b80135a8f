"""The whole scenario over real sockets, with the waiting skipped."""

import time

import pytest

from kubejam.scenarios.daemonset_churn import trial
from kubejam.scenarios.daemonset_churn.scenario import SCENARIO
from kubejam.scenarios.daemonset_churn.workload import NAME, Settings, daemon_set, scaler_patch
from kubejam.scenarios.model import Order
from kubejam.scenarios.table import parse_settings
from kubejam_base import lag
from kubejam_kubelet.naming import native_nodes


@pytest.fixture
def run(virtual_time, stack, monkeypatch):
    monkeypatch.setattr(lag, "_TICK", 1.0)  # Each tick costs virtual time a moment's patience.

    async def run_variant(variant, progress=lambda progress: None, **settings):
        settings = {"nodes": 3, "ready_seconds": 20, "patches": 3, "patch_seconds": 15} | settings
        chosen = parse_settings(SCENARIO, [f"{key}={value}" for key, value in settings.items()])
        return await SCENARIO.run(Order(SCENARIO.name, variant, chosen, 1, []), progress)

    return run_variant


async def test_one_change_replaces_every_pod_in_turn(run):
    outcome = await run("scaler")
    measured = outcome.measured
    assert (outcome.verdict, measured["pods_replaced"], measured["patches_sent"]) == ("incident", 3, 3)
    assert measured["patches_that_changed"] == measured["generation_changes"] == 1
    assert measured["resource_version_changes"] > 6 and measured["last_replaced_seconds"] >= 40
    assert min(ready for _, ready in outcome.series["pods_ready"]) == 2
    assert set(outcome.series) == {line.key for chart in SCENARIO.charts for line in chart.lines}


@pytest.mark.parametrize("variant", ["no-op-patches", "in-manifest"])
async def test_patches_that_change_nothing_set_off_nothing(run, variant):
    outcome = await run(variant)
    keys = ("patches_sent", "pods_replaced", "resource_version_changes", "pod_watch_events")
    assert (outcome.verdict, *map(outcome.measured.get, keys)) == ("healthy", 3, 0, 0, 0)


async def test_the_churn_follows_the_rollout_and_not_the_patches(run):
    measured = (await run("scaler", nodes=4, max_unavailable=2, patches=1)).measured
    assert measured["pods_replaced"] == 4 and 20 <= measured["last_replaced_seconds"] < 40


async def test_a_host_that_stalls_is_no_incident(run, monkeypatch):
    def stall(_):
        monkeypatch.setattr(time, "monotonic", lambda base=time.monotonic: base() + 100)

    outcome = await run("scaler", stall)
    assert outcome.verdict == "inconclusive" and "Run again with --speed 0.5" in outcome.explanation


async def test_a_host_that_kept_up_is_not_blamed(run, monkeypatch):
    monkeypatch.setattr(trial, "_SLACK", -15)  # The run gives up before the first pods can be ready.
    outcome = await run("scaler")
    assert outcome.verdict == "inconclusive" and "lag cannot explain that" in outcome.explanation


async def test_a_respelled_quantity_is_no_change_and_a_reversal_replaces_only_what_was_updated(rig):
    async def patch(cpu):
        return await rig.client.patch(rig.path("daemonsets", NAME), scaler_patch({"requests": {"cpu": cpu}}))

    async def pods():
        await rig.settle()
        return {pod["metadata"]["name"] for pod in await rig.items("pods")}

    for identity in native_nodes(3):
        await rig.kubelet(identity=identity)
    await rig.client.post(
        rig.path("daemonsets"), daemon_set(Settings(ready_seconds=20), {"requests": {"cpu": "1"}})
    )
    settled = await rig.until_field("daemonsets", NAME, "status.numberAvailable", 3)
    before = await pods()
    assert await patch("1000m") == settled
    await patch("2")
    await rig.until_field("daemonsets", NAME, "status.updatedNumberScheduled", 1)
    assert (await patch("1"))["metadata"]["generation"] == 3
    await rig.until_field("daemonsets", NAME, "status.numberAvailable", 3)
    assert len(before & await pods()) == 2
