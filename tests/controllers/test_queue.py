import asyncio

import pytest

from kubejam_apiserver import status
from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.controllers.queue import WorkQueue
from kubejam_base.clock import Clock
from kubejam_base.tasks import Tasks


@pytest.fixture
def clock(virtual_time):
    return ControllerClock(Clock())


@pytest.fixture
def make_queue(clock, stack):
    def make(sync, workers=1):
        tasks = Tasks()
        stack.push_async_callback(tasks.aclose)
        queue = WorkQueue(sync, clock, tasks, workers)
        stack.callback(queue.close)
        return queue

    return make


async def test_a_key_that_fails_and_adds_itself_backs_off_alone(clock, make_queue):
    attempts = {"bad": 0, "good": 0}

    async def sync(key):
        attempts[key] += 1
        if key == "bad":
            queue.add(key)
            raise status.bad_request("refused")

    queue = make_queue(sync)
    queue.add("bad")
    await clock.emulated.sleep(75)
    queue.add("good")
    await clock.emulated.sleep(1)
    assert attempts == {"bad": 11, "good": 1}


async def test_a_slow_key_holds_up_no_other_and_is_not_synced_twice_at_once(clock, make_queue):
    started, release = [], asyncio.Event()

    async def sync(key):
        started.append(key)
        if key == "slow":
            await release.wait()

    queue = make_queue(sync, workers=2)
    for key in ("slow", "quick", "slow"):
        queue.add(key)
        await clock.emulated.sleep(1)
    assert started == ["slow", "quick"]
    release.set()
    await clock.emulated.sleep(1)
    assert started == ["slow", "quick", "slow"]


async def test_a_paced_key_covers_many_changes_in_one_sync(clock, make_queue):
    syncs = []

    async def sync(key):
        queue.pace(key, 5000)
        syncs.append(key)

    queue = make_queue(sync)
    for _ in range(5):
        queue.add("big")
        await clock.emulated.sleep(1)
    await clock.emulated.sleep(60)
    assert len(syncs) == 2
