"""dead-connection and slow-watcher over real sockets, with the waiting skipped."""

import pytest

from kubejam.scenarios.dead_connection import trial
from kubejam.scenarios.model import Order
from kubejam.scenarios.table import SCENARIOS, parse_settings
from kubejam_base import lag

SHORT_BURST = {"read_rate": 10, "burst_rate": 30, "burst_seconds": 3, "history": 80}


@pytest.fixture
def run(virtual_time, stack, monkeypatch):
    monkeypatch.setattr(lag, "_TICK", 1.0)  # Each tick costs virtual time a moment's patience.
    monkeypatch.setattr(trial, "_SECONDS_BETWEEN_LOOKS", 5)

    async def run_variant(name, variant, **settings):
        scenario = SCENARIOS[name]
        chosen = parse_settings(scenario, [f"{key}={value}" for key, value in settings.items()])
        outcome = await scenario.run(Order(name, variant, chosen, 1, []), lambda progress: None)
        assert outcome.series.keys() <= {line.key for chart in scenario.charts for line in chart.lines}
        return outcome.verdict, outcome.measured

    return run_variant


async def test_without_pings_the_node_is_away_as_long_as_the_connection_is_silent(run):
    verdict, measured = await run("dead-connection", "no-pings", outage=120)
    assert (verdict, measured["reconnected_seconds"]) == ("incident", None)
    assert measured["not_ready_seconds"] > 60 and measured["pod_started_seconds"] >= 120
    assert (await run("dead-connection", "no-pings", outage=20))[0] == "healthy"


@pytest.mark.parametrize(("variant", "soonest", "latest"), [("close-all", 10, 32), ("1.34", 34, 47)])
async def test_each_fix_finds_a_new_connection_in_bounded_time(run, variant, soonest, latest):
    verdict, measured = await run("dead-connection", variant)
    assert verdict == "healthy"
    assert soonest <= measured["reconnected_seconds"] <= latest


async def test_a_small_buffer_closes_the_slow_watcher_until_it_relists(run):
    verdict, measured = await run("slow-watcher", "buffer-10", **SHORT_BURST | {"history": 40})
    assert verdict == "incident"
    assert measured["forced_closes"] >= 3 and measured["relists"] >= 1
    assert measured["healthy_longest_delay_ms"] >= 50


@pytest.mark.parametrize(("variant", "burst_rate"), [("buffer-1000", 30), ("resume", 30), ("buffer-10", 8)])
async def test_a_larger_buffer_a_resume_or_a_smaller_burst_avoids_it(run, variant, burst_rate):
    verdict, measured = await run("slow-watcher", variant, **SHORT_BURST | {"burst_rate": burst_rate})
    assert (verdict, measured["forced_closes"], measured["relists"]) == ("healthy", 0, 0)
    assert (measured["pauses"] > 0) == (variant == "resume")


@pytest.mark.parametrize(
    ("name", "variant", "settings", "evidence"),
    [
        ("dead-connection", "no-pings", {"outage": 100}, "lag_in_gap_seconds"),
        ("slow-watcher", "buffer-10", SHORT_BURST, "lag_share"),
    ],
)
async def test_lag_makes_a_run_inconclusive(run, monkeypatch, name, variant, settings, evidence):
    monkeypatch.setattr(lag.LagMonitor, "lost", lambda _, start, end: (end - start) / 2)
    verdict, measured = await run(name, variant, **settings)
    assert verdict == "inconclusive" and measured[evidence] > 0
