from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from kubejam_apiserver.cron import parse_schedule
from tests.objects import job, manifest

BERLIN = ZoneInfo("Europe/Berlin")


def moment(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    ("schedule", "zone", "runs"),
    [
        ("5/20 * * * *", UTC, ["2025-01-01T00:45", "2025-01-01T01:05", "2025-01-01T01:25"]),
        ("0 0 29 feb ?", UTC, ["2020-02-29T00:00", "2024-02-29T00:00"]),
        ("0 0 13 * FRI", UTC, ["2025-01-10T00:00", "2025-01-13T00:00", "2025-01-17T00:00"]),
        ("0 0 */10 * 1", UTC, ["2025-01-06T00:00", "2025-01-11T00:00", "2025-01-13T00:00"]),
        ("@weekly", ZoneInfo("Asia/Kathmandu"), ["2025-01-04T18:15", "2025-01-11T18:15"]),
        ("@every 90m", UTC, ["2025-01-01T00:07", "2025-01-01T01:37"]),
        ("30 2 * * *", BERLIN, ["2025-03-29T01:30", "2025-03-31T00:30"]),
        ("30 2 * * *", BERLIN, ["2025-10-26T00:30", "2025-10-26T01:30", "2025-10-27T01:30"]),
    ],
)
def test_each_run_leads_to_the_next_and_back(schedule, zone, runs):
    parsed, times = parse_schedule(schedule), list(map(moment, runs))
    for earlier, later in pairwise(times):
        assert parsed.first_after(earlier, zone) == later
        assert parsed.last_between(earlier, later + 59, zone) == later
        assert parsed.last_between(earlier, later - 1, zone) is None


def test_a_day_that_never_comes_has_no_run():
    assert parse_schedule("0 0 30 2 *").first_after(0, UTC) is None


async def add_cron_job(rig, name="a", **spec):
    own = {"schedule": "@every 1h", "jobTemplate": {"spec": job()["spec"]}}
    await rig.create(manifest("batch/v1", "CronJob", name, spec=own | spec))


async def test_advancing_the_clock_runs_a_cron_job_and_leaves_the_nodes_ready(rig):
    await rig.kubelet()
    await add_cron_job(rig, successfulJobsHistoryLimit=2)
    for _ in range(3):
        await rig.server.controllers.advance(3600)
        await rig.until_field("cronjobs", "a", "status.active", None)
    await rig.settle()
    assert len(await rig.items("events", fieldSelector="reason=SawCompletedJob")) == 3
    assert len(await rig.items("jobs")) == 2
    await rig.clock.sleep(6)
    assert not await rig.items("events", fieldSelector="reason=NodeNotReady")


async def test_a_cron_job_misses_nothing_from_before_it_was_created(rig):
    await rig.server.controllers.advance(86400)
    await add_cron_job(rig)
    await rig.settle()
    assert await rig.items("jobs") == []


async def test_a_run_is_skipped_once_its_starting_deadline_has_passed(rig):
    await add_cron_job(rig, "strict", startingDeadlineSeconds=60)
    await add_cron_job(rig, "patient")
    await rig.server.controllers.advance(4000)
    assert [each["metadata"]["ownerReferences"][0]["name"] for each in await rig.items("jobs")] == ["patient"]
