"""The built-in scenario files, over real sockets, with the waiting skipped."""

import pytest

from kubejam.scenarios.table import SCENARIOS
from tests.docs.pages import ROOT, save_files

pytestmark = pytest.mark.slow

# For each incident, a change of one cause that makes it go away.
CURES = {
    "dead-connection": "outage=20",
    "dead-webhook": "client_timeout=12s",
    "etcd-restore": "lost_writes=0",
    "heartbeat-starved": "churn=0.1",
    "idle-balancer": "idle_timeout=4m",
    "reconnect-storm": "cost=40",
    "relist-storm": "lists_from_cache=true",
    "stale-list": "cache_lag=2s",
    "sticky-backend": "rate=0.2",
}
# Fewer members that each stand for more keep the load on the server, at a part of the CPU time.
SMALLER = {
    "reconnect-storm": ("nodes=2", "cost=800", "watches=40"),
    "relist-storm": ("nodes=4", "cost=200", "other_pods=70", "pod_size=240Ki"),
}
# A Retry-After is a real second, so at a higher speed there are fewer retries.
SPEEDS = {"heartbeat-starved": 3, "sticky-backend": 4}


def test_every_scenario_file_has_a_cure():
    assert set(CURES) == {name for name, scenario in SCENARIOS.items() if scenario.text}


@pytest.mark.parametrize("name", CURES)
async def test_each_variant_gives_its_verdict_and_one_cause_makes_the_difference(replay, name):
    broken, *fixes = SCENARIOS[name].variants
    assert broken.expected == "incident" and {fix.expected for fix in fixes} == {"healthy"}
    runs = [(variant, (), variant.expected) for variant in (broken, *fixes)]
    for variant, changes, expected in [*runs, (broken, (CURES[name],), "healthy")]:
        outcome = await replay(
            name, variant.name, *SMALLER.get(name, ()), *changes, speed=SPEEDS.get(name, 1)
        )
        assert outcome.verdict == expected, (variant.name, changes, outcome.explanation, outcome.measured)
        assert "${" not in outcome.explanation and "unknown" not in outcome.explanation


async def test_without_pings_the_node_is_away_as_long_as_the_connection_is_silent(replay):
    outcome = await replay("dead-connection", "no-pings", "outage=120")
    measured = outcome.measured
    assert (measured["reconnected_seconds"], measured["connections_killed"]) == (None, 1)
    assert measured["not_ready_seconds"] > 60 and measured["pod_started_seconds"] >= 120
    assert measured.keys() >= {"seconds", "outage_seconds", "heartbeats_failed", "lag_in_gap_seconds"}
    assert outcome.series.keys() == {
        *("dead", "heartbeat", "heartbeat_failed", "silence", "grace_period", "not_ready")
    }


@pytest.mark.parametrize(("variant", "soonest", "latest"), [("close-all", 10, 32), ("1.34", 34, 47)])
async def test_each_fix_of_a_dead_connection_dials_in_bounded_time(replay, variant, soonest, latest):
    assert soonest <= (await replay("dead-connection", variant)).measured["reconnected_seconds"] <= latest


async def test_the_tutorials_file_does_what_the_tutorial_says(replay, tmp_path):
    save_files(ROOT / "docs/tutorials/replay-a-postmortem.md", tmp_path)
    path = tmp_path / "agent.yaml"
    assert len(path.read_text().splitlines()) < 60
    broken, fairness, own_node = [await replay(path, name) for name in ("as-it-was", "fairness", "own-node")]
    assert (broken.verdict, fairness.verdict, own_node.verdict) == ("incident", "healthy", "healthy")
    assert fairness.measured["agent_failures"] > 0 == own_node.measured["agent_failures"]
    assert (await replay(path, "as-it-was", "rate=0.016")).verdict == "healthy"
