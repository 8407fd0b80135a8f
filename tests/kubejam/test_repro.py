import json
import os
import signal
from pathlib import Path

import pytest

from tests.commands import KUBEJAM, Background, kubejam
from tests.waiting import wait_for

REPRO = ("repro", "stream-exhaustion")
TEMPLATE = Path(__file__).parent.parent / "data" / "job-with-configmap.yaml"


def test_without_a_name_it_lists_the_scenarios():
    result = kubejam("repro")
    assert result.returncode == 0
    assert "stream-exhaustion" in result.stdout and "release-finished" in result.stdout


def test_a_run_ends_in_a_table_sentences_and_a_result_file(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise SystemExit('a file of the user was imported')")
    flags = ("--variant", "dial", "--variant", "1.34", "--set", "jobs=20", "--set", "max_streams=16")
    result = kubejam(*REPRO, *flags, "-f", TEMPLATE, "--speed", "5", "--out", "new", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert "Peak streams per connection" in result.stdout and "It dialled when full" in result.stdout
    saved = json.loads((tmp_path / "new" / "result.json").read_text())
    assert (saved["format"], saved["scenario"], saved["settings"]["jobs"]) == (1, REPRO[1], 20)
    assert [(v["name"], v["verdict"]) for v in saved["variants"]] == [
        ("dial", "healthy"),
        ("1.34", "healthy"),
    ]
    assert set(saved["variants"][0]) == {"name", "verdict", "measured", "explanation", "series"}
    assert saved["variants"][0]["series"]["jobs_finished"][-1][1] == 20
    report = (tmp_path / "new" / "report.html").read_text()
    assert ">1.34</span> stayed healthy." in report and f"--set seed={saved['settings']['seed']}" in report


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["repro", "--variant", "dial"], "name the scenario"),
        (["repro", "nope"], "stream-exhaustion"),
        ([*REPRO, "--variant", "1.13"], "choose from: 1.13.3, 1.13.5, dial"),
        ([*REPRO, "--set", "job=3"], "choose from: jobs, max_streams, seed"),
        ([*REPRO, "--set", "jobs=0"], "jobs must be a whole number from 1 to 20000, not 0"),
        ([*REPRO, "--set", "jobs"], "it has no value"),
        ([*REPRO, "--speed", "50"], "at most 20"),
        ([*REPRO, "-f", "missing.yaml"], "cannot read missing.yaml"),
        ([*REPRO, "--out", "/dev/null/x"], "cannot write to the folder"),
    ],
)
def test_bad_input_exits_2_and_says_what_would_do(args, message):
    result = kubejam(*args)
    assert result.returncode == 2 and message in result.stderr


def test_an_object_that_the_api_refuses_is_named_by_its_line(tmp_path):
    broken = tmp_path / "broken.yaml"
    broken.write_text(TEMPLATE.read_text().replace("backoffLimit", "backofLimit"))
    result = kubejam(*REPRO, "-f", broken, "--variant", "dial")
    assert result.returncode == 2
    assert "broken.yaml, line 13:" in result.stderr and "spec.backofLimit" in result.stderr


@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9"])
def test_no_process_outlives_a_run(ending):
    with Background(KUBEJAM, *REPRO, "--variant", "1.13.3", "--variant", "dial") as run:
        run.wait_for(lambda: len(run.survivors()) == 3)
        if ending == "Ctrl-C":
            assert run.interrupt() == 130
        else:
            os.kill(run.process.pid, signal.SIGKILL)
        wait_for(lambda: not run.survivors())
        assert "Traceback" not in run.output
