"""Under faults, no acknowledged write is lost, and a watcher sees each event once or gets a 410."""

from itertools import count

import pytest

from kubejam_apiserver.routes.watch import Watch
from tests.history import History, start_server


@pytest.mark.parametrize("loopback", [False, True], ids=["in process", "over gRPC"])
async def test_the_history_holds(stack, loopback):
    history = History(await start_server(stack, loopback=loopback), seed=1)
    await history.run(4400)
    assert history.tally["faults"] >= 28
    assert history.tally["answers lost"] and history.tally["events"] and history.tally["410s"]


@pytest.mark.parametrize("copies", [0, 2], ids=["dropped", "repeated"])
async def test_the_check_finds_one_wrong_event(stack, monkeypatch, copies):
    send, numbers = Watch.event, count()

    def faulty(*event):
        for _ in range(copies if next(numbers) == 200 else 1):
            send(*event)

    monkeypatch.setattr(Watch, "event", faulty)
    with pytest.raises((AssertionError, ExceptionGroup)) as caught:
        await History(await start_server(stack), seed=1, between_faults=1000).run(500)
    assert "watcher" in repr(caught.value) or "twice" in repr(caught.value)
