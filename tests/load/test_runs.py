"""`kubejam load` against kubejam, whose faults and journal say what the figures must be."""

import asyncio
import errno
import os
import signal
import time

import pytest

import kubejam
from kubejam.load.library import parse_profile
from kubejam.load.run import Placement, Run
from kubejam_base import realtime
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import parse_timestamp, timestamp
from tests import commands
from tests.load.running import GETS, WIDGETS, Load, leftovers, load, operation

OURS = {"user_agent": "kubejam-load", "resource": "configmaps"}
LENIENT = {"p99": "20s"}


@pytest.fixture
def cluster():
    with kubejam.Cluster(nodes=0, max_streams=20) as started:
        yield started
        assert leftovers(started.client()) == []


def gets(cluster):
    return cluster.journal(verb="get", **OURS)


def test_every_kind_of_request_is_counted_as_the_server_saw_it(cluster):
    def entry(verb, resource="configmaps", **options):
        return {"verb": verb, "resource": resource, "rate": 10, **options}

    requests = [
        *(entry(verb) for verb in ("get", "list", "watch-list", "watch")),
        entry("list", "widgets", page_size=4),
        *(entry(verb, "widgets") for verb in ("create", "patch")),
        entry("delete", "secrets"),
    ]
    profile = {
        "definitions": [WIDGETS],
        "watches": [{"resource": "widgets", "count": 30}],
        "thresholds": LENIENT,
    }
    with Load(cluster.kubeconfig, "--workers", "2", duration="1s", requests=requests, **profile) as run:
        code, result = run.finish()
        assert "list widgets.load.example (pages of 4)" in (run.out / "report.html").read_text()
    assert (code, result["format"], result["verdict"], result["shards"]) == (0, 1, "passed", 2)
    rows = result["measured"]["operations"]
    assert [row["latency"]["samples"] for row in rows] == [10] * len(requests) + [30]
    journal = [each for each in cluster.journal(user_agent=["kubejam-load", "!-setup"]) if each.resource]
    assert sum(row["requests"] for row in rows) == len(journal)
    assert operation(result, "list", "widgets.load.example", variant="pages of 4")["requests"] >= 30
    assert sum("sendInitialEvents" in each.query for each in journal) == 10
    # Each of 20 writes is timed at the 15 watchers of its own worker.
    assert result["measured"]["watch_delay"]["samples"] == 300


def test_ten_operations_of_which_one_never_finishes(cluster):
    cluster.fault("delay", match=OURS | {"verb": "get"}, duration="10m", skip=4, times=1)
    code, result = load(cluster.kubeconfig, duration="0.5s", drain="2s", requests=[GETS[0] | {"rate": 20}])
    row = operation(result, "get", "configmaps")
    assert (row["total"], row["latency"]["samples"], row["unfinished"]) == (10, 9, 1)
    assert code == 1 and "p99 unfinished" in result["explanation"]


def test_without_samples_there_is_no_data_and_the_threshold_is_missed(cluster):
    with Load(cluster.kubeconfig, duration="0.1s", requests=[GETS[0] | {"rate": 1}]) as run:
        code, result = run.finish()
        assert code == 1 and "p99 no data" in run.output
    assert operation(result, "get", "configmaps")["latency"]["p99"] is None


def test_a_skewed_server_clock_changes_no_latency(cluster, monkeypatch):
    now = time.time
    monkeypatch.setattr(realtime, "time", lambda: now() - 3600)
    cluster.fault("delay", match=OURS | {"verb": "patch"}, duration="200ms")
    fleet = {"nodes": 1, "pods_per_node": 2, "configmaps_per_pod": 1, "updates": 10}
    _, result = load(cluster.kubeconfig, duration="0.5s", fleet=fleet)
    assert parse_timestamp(timestamp()) < now() - 3000
    measured, patches = result["measured"], operation(result, "patch", "configmaps", "fleet")["latency"]
    for timing, least in ((patches, 0.2), (measured["watch_delay"], 0.2), (measured["pod_start"], 0.001)):
        assert least <= timing["p50"] <= timing["max"] < 20


