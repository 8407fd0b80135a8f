"""examples/ and a slice of the client survey, as their readers run them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.programs import program

pytestmark = pytest.mark.interop

ROOT = Path(__file__).parents[2]


def run(*command, **variables):
    env = os.environ | variables
    result = subprocess.run(
        command, cwd=ROOT, env=env, capture_output=True, text=True, check=False, timeout=110
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("folder", "count"), [("database_operator", 5), ("kopf_operator", 2), ("kopf_rbac", 1), ("watch_loop", 4)]
)
def test_the_examples_tests_pass(folder, count):
    pytest_with_plugin = (
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "kubejam.pytest_plugin",
        "-p",
        "no:cacheprovider",
    )
    assert f"{count} passed" in run(
        *pytest_with_plugin, f"examples/{folder}", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
    )


def test_faults_from_a_shell():
    folders = (Path(sys.executable).parent, Path(program("kubernetes", "kubectl")).parent, os.environ["PATH"])
    output = run(ROOT / "examples/shell/faults.sh", PATH=os.pathsep.join(map(str, folders)))
    assert '"status":429\n"status":429\n"status":200\n' in output and "secret/once\n" in output


def test_a_slice_of_the_survey_agrees_with_its_page():
    faults = ("end", "410-empty", "503")
    flags = [flag for fault in faults for flag in ("--fault", fault)]
    table = run(sys.executable, "-m", "scripts.client_survey", "--client", "lightkube", *flags)
    measured, documented = cells(table), cells((ROOT / "docs/clients.md").read_text())
    assert len(measured) == len(faults) and measured.items() <= documented.items()


def cells(text):
    """Of the table of outcomes, by fault and client. A client's title holds its version."""
    lines = text[text.index("| Fault | ") :].partition("\n\n")[0].splitlines()
    titles, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {(row[0], title): cell for row in rows for title, cell in zip(titles[1:], row[1:], strict=True)}
