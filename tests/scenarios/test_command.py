"""`kubejam repro FILE`, with the user's own commands."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from kubejam.scenarios.table import SCENARIOS
from tests.commands import KUBEJAM, Background, kubejam
from tests.scenarios.files import measuring, scenario_file
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

CREATE = """\
import base64, http.client, os, ssl, yaml
config = yaml.safe_load(open(os.environ["KUBECONFIG"]))
cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
connection = http.client.HTTPSConnection(cluster["server"].removeprefix("https://"), context=tls)
headers = {"Authorization": "Bearer " + user["token"], "Content-Type": "application/json"}
connection.request("POST", "/api/v1/namespaces", '{"metadata": {"name": "x"}}', headers)
assert connection.getresponse().status == 201
"""


def test_a_users_file_runs_its_commands_and_gets_a_result_and_a_report(tmp_path):
    (tmp_path / "create.py").write_text(CREATE)
    body = f"""
        summary: "<b>mine</b>\\e[2J"
        max_speed: 1
        settings: {{code: 0}}
        clients: {{crasher: {{command: [sh, -c, "exit ${{code}}"]}}}}
        timeline: [{{run: [{sys.executable}, create.py], note: A namespace is created}}]
        until: {{code: {{above: 0}}}}
    """
    measures = {
        "code": "{exits: crasher, statistic: max, label: Exit code}",
        "made": "{objects: {resource: namespaces, field_selector: metadata.name=x}}",
    }
    path = scenario_file(tmp_path, body, measuring(measures, "{made: {above: 0}}"))
    result = kubejam("repro", path, "--set", "code=3", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert "Note: crasher-0 exited with 3" in result.stdout
    assert "Exit code" in result.stdout and "\x1b" not in result.stdout
    saved = json.loads((tmp_path / "out/result.json").read_text())
    assert (saved["format"], saved["settings"]) == (1, {"code": 3, "speed": 1, "template": None})
    (variant,) = saved["variants"]
    assert (variant["verdict"], variant["measured"]["code"], variant["measured"]["made"]) == (
        "incident",
        3,
        1,
    )
    report = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;mine" in report and "A namespace is created" in report


def test_a_command_that_fails_ends_the_run_with_its_output(tmp_path):
    result = kubejam(
        "repro", scenario_file(tmp_path, "timeline: [{run: [sh, -c, 'sleep 100 & echo oops; exit 7']}]")
    )
    assert result.returncode == 2 and "line 3: timeline[0].run: sh exited with 7: oops" in result.stderr


def test_a_command_and_its_kubeconfig_do_not_outlive_a_killed_run(tmp_path):
    script = "sleep 100 & echo $! $KUBECONFIG > new; mv new started; wait"
    path = scenario_file(tmp_path, f"max_speed: 1\nclients: {{mine: {{command: [sh, -c, '{script}']}}}}")
    with Background(KUBEJAM, "repro", str(path)) as run:
        run.wait_for((tmp_path / "started").exists)
        pid, kubeconfig = (tmp_path / "started").read_text().split()
        assert is_running(pid) and Path(kubeconfig).exists()
        os.kill(run.process.pid, signal.SIGKILL)
        wait_for(lambda: not is_running(pid) and not Path(kubeconfig).parent.exists())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_print_gives_the_file():
    assert kubejam("repro", "stale-list", "--print").stdout == SCENARIOS["stale-list"].text
