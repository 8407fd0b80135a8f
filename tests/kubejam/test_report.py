import math
import re
import shlex
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubejam.cli.repro_files import Run, describe
from kubejam.report.axes import figure, linear_axis, logarithmic_axis
from kubejam.report.model import Chart, Column, Line
from kubejam.report.page import render
from kubejam.report.plots import SIDE, plot, shared_time
from kubejam.scenarios.model import Outcome, Row, Scenario, Variant, Verdict
from kubejam.scenarios.table import parse_settings
from kubejam_base.errors import BadInput
from tests.kubejam.pages import page


def shapes(lines, *series):
    columns = [Column("", "", "", "good", "", one) for one in series]
    return [panel.shapes for panel in plot(Chart("", lines), columns, shared_time(columns)).panels]


def test_columns_share_both_scales():
    (long,), (short,) = shapes([Line("a", "")], {"a": [(0, 0), (100, 10)]}, {"a": [(0, 0), (50, 5)]})
    assert (long.path, short.path) == ("M0,1000 1000,0h0", "M0,1000 500,500h0")


def test_a_long_run_is_thinned_and_keeps_its_spike():
    ((line,),) = shapes([Line("a", "")], {"a": [(t, 100 if t == 12_345 else t % 2) for t in range(50_000)]})
    assert "247,0 " in line.path and line.figure == "peak 100"
    assert len(line.path) < 20_000


def test_a_band_that_is_still_on_lasts_to_the_end_of_its_run():
    series = {"down": [(0, 0), (10, 1), (15, 1), (20, 0), (60, 1)], "other": [(100, 0)]}
    ((band,),) = shapes([Line("down", "", "band")], series)
    assert (band.path, band.figure) == ("M100 0h100V1000H100zM600 0h400V1000H600z", "50 s")


def test_a_distant_limit_is_named_and_does_not_flatten_the_data():
    lines = [Line("a", ""), Line("limit", "", "limit")]
    (_, near), (_, far) = shapes(lines, *({"a": [(9, 4)], "limit": [(0, limit)]} for limit in (5, 1000)))
    assert near.path.startswith("M0,0 ") and (far.path, far.figure) == ("", "limit 1,000 ↑")


def test_ticks_are_round_and_figures_short():
    assert linear_axis([3, 404], 5).ticks == [0, 100, 200, 300, 400, 500]
    assert linear_axis([0, 1], 5).ticks == [0, 1]
    assert logarithmic_axis([0, 2, 266]).ticks == [0, 1, 10, 100, 1000]
    assert [figure(v) for v in (0, 0.001234, 9.996, 1200, 1234.5)] == ["0", "0.00123", "10", "1,200", "1,234"]


NUMBERS = st.floats(-1e15, 1e15).map(lambda x: round(x, 9)) | st.sampled_from([math.nan, math.inf])
POINTS = st.lists(st.tuples(NUMBERS, NUMBERS), max_size=4)


@settings(max_examples=40)
@given(
    st.dictionaries(st.sampled_from(["line", "limit", "band", "marks"]), POINTS),
    st.booleans(),
    st.integers(0, 3),
)
def test_any_series_is_drawn_inside_its_frame(series, logarithmic, columns):
    html = render(page(columns=columns, series=series, logarithmic=logarithmic))
    for path in re.findall(r' d="([^"]*)"', html):
        assert re.fullmatch(r"[MhHvVz\d, ]+", path)
        assert max(map(int, re.findall(r"\d+", path))) <= SIDE


class Settings(msgspec.Struct):
    rate: Annotated[float, msgspec.Meta(ge=0)] = 2.5
    mode: Literal["batch", "blocking"] = "batch"
    gzip: bool = False
    label: str = ""


VARIANTS = [Variant(name, "") for name in "abcde"]
SCENARIO = Scenario("s", "", "", Settings, VARIANTS, [Row("Lag", "lag", "ms")], None, emulated_time=False)


def described(verdicts, chosen=None, template=None, missed=()):
    results = {
        v: Outcome(Verdict(verdict), {}, "") for v, verdict in zip(VARIANTS, verdicts.split(), strict=False)
    }
    return describe(Run(SCENARIO, chosen or {}, 1, template, results, missed))


@pytest.mark.parametrize(
    ("verdicts", "sentence"),
    [
        ("incident", "Variant a had the incident."),
        ("healthy " * 5, "all 5 variants stayed healthy."),
        ("incident" + " healthy" * 4, "a had the incident; the other 4 variants stayed healthy."),
        ("healthy inconclusive healthy", "b was inconclusive; a and c stayed healthy."),
    ],
)
def test_the_verdict_is_a_sentence(verdicts, sentence):
    assert described(verdicts).verdict.endswith(sentence)
    assert described(verdicts, missed=VARIANTS[:1]).verdict.endswith("not what was expected of a.")


def test_the_command_repeats_settings_of_any_type():
    chosen = parse_settings(SCENARIO, ["rate=3", "mode=blocking", "gzip=true", "label=it's 1.0"])
    command = described("healthy", chosen, Path("my jobs.yaml")).command
    assert parse_settings(SCENARIO, command[6:-2:2]) == chosen
    assert shlex.join(command).startswith("kubejam repro s --variant a --set rate=3 --set mode=blocking")
    assert command[-2:] == ["-f", "my jobs.yaml"]


@pytest.mark.parametrize(
    ("assignment", "advice"),
    [("rate=inf", "a number from 0 up"), ("mode=x", "one of batch, blocking"), ("gzip=2", "true or false")],
)
def test_a_bad_setting_says_what_would_do(assignment, advice):
    with pytest.raises(BadInput, match=re.escape(f"must be {advice}")):
        parse_settings(SCENARIO, [assignment])


def test_a_cell_takes_any_measured_value():
    cells = [SCENARIO.rows[0].text({"lag": value}) for value in (None, True, 0.0123, 2.54, 1234.5, 7)]
    assert cells == ["-", "yes", "0.012 ms", "2.5 ms", "1234 ms", "7 ms"]
