"""The whole scenario, in real time, with the numbers made small."""

import time

import pytest

from kubejam.scenarios.audit_buffer import trial
from kubejam.scenarios.audit_buffer.scenario import SCENARIO
from kubejam.scenarios.model import Order
from kubejam.scenarios.table import parse_settings
from kubejam_base.errors import BadInput

SMALL = {"rate": 200, "seconds": 1, "object_bytes": 20_000, "buffer_size": 200, "budget_mib": 2}


@pytest.fixture
def run(stack, monkeypatch):
    monkeypatch.setattr(trial, "_LONGEST_STRETCH", 60)

    async def run_variant(variant, progress=lambda progress: None, **settings):
        chosen = parse_settings(SCENARIO, [f"{key}={value}" for key, value in (SMALL | settings).items()])
        return await SCENARIO.run(Order(SCENARIO.name, variant, chosen, 1, []), progress)

    return run_variant


async def test_each_variant_gives_its_verdict_and_pays_its_price(run):
    outcomes = {variant.name: await run(variant.name) for variant in SCENARIO.variants}
    assert [outcome.verdict for outcome in outcomes.values()] == [v.expected for v in SCENARIO.variants]
    batch, blocking, small, metadata = (outcome.measured for outcome in outcomes.values())
    assert batch["peak_buffered_events"] == 201 and batch["peak_buffered_mib"] > 3.5
    assert small["peak_buffered_events"] == 21 and small["events_dropped"] > batch["events_dropped"] > 100
    assert (
        blocking["events_dropped"] == 0 and blocking["requests_served"] < 50 < 190 < batch["requests_served"]
    )
    assert batch["bodies_logged"] and not metadata["bodies_logged"] and metadata["peak_buffered_mib"] < 0.2
    assert set(outcomes["batch"].series) == {line.key for chart in SCENARIO.charts for line in chart.lines}


async def test_a_disk_that_keeps_up_is_no_incident(run):
    outcome = await run("batch", rate=50, object_bytes=40_000, disk_kib_per_second=6000, budget_mib=3)
    assert (outcome.verdict, outcome.measured["events_dropped"]) == ("healthy", 0)


async def test_a_host_that_stalls_is_inconclusive(run, monkeypatch):
    def stall(_, monotonic=time.monotonic):
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 61)

    outcome = await run("metadata", stall)
    assert outcome.verdict == "inconclusive" and "made 50 of 200 requests" in outcome.explanation


def test_settings_that_would_exhaust_the_machine_are_refused():
    with pytest.raises(BadInput, match="lower object_bytes or buffer_size"):
        parse_settings(SCENARIO, ["object_bytes=1000000"])