def test_errors_are_told_apart_and_give_no_samples(cluster):
    match = OURS | {"verb": "get"}
    for status in (429, 503, 403):
        cluster.fault("respond", match=match, status=status, times=2)
    cluster.fault("reset_stream", match=match, times=3)
    cluster.fault("delay", match=match, duration="10m", times=1)
    code, result = load(cluster.kubeconfig, duration="0.4s", timeout="1.5s", requests=GETS)
    row = operation(result, "get", "configmaps")
    assert row["errors"] == {"429": 2, "4xx": 2, "5xx": 2, "reset": 3, "goaway": 0, "timeout": 1, "dial": 0}
    assert (code, row["total"], row["latency"]["samples"], row["unfinished"]) == (1, 20, 10, 0)


def test_a_connection_that_is_cut_after_goaway_is_counted_as_such(cluster):
    watches = [{"resource": "configmaps", "count": 3}]
    with Load(cluster.kubeconfig, duration="2s", watches=watches, thresholds=LENIENT) as run:
        run.wait_until_running()
        cluster.fault("goaway", match={"user_agent": "kubejam-load"}, at="now", grace="10ms")
        _, result = run.finish()
    row = operation(result, "watch", "configmaps", "watches")
    assert (row["errors"]["goaway"], row["latency"]["samples"]) == (3, 6)
    assert result["measured"]["connections"]["goaways"] == 1


@pytest.mark.parametrize(("pool", "unfinished", "connections"), [("wait", 10, 1), ("dial", 0, 2)])
def test_behind_held_watches_a_request_waits_or_dials(cluster, pool, unfinished, connections):
    profile = {"watches": [{"resource": "configmaps", "count": 20}], "requests": GETS, "thresholds": LENIENT}
    _, result = load(
        cluster.kubeconfig, duration="0.2s", drain="1s" if unfinished else "20s", pool=pool, **profile
    )
    row = operation(result, "get", "configmaps")
    assert (row["unfinished"], result["measured"]["connections"]["opened"]) == (unfinished, connections)
    assert len(gets(cluster)) == 10 - unfinished
    assert row["stream_wait"]["p50"] > 0.9 or not unfinished


def test_a_warm_up_is_sent_and_not_counted(cluster):
    cluster.fault("respond", match=OURS | {"verb": "get"}, status=500, times=15)
    code, result = load(
        cluster.kubeconfig, ramp="0.2s", warmup="0.2s", duration="0.2s", requests=GETS, thresholds=LENIENT
    )
    assert (code, len(gets(cluster)), operation(result, "get", "configmaps")["total"]) == (0, 25, 10)


def test_a_search_grows_the_load_until_a_threshold_is_missed(cluster):
    cluster.fault("respond", match=OURS | {"verb": "get"}, status=429, skip=10 + 20)
    profile = {"search": {"to": 5}, "fleet": {"nodes": 1}, "requests": GETS, "thresholds": LENIENT}
    code, result = load(cluster.kubeconfig, duration="0.2s", **profile)
    steps = result["search"]["steps"]
    assert [(step["scale"], step["verdict"]) for step in steps] == [
        (1, "passed"),
        (2, "passed"),
        (3, "missed"),
    ]
    assert (code, result["search"]["highest"], len(cluster.journal(verb="create", resource="nodes"))) == (
        0,
        2,
        3,
    )


def test_churn_replaces_pods_with_what_they_mount(cluster):
    fleet = {"nodes": 2, "pods_per_node": 5, "secrets_per_pod": 2, "immutable": 0.5, "churn": 4}
    code, result = load(cluster.kubeconfig, duration="1s", fleet=fleet, thresholds=LENIENT)
    assert (code, result["measured"]["pod_start"]["samples"]) == (0, 14)
    assert operation(result, "create", "secrets", "fleet")["total"] == 28
    assert len(cluster.journal(verb="delete", resource="pods", user_agent="kubejam-load-setup")) == 4


