"""The whole scenario over real sockets, with the waiting skipped and the numbers made small."""

import asyncio
import time
from itertools import groupby

import pytest
import yaml

from kubejam.scenarios.model import Order
from kubejam.scenarios.stream_exhaustion.scenario import SCENARIO
from kubejam.scenarios.table import parse_settings
from kubejam_base import lag
from tests.objects import configmap, job, manifest, mounting


@pytest.fixture
def run(virtual_time, stack, monkeypatch, tmp_path):
    monkeypatch.setattr(lag, "_TICK", 1.0)  # Each tick costs virtual time a moment's patience.
    monkeypatch.setattr("kubejam.scenarios.stream_exhaustion.trial._REAL_SECONDS_BETWEEN_LOOKS", 2)

    async def run_variant(variant, objects=None, **settings):
        template = None
        if objects is not None:
            template = tmp_path / "template.yaml"
            template.write_text(yaml.safe_dump_all(objects))
        chosen = parse_settings(SCENARIO, [f"{k}={v}" for k, v in ({"seed": 1} | settings).items()])
        order = Order(SCENARIO.name, variant, chosen, 2, SCENARIO.workload(template))
        return await SCENARIO.run(order, lambda progress: None)

    return run_variant


def job_mounting(name, **spec):
    manifest = job("j-%JOB_ID%", **spec)
    manifest["spec"]["template"]["spec"] |= mounting(name)
    return manifest


@pytest.mark.parametrize("variant", SCENARIO.variants, ids=lambda variant: variant.name)
async def test_each_variant_gives_its_expected_verdict(run, variant):
    outcome = await run(variant.name, jobs=160, max_streams=130)
    measured = outcome.measured
    assert outcome.verdict == variant.expected, outcome
    series = outcome.series
    assert len(series.get("heartbeat_failed", ())) == measured["heartbeats_failed"]
    assert any(down for _, down in series["not_ready"]) == bool(measured["flaps"])
    assert ("streams_elsewhere" in series) == (variant.name == "dial")
    if variant.expected == "incident":
        assert measured["peak_watches"] == measured["peak_streams_per_connection"] == 130
        assert measured["connections_opened"] > 5
        dips = [full for full, _ in groupby(streams > 0 for _, streams in series["streams"])].count(False)
        assert dips == len(series["connection_closed"]) >= measured["connections_opened"] - 1
        assert measured["jobs_finished"] < 100 and measured["longest_stream_wait_seconds"] >= 10
    else:
        assert (measured["jobs_finished"], measured["heartbeats_failed"]) == (160, 0)
        assert len(series.get("heartbeat", ())) == pytest.approx(measured["seconds"] / 10, abs=2)
        assert measured["connections_opened"] == (2 if variant.name == "dial" else 1)


async def test_the_node_goes_not_ready_and_recovers(run):
    """Whether a heartbeat wins a stream is drawn, so now and then a run has no outage at all."""
    for seed in range(3):
        outcome = await run("1.13.3", jobs=60, max_streams=30, seed=seed)
        readiness = [down for down, _ in groupby(down for _, down in outcome.series["not_ready"])]
        if len(readiness) > 2:
            break
    assert readiness[:3] == [0, 1, 0] and outcome.measured["flaps"] >= 1


async def test_the_outage_follows_the_numbers(run):
    """Three standing watches and the token Secret leave 26 of 30 streams, and requests need one."""
    assert (await run("1.13.3", jobs=25, max_streams=30)).verdict == "healthy"
    higher, lower = [await run("1.13.3", jobs=60, max_streams=limit) for limit in (60, 30)]
    assert higher.verdict == lower.verdict == "incident"
    assert lower.measured["pool_full_at_seconds"] < higher.measured["pool_full_at_seconds"]


async def test_jobs_that_share_one_configmap_do_no_harm(run):
    objects = [configmap("shared"), job_mounting("shared")]
    outcome = await run("1.13.3", objects, jobs=60, max_streams=30)
    assert (outcome.verdict, outcome.measured["peak_watches"]) == ("healthy", 4)


async def test_a_workload_that_is_stuck_by_itself_is_no_incident(run):
    outcome = await run("1.13.3", [job_mounting("missing")], jobs=3)
    assert outcome.verdict == "inconclusive"
    assert 'configmap "missing" not found' in outcome.explanation


async def test_a_host_that_stalls_is_no_incident(run, monkeypatch):
    async def freeze_again_and_again():
        while True:
            await asyncio.sleep(1.5)
            monotonic = time.monotonic
            monkeypatch.setattr(time, "monotonic", lambda base=monotonic: base() + 30)

    freezing = asyncio.create_task(freeze_again_and_again())
    outcome = await run("1.13.3", jobs=60, max_streams=30)
    freezing.cancel()
    assert outcome.verdict == "inconclusive"
    assert "Run again with --speed 0.08" in outcome.explanation


async def test_one_long_pause_is_not_blamed_on_the_workload(run, monkeypatch):
    def pause(monotonic=time.monotonic):
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 400)

    asyncio.get_running_loop().call_later(1.5, pause)
    outcome = await run("1.13.5", jobs=30)
    assert outcome.verdict == "healthy" or "Run again with --speed" in outcome.explanation


async def test_jobs_that_outlast_the_window_are_waited_for_and_warnings_are_passed_on(run):
    slow = job("j-%JOB_ID%", {"kubejam/run-for": "11m"})
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    scaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "s-%JOB_ID%", spec=spec)
    outcome = await run("1.34", [scaler, slow], jobs=2)
    assert outcome.verdict == "healthy" and outcome.measured["last_finished_seconds"] > 660
    assert "Note: kubejam does not autoscale." in outcome.explanation
