import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from kubejam.cli.load_view import print_results
from kubejam.load.measure.server import ServerCost
from kubejam.load.measure.tally import Operation, Tally
from kubejam.load.output.result import Conclusion
from kubejam.load.profile import Profile, Thresholds
from kubejam.load.run import Outcome
from kubejam.load.verdict import judge


@pytest.mark.parametrize(("width", "shown"), [(85, False), (120, True)])
def test_a_narrow_terminal_loses_columns_of_zeros_before_a_name_is_broken(width, shown):
    tally, console = Tally(), Console(file=io.StringIO(), width=width)
    row = tally.row(Operation("kubelet", "patch", "pods/status"))
    row.total, row.errors = 2, {"429": 1}
    row.latency.seen.record(0.0123)
    step = judge(
        Profile(format=1, duration=1, requests=[object()], thresholds=Thresholds(errors=1)),
        1,
        tally,
        ServerCost(),
    )
    print_results(
        console, SimpleNamespace(outcome=Outcome(), warnings=[]), Conclusion("passed", "", step), None
    )
    header, _, first, *_ = console.file.getvalue().strip().splitlines()
    assert first.startswith("kubelet: patch pods/status")
    assert "Errors" in header and ("Unfinished" in header) == shown
