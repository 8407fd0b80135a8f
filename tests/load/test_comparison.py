"""`kubejam compare`, on results whose true difference is known."""

import json
import random

import pytest

from kubejam.load.measure.histogram import Histogram, Timing
from kubejam.load.measure.tally import Operation, Tally
from kubejam.load.output.comparison import compare
from kubejam.load.output.result import measured
from kubejam.load.output.stored import parse_result, read_result
from kubejam.load.verdict import Step
from kubejam_base.errors import BadInput
from tests.commands import kubejam
from tests.load.running import FIRST_RELEASE


def document(seed, median=0.01, samples=4000, *, burst=1, errors=0, variant="", **settings):
    """The last eighth of the run is `burst` times as slow as the rest."""
    rng = random.Random(seed)
    tally = Tally()
    row = tally.row(Operation("requests", "get", "configmaps", variant))
    row.latency = Timing(slices=[Histogram(2) for _ in range(8)])
    for number in range(samples):
        part = number * 8 // samples
        seconds = median * rng.lognormvariate(0, 0.5) * (burst if part == 7 else 1)
        row.latency.seen.record(seconds)
        row.latency.slices[part].record(seconds)
    row.total = samples + errors
    row.errors = {"429": errors}
    figures = measured(Step(1, tally, [], "passed", ""))
    return {"settings": settings, "server": "s", "verdict": "passed", "explanation": "", "measured": figures}


def findings(a, b):
    comparison = compare(("a", "b"), parse_result(a, "a"), parse_result(b, "b"))
    return {each.statistic: each.finding for each in comparison.differences}


def test_runs_of_one_load_do_not_differ():
    runs = [document(seed, samples=1000) for seed in range(6)]
    assert {each for run in runs[1:] for each in findings(runs[0], run).values()} == {"within noise"}


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({}, {"median": 0.02}, {"p50": "higher", "p99": "higher"}),
        ({}, {"median": 0.005, "variant": "cached"}, {"p50": "lower", "p99": "lower"}),
        ({}, {"median": 0.011}, {"p50": "within noise", "p99": "within noise"}),
        ({}, {"burst": 4}, {"p50": "within noise", "p99": "higher"}),
        ({"samples": 40}, {"samples": 40, "median": 0.03}, {"p50": "higher", "p99": "too few samples"}),
        ({}, {"errors": 1}, {"p50": "within noise", "p99": "within noise", "errors": "within noise"}),
        ({}, {"errors": 80}, {"p50": "within noise", "p99": "within noise", "errors": "higher"}),
    ],
)
def test_a_difference_counts_only_beyond_the_noise(a, b, expected):
    assert findings(document(1, **a), document(2, **b)) == expected


def test_the_command_reads_a_result_of_the_first_release_and_one_that_powershell_saved(tmp_path):
    newer = document(1, median=0.5, duration="9s", encoding="json")
    (tmp_path / "result.json").write_text(json.dumps(newer), "utf-16")
    shown = kubejam("compare", FIRST_RELEASE, tmp_path)
    assert shown.returncode == 0 and "by more than the noise" in shown.stdout
    found = json.loads(kubejam("compare", FIRST_RELEASE, tmp_path, "--json").stdout)
    assert [each["key"] for each in found["settings"]] == ["server", "duration"]
    assert (found["figures"][0]["subject"], found["figures"][0]["finding"]) == ("get configmaps", "higher")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is not a result of kubejam load"),
        ("[]", "is not a result of kubejam load"),
        ('{"format": 2}', "reads format 1"),
        ('{"scenario": "x", "variants": []}', "a result of kubejam repro"),
        ('{"variants": []}', "name the folder of one"),
        (json.dumps(document(1, samples=8)).replace("HISTF", "x"), "the histogram cannot be decoded"),
    ],
    ids=range(6),
)
def test_another_file_is_refused(tmp_path, text, complaint):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(BadInput, match=complaint):
        read_result(tmp_path)