def test_a_rate_beyond_the_generator_is_inconclusive(cluster):
    profile = {"requests": [GETS[0] | {"rate": 10**7}], "pool": "wait", "drain": "0s"}
    code, result = load(cluster.kubeconfig, duration="0.1s", **profile)
    assert code == 4 and "The generator was the bottleneck" in result["explanation"]


def test_a_stalled_generator_is_not_blamed_on_the_server(cluster):
    with Load(cluster.kubeconfig, duration="2s", requests=GETS, thresholds={"max": "1s"}) as run:
        run.wait_for(lambda: gets(cluster))
        os.kill(run.process.pid, signal.SIGSTOP)
        time.sleep(1.2)  # The stall is the test's input.
        os.kill(run.process.pid, signal.SIGCONT)
        code, result = run.finish()
    assert (code, result["verdict"]) == (4, "inconclusive")
    assert operation(result, "get", "configmaps")["latency"]["max"] > 1


def test_an_interrupted_run_keeps_what_its_workers_had_measured(cluster):
    with Load(cluster.kubeconfig, "--workers", "2", duration="1m", requests=GETS) as run:
        run.wait_for(lambda: len(gets(cluster)) > 10)
        assert run.interrupt() == 130
        assert run.result["verdict"] == "interrupted"
        assert operation(run.result, "get", "configmaps")["total"] >= len(gets(cluster))


def test_a_failure_in_set_up_is_cleaned_up_too(cluster):
    objects = [{"resource": "configmaps"}, {"resource": "pods", "template": {"spec": {}}}]
    with Load(cluster.kubeconfig, duration="1s", requests=GETS, objects=objects) as run:
        code, result = run.finish()
        assert (code, result["verdict"]) == (2, "failed") and "cannot create a Pod" in run.output
    assert result["cleanup"]["deleted"] > 10


def test_a_dry_run_prints_the_plan_and_only_reads(cluster):
    dry = commands.kubejam("load", "job-churn", "--dry-run", "--kubeconfig", cluster.kubeconfig)
    assert dry.returncode == 0 and "bind 300 pods" in dry.stdout and cluster.url in dry.stdout
    assert {each.method for each in cluster.journal()} == {"GET"}


def test_a_search_goes_on_when_watches_fill_a_connection_that_may_only_wait(cluster):
    profile = {"watches": [{"resource": "configmaps", "count": 20}], "pool": "wait", "thresholds": LENIENT}
    _, result = load(cluster.kubeconfig, duration="0.2s", drain="1s", search={"to": 2}, **profile)
    first, second = result["search"]["steps"]
    assert (first["verdict"], second["measured"]["unfinished"]) == ("passed", 20)


def test_a_run_whose_output_has_filled_the_disk_still_cleans_up(cluster):
    class FullDisk:
        tick = step = None

        def phase(self, text):
            if text != "setting up":
                raise OSError(errno.ENOSPC, "No space left on device")

    async def execute():
        profile = parse_profile({"format": 1, "duration": "1s", "requests": GETS}, "p.yaml")
        run = await Run.prepare(load_access(cluster.kubeconfig, None), profile, Placement())
        await run.execute(FullDisk())
        return run.outcome

    assert asyncio.run(execute()).deleted > 10


@pytest.mark.parametrize(
    ("verb", "scope", "lost"),
    [("patch", "collection", 27), ("create", "collection", 27), ("patch", "object", 12)],
)
def test_events_that_never_reach_a_silent_watch_miss_the_threshold(cluster, verb, scope, lost):
    cluster.fault("delay", match=OURS | {"verb": "watch"}, after_events=1)
    code, result = load(
        cluster.kubeconfig,
        duration="0.5s",
        drain="2s",
        objects=[{"resource": "configmaps", "count": 2}],
        requests=[{"verb": verb, "resource": "configmaps", "rate": 20}],
        watches=[{"resource": "configmaps", "count": 3, "scope": scope}],
        thresholds=LENIENT | {"watch_delay": LENIENT},
    )
    delay = result["measured"]["watch_delay"]
    assert (code, delay["samples"], delay["never_ended"]) == (1, 3, lost)
