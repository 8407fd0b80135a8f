"""Whole explorations of examples/explore, with the default waits. `make explore` runs them."""

import os

import pytest

from tests.explore.exploring import EXAMPLES, explore, result_in

RUNS = int(os.environ.get("KUBEJAM_EXPLORE_RUNS", "0"))

pytestmark = [
    pytest.mark.skipif(not RUNS, reason="each takes a minute; run `make explore`"),
    pytest.mark.timeout(900),
]


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("widget.yaml", "crash"),
        ("widget.yaml", "lost-reply"),
        ("widget.yaml", "failed-write"),
        ("widget.yaml", "missed-event"),
        ("widget.yaml", "stale-read"),
        ("kopf.yaml", "crash"),
        ("go.yaml", "stale-read"),
    ],
)
def test_the_bug_is_found_and_its_replay_passes_after_the_fix(tmp_path, file, kind):
    run = explore(EXAMPLES / file, "--out", tmp_path, BUG=kind)
    assert run.returncode == 1, run.stdout + run.stderr
    replays = [each["replay"] for each in result_in(tmp_path)["findings"] if each["kind"] == kind]
    assert replays, run.stdout
    assert explore("--replay", tmp_path / replays[0], BUG=kind).returncode == 1
    assert explore("--replay", tmp_path / replays[0], BUG="").returncode == 0


@pytest.mark.parametrize("attempt", range(max(RUNS, 1)))
@pytest.mark.parametrize("file", ["widget.yaml", "kopf.yaml", "go.yaml"])
def test_a_correct_controller_gets_no_finding(file, attempt):
    run = explore(EXAMPLES / file, BUG="")
    assert run.returncode == 0, run.stdout + run.stderr
