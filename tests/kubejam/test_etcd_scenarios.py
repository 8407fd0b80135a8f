"""Both scenarios, small."""

import pytest

from kubejam.scenarios.etcd_watch_leak.verdict import Measurements, judge
from kubejam.scenarios.model import Order
from kubejam.scenarios.table import SCENARIOS


async def run(name, variant, **settings):
    return await SCENARIOS[name].run(Order(name, variant, settings, 2, []), lambda progress: None)


@pytest.mark.parametrize(
    ("variant", "limit", "verdict", "orphans"),
    [
        ("per-request", 4, "incident", 4),
        ("per-request", 9, "healthy", 8),
        ("shared-streams", 4, "healthy", 1),
        ("no-limit", 4, "healthy", 8),
        ("reads-first", 4, "healthy", 0),
    ],
)
async def test_cancelled_watches_exhaust_only_the_events_client(
    virtual_time, stack, variant, limit, verdict, orphans
):
    outcome = await run("etcd-watch-leak", variant, events=20, watches=8, max_streams=limit)
    measured = outcome.measured
    assert (outcome.verdict, measured["orphaned_streams"]) == (verdict, orphans)
    assert measured["events_status_afterwards"] == (504 if verdict == "incident" else 200)
    assert measured["pods_200"] and not measured["pods_504"] and not measured["events_k8s_io_504"]


@pytest.mark.parametrize("under_lag", [0, 1])
def test_the_host_is_blamed_for_a_timeout_only_if_it_lagged(under_lag):
    figures = dict.fromkeys(Measurements.__struct_fields__, 0) | {"pods_504": 1}
    outcome = judge(Measurements(**figures | {"failures_under_lag": under_lag}), speed=10)
    assert (outcome.verdict, "--speed 5" in outcome.explanation) == ("inconclusive", bool(under_lag))


@pytest.mark.parametrize(
    ("variant", "verdict", "opened", "kept"),
    [("per-version", "incident", 12, 0), ("shared-crds", "healthy", 1, 1), ("shared", "healthy", 0, 0)],
)
async def test_the_kernel_counts_a_connection_for_each_crd_version(
    virtual_time, stack, variant, verdict, opened, kept
):
    outcome = await run("crd-etcd-clients", variant, crds=6, versions=2)
    moments = ("at_start", "after_create", "after_use", "after_delete")
    start, *later = (outcome.measured[f"connections_{moment}"] for moment in moments)
    assert (outcome.verdict, [count - start for count in later]) == (verdict, [0, opened, kept])
