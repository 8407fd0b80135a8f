"""slow-watcher over real sockets, with the waiting skipped."""

import pytest

from kubejam.scenarios.model import Order
from kubejam.scenarios.table import SCENARIOS, parse_settings
from kubejam_base import lag

SHORT_BURST = {"read_rate": 10, "burst_rate": 20, "burst_seconds": 6, "history": 80}


@pytest.fixture
def run(virtual_time, stack, monkeypatch):
    monkeypatch.setattr(lag, "_TICK", 1.0)  # Each tick costs virtual time a moment's patience.

    async def run_variant(name, variant, **settings):
        scenario = SCENARIOS[name]
        chosen = parse_settings(scenario, [f"{key}={value}" for key, value in settings.items()])
        outcome = await scenario.run(Order(name, variant, chosen, 1, []), lambda progress: None)
        assert outcome.series.keys() <= {line.key for chart in scenario.charts for line in chart.lines}
        return outcome.verdict, outcome.measured

    return run_variant


async def test_a_small_buffer_closes_the_slow_watcher_until_it_relists(run):
    verdict, measured = await run("slow-watcher", "buffer-10", **SHORT_BURST | {"history": 40})
    assert verdict == "incident", measured
    assert measured["forced_closes"] >= 1 and measured["relists"] >= 1
    assert measured["healthy_longest_delay_ms"] >= 50


@pytest.mark.parametrize(("variant", "burst_rate"), [("buffer-1000", 20), ("resume", 20), ("buffer-10", 8)])
async def test_a_larger_buffer_a_resume_or_a_smaller_burst_avoids_it(run, variant, burst_rate):
    verdict, measured = await run("slow-watcher", variant, **SHORT_BURST | {"burst_rate": burst_rate})
    assert (verdict, measured["forced_closes"], measured["relists"]) == ("healthy", 0, 0)
    assert (measured["pauses"] > 0) == (variant == "resume")


async def test_lag_makes_a_run_inconclusive(run, monkeypatch):
    monkeypatch.setattr(lag.LagMonitor, "lost", lambda _, start, end: (end - start) / 2)
    monkeypatch.setattr(lag.LagMonitor, "longest", property(lambda _: 1, lambda *_: None), raising=False)
    verdict, measured = await run("slow-watcher", "buffer-10", **SHORT_BURST | {"history": 40})
    assert verdict == "inconclusive" and measured["lag_share"] > 0


async def test_a_backlog_that_fits_the_clients_window_never_reaches_the_buffer(run):
    verdict, measured = await run("slow-watcher", "buffer-10", **SHORT_BURST | {"window_kib": 4096})
    assert (verdict, measured["forced_closes"]) == ("healthy", 0) and measured["peak_events_behind"] > 40
