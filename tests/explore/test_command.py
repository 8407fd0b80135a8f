"""The command on real controller processes. Its runs mostly wait, so each test makes several at once."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.commands import KUBEJAM, Background
from tests.explore.exploring import HASTY, explore, reacting, result_in, write_spec
from tests.waiting import wait_for

CREATE = 'call("POST", MAPS, {"metadata": {"generateName": "x-", "labels": {"own": "1"}}})'
IDEMPOTENT = reacting(f'call("GET", MAPS + "?labelSelector=own")["items"] or {CREATE}')
FORGETFUL = "done = []\n" + reacting(f"done or done.append({CREATE})")


def at_once(function, cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        return dict(zip(cases, pool.map(function, cases), strict=True))


def test_findings_are_written_down_and_their_replay_passes_once_the_bug_is_fixed(tmp_path):
    out = tmp_path / "out"
    run = explore(write_spec(tmp_path, FORGETFUL), "--out", out, "--junit", tmp_path / "junit.xml")
    result = result_in(out)
    difference = "configmaps default/x-*: there are 2, but 1 in healthy runs"
    assert (run.returncode, result["format"], result["plans"]) == (1, 1, 5), run.stdout
    assert [(each["kind"], each["difference"]) for each in result["findings"]] == [
        ("crash", [difference]),
        ("lost-reply", [difference]),
    ]
    assert "2 more could not matter" in run.stdout, "it never reads from a cache"
    assert difference in run.stdout and "create configmaps default/x-* -> no reply" in run.stdout
    assert "Run with the fault" in (out / "report.html").read_text()
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("5", "2")

    (tmp_path / "widgets.py").write_text(IDEMPOTENT)
    replay = explore("--replay", out / result["findings"][0]["replay"])
    assert replay.returncode == 0 and "1 passed" in replay.stdout


def test_each_other_kind_of_fault_brings_out_its_bug(tmp_path):
    status = {"verb": "patch", "resource": "widgets.example.com", "namespace": "default", "name": "demo"}
    status |= {"subresource": "status", "fields": ["status.shards", "status.updated"]}
    cases = {
        "failed-write": ({"step": 1, "last_step": 1, "write": status, "status": 409}, "409 Conflict"),
        "missed-event": ({"step": 2, "last_step": 2}, "demo-config exists, but not in healthy runs"),
        "stale-read": ({"step": 1, "last_step": 1}, "demo-config was deleted once, but never in healthy"),
    }
    # This one ignores events that leave the spec as it was, so the other writer's event does not help it.
    deaf = reacting(
        'meta = widget["metadata"]; new = meta["generation"] not in seen; seen.add(meta["generation"]); '
        'status = {"metadata": meta, "status": {"shards": 1, "updated": "yes"}}; '
        'new and call("PATCH", "/apis/example.com/v1/namespaces/default/widgets/demo/status", status)'
    )

    def replay(kind):
        source = f"seen = set()\n{deaf}" if kind == "failed-write" else None
        steps = [{"apply": "small.yaml"}, {"delete": "small.yaml"}][: cases[kind][0]["step"]]
        spec = write_spec(tmp_path / kind, source, workload=steps)
        saved = spec.with_name("finding.json")
        saved.write_text(
            json.dumps({"format": 1, "file": spec.name, "plan": {"kind": kind, **cases[kind][0]}})
        )
        return explore("--replay", saved, BUG=kind)

    for kind, run in at_once(replay, cases).items():
        assert run.returncode == 1 and cases[kind][1] in run.stdout, run.stdout + run.stderr


def test_what_prevents_an_exploration_is_named(tmp_path):
    counting = 'call("PATCH", MAPS + "/kube-root-ca.crt", {"metadata": {"labels": {"n": str(n)}}})'
    restless = reacting(f"[(print('again'), {counting}, time.sleep(0.05)) for n in range(9999)]")
    # Each process creates one object more than the one before it.
    turn = 'open("turns", "a").write("x"); turn = os.path.getsize("turns")'
    unsteady = reacting(f"{turn}; [{CREATE} for _ in range(turn)]")
    cases = {
        "missing": ({"controller": ["no-such-program"]}, 3, "cannot run no-such-program"),
        "broken": ({"source": "raise SystemExit('no \\x1b[2J config')"}, 3, "no \\x1b[2J config"),
        "restless": ({"source": restless}, 3, "kube-root-ca.crt keeps changing\nIts last output:\n  again"),
        "check": (
            {"check": ["sh", "-c", "echo step $KUBEJAM_STEP; exit 7"]},
            3,
            "with 7\nIts last output:\n  step 1",
        ),
        "unsteady": ({"source": unsteady}, 4, "the healthy runs disagree too much"),
        "budget": ({"budget": "200ms"}, 4, "the budget ended"),
    }

    def attempt(name):
        return explore(write_spec(tmp_path / name, **cases[name][0]))

    for name, run in at_once(attempt, cases).items():
        _, code, text = cases[name]
        assert run.returncode == code and text in run.stdout + run.stderr, run.stdout + run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(tmp_path, number):
    child = 'subprocess.Popen(["sleep", "600"]).pid'
    spec = write_spec(tmp_path, reacting(f'print(os.getpid(), {child}, file=open("pids", "a"), flush=True)'))
    pids = tmp_path / "pids"

    def is_alive(pid):
        try:
            return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return False

    with Background(KUBEJAM, "explore", spec) as command:
        command.wait_for(lambda: pids.exists() and pids.read_text().endswith("\n"))
        command.process.send_signal(number)
        assert command.process.wait(30) in (130, -signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, pids.read_text().split())))
        assert "Traceback" not in command.output


def test_the_fixture_takes_a_function_as_the_workload(tmp_path, kubejam_explore):
    write_spec(tmp_path, FORGETFUL)

    def workload(cluster):
        cluster.apply(tmp_path / "small.yaml")
        yield
        cluster.apply(tmp_path / "large.yaml")

    controller = ["sh", "-c", f"cd {tmp_path} && exec {sys.executable} -S widgets.py"]
    with pytest.raises(pytest.fail.Exception, match=r"2 findings in 7 plans(.|\n)*x-\*: there are 2"):
        kubejam_explore(controller=controller, setup=[tmp_path / "crd.yaml"], workload=workload, **HASTY)
