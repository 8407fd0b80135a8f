import asyncio
import time

import pytest

from kubejam_base.clock import Clock
from kubejam_base.durations import format_duration, parse_duration
from kubejam_base.errors import BadInput
from kubejam_base.lag import LagMonitor


@pytest.mark.parametrize("speed", [0, -1, 20.5, float("nan"), float("inf")])
def test_a_speed_out_of_range_is_refused(speed):
    with pytest.raises(BadInput, match="at most 20"):
        Clock(speed)


def test_the_wire_gets_whole_real_seconds_rounded_up():
    assert [Clock(20).wire_seconds(seconds) for seconds in (10, 40, 41)] == [1, 2, 3]


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400)])
def test_durations_parse(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "-1s", "1 s", "s", "1d", "9999999999999h"])
def test_other_text_is_no_duration(text):
    with pytest.raises(ValueError, match="write it as 500ms"):
        parse_duration(text)


def test_durations_print_as_go_prints_them():
    assert [format_duration(s) for s in (7, 419, 3600)] == ["7s", "6m59s", "1h0m0s"]


async def test_lag_explains_only_the_wait_that_it_filled(monkeypatch):
    monotonic, monitor = time.monotonic, LagMonitor()
    frozen_at = monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 100)
    await asyncio.sleep(0.001)
    monitor.stop()
    assert monitor.longest > 99
    assert monitor.explains(frozen_at - 50, frozen_at + 100)
    assert not monitor.explains(frozen_at - 500, frozen_at + 100)
    assert not monitor.explains(frozen_at - 50, frozen_at)
