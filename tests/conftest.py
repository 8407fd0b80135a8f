import asyncio
import gc
import logging
import os
import time
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, settings

from kubejam_base import realtime
from tests.rig import Rig

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A suite that runs inside a pod must never find that pod's cluster.
for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
    os.environ.pop(name, None)

_QUIET = 0.002
# `make test` leaves these to `make slow-test`, so that it gives its answer within two minutes.
_SLOW = (
    "tests/apiserver/test_bad_input.py",
    "tests/apiserver/test_etcd.py",
    "tests/apiserver/test_history.py",
    "tests/docs/",
    "tests/explore/test_command.py",
    "tests/explore/test_examples.py",
    "tests/faults/test_scenarios.py",
    "tests/kubejam/cluster/test_plugin.py",
    "tests/kubejam/test_audit_buffer.py",
    "tests/kubejam/test_daemonset_churn.py",
    "tests/kubejam/test_etcd_scenarios.py",
    "tests/kubejam/test_repro.py",
    "tests/kubejam/test_stream_exhaustion.py",
    "tests/kubejam/test_worker_fleet.py",
    "tests/kubelet/test_strategies.py",
    "tests/load/test_answers.py",
    "tests/load/test_runs.py",
)


def pytest_itemcollected(item):
    if item.nodeid.startswith(_SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture
async def stack(caplog):
    """Owns what a test starts. Afterwards no task may be left, and no crash logged."""
    async with AsyncExitStack() as exits:
        yield exits
    await asyncio.sleep(0)
    gc.collect(1)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    crashes = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
    assert not crashes


@pytest.fixture
async def virtual_time(monkeypatch):
    """When the event loop has nothing to do but wait for a timer, time jumps to that timer."""
    selector = asyncio.get_running_loop()._selector
    select, monotonic, skipped = selector.select, time.monotonic, 0.0

    def impatient_select(timeout):
        nonlocal skipped
        if timeout is None or timeout <= _QUIET:
            return select(timeout)
        ready = select(_QUIET)
        if not ready:
            skipped += timeout - _QUIET
        return ready

    monkeypatch.setattr(selector, "select", impatient_select)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + skipped)
    monkeypatch.setattr(realtime, "monotonic", lambda: time.monotonic())  # noqa: PLW0108 (looked up late)


@pytest.fixture
def start_rig(virtual_time, stack):
    async def start(**server_settings):
        return await Rig.start(stack, **server_settings)

    return start


@pytest.fixture
async def rig(start_rig):
    return await start_rig()
