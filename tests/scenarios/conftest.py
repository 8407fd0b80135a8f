import pytest

from kubejam.scenarios.model import Order
from kubejam.scenarios.replay import trial
from kubejam.scenarios.table import find_scenario, parse_settings
from kubejam_base import lag


@pytest.fixture
def replay(virtual_time, stack, monkeypatch):
    """Runs one variant over real sockets, with the waiting skipped."""
    monkeypatch.setattr(lag, "_TICK", 2.0)  # Each timer costs virtual time a moment's patience.
    monkeypatch.setattr(trial, "_SECONDS_BETWEEN_READINGS", 2)

    async def run(name, variant="default", *assignments, speed=1, progress=lambda progress: None):
        scenario = find_scenario(str(name))
        order = Order(scenario.name, variant, parse_settings(scenario, assignments), speed, [])
        outcome = await scenario.run(order, progress)
        assert outcome.series.keys() <= {line.key for chart in scenario.charts for line in chart.lines}
        return outcome

    return run
