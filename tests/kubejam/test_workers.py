"""The one protocol between a process and its workers."""

import os
import sys
from pathlib import Path

import pytest

from kubejam.stage.workers import start_worker
from kubejam_base.errors import BadInput, CannotRun


async def obey(channel):
    match await channel.receive(str):
        case "add":
            print("not a message")
            channel.send(sum(await channel.receive(list[int])))
        case "refuse":
            raise BadInput("the plan is wrong")
        case "crash":
            raise KeyError("oops")
        case "die":
            print("last words", file=sys.stderr, flush=True)
            os._exit(7)


@pytest.fixture
async def worker(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    async with start_worker("plan 1", obey) as started:
        yield started


async def test_messages_go_both_ways_and_printing_does_not_disturb_them(worker):
    worker.send("add")
    worker.send([1, 2, 3])
    assert await worker.receive(int) == 6


@pytest.mark.parametrize(
    ("order", "error", "message"),
    [
        ("refuse", BadInput, "^the plan is wrong$"),
        ("crash", CannotRun, "^plan 1: internal error: KeyError"),
        ("die", CannotRun, "^plan 1: its process ended with status 7: last words$"),
    ],
)
async def test_a_workers_failure_is_raised_in_its_parent(worker, order, error, message):
    worker.send(order)
    with pytest.raises(error, match=message):
        await worker.receive(int)
