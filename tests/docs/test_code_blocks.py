"""Runs the examples of every page as a reader would. pages.py lists the marks that a block can have."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from kubejam.load.library import read_profile
from kubejam.scenarios.table import find_scenario
from kubejam_apiserver.front.audit.policy import load_policy
from tests.docs.pages import PAGES, ROOT, blocks, examples, save_files, title
from tests.interop.programs import program

WITH_SLOW_BLOCKS = bool(os.environ.get("KUBEJAM_SLOW_EXAMPLES"))
LANGUAGES = {"python", "sh", "yaml", "json", "text"}
NEEDS_REAL_CLIENTS = re.compile(
    r"""^(import|from) (kopf|kr8s|kubernetes|lightkube)|["'](kubectl|helm)\b""", re.MULTILINE
)


def pages_with(*languages):
    return [pytest.param(page, id=title(page)) for page in PAGES if examples(page, *languages)]


def python_pages():
    """A page whose Python uses a real client runs among the interop tests, which install those."""
    for page in PAGES:
        if code := "".join(block.text for block in examples(page, "python")):
            marks = [pytest.mark.interop] if NEEDS_REAL_CLIENTS.search(code) else []
            yield pytest.param(page, id=title(page), marks=marks)


@pytest.fixture
def run(request, tmp_path):
    """Runs a command in the test's folder, where it cannot find the developer's own cluster."""
    folders = [Path(sys.executable).parent]
    if request.node.get_closest_marker("interop"):
        folders += [Path(program("kubernetes", "kubectl")).parent, Path(program("helm", "helm")).parent]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PATH"] = os.pathsep.join(map(str, [*folders, os.environ["PATH"]]))
    environment["KUBECONFIG"] = str(tmp_path / "no-kubeconfig")
    environment["KUBECACHEDIR"] = str(tmp_path / "kubectl-cache")
    environment["TMPDIR"] = str(tmp_path)
    folder, log = tmp_path / "reader", tmp_path / "output"
    folder.mkdir()

    def run(*command, **variables):
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            code = process.wait()
        finally:
            # The example's process group holds whatever it left running in the background.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(log.read_text())
        assert code == 0, "the example failed; its output is below"

    run.folder = folder
    return run


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_every_block_is_in_a_known_language(page):
    assert {block.language for block in blocks(page) if not (block.reason or block.file)} <= LANGUAGES


@pytest.mark.parametrize("page", list(python_pages()))
def test_python(page, run):
    """Each block stands alone. It goes to pytest if it defines a test, and is a script otherwise."""
    save_files(page, run.folder)
    tests = []
    for block in examples(page, "python"):
        name = block.file or f"test_line_{block.line}.py"
        if not block.file:
            # The padding makes the line numbers in a traceback those of the page.
            (run.folder / name).write_text("\n" * block.line + block.text, encoding="utf-8")
        if re.search(r"^\s*(async )?def test_", block.text, re.MULTILINE):
            tests.append(name)
        elif not block.file:
            run(sys.executable, name)
    if tests:
        plugins = ["-p", "kubejam.pytest_plugin", "-p", "pytest_asyncio.plugin"]
        run(sys.executable, "-m", "pytest", *plugins, *tests, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


@pytest.mark.interop
@pytest.mark.timeout(900 if WITH_SLOW_BLOCKS else 120)
@pytest.mark.parametrize("page", pages_with("sh"))
def test_shell(page, run, kubejam_cluster):
    """A page's blocks are one script. KUBECONFIG names a fresh cluster until the script changes it."""
    chosen = [block for block in examples(page, "sh") if not block.file]
    if not WITH_SLOW_BLOCKS:
        chosen = [block for block in chosen if not block.slow]
    elif any(block.slow for block in chosen):
        run("git", "clone", "--quiet", ROOT, ".")
    save_files(page, run.folder)
    script = "".join(block.text for block in chosen)
    run("bash", "-exc", script, KUBECONFIG=str(kubejam_cluster.kubeconfig))


@pytest.mark.parametrize("page", pages_with("yaml", "json"))
def test_yaml_and_json(page, kubejam_cluster, tmp_path):
    """Each block must parse. kubejam must also accept it, if it is of a kind that kubejam reads."""
    for block in examples(page, "json"):
        json.loads(block.text)
    for block in examples(page, "yaml"):
        for document in yaml.safe_load_all(block.text):
            for value in document if isinstance(document, list) else [document]:
                hand_to_kubejam(value, kubejam_cluster, tmp_path / f"line-{block.line}.yaml")


def hand_to_kubejam(value, cluster, file):
    if not isinstance(value, dict):
        return
    file.write_text(yaml.safe_dump(value))
    if "fault" in value:
        cluster.fault(value).remove()
    elif "format" in value and "verdict" in value:
        find_scenario(str(file))
    elif "format" in value and value.keys() & {"duration", "requests", "watches", "fleet"}:
        read_profile(str(file))
    elif value.get("apiVersion") == "audit.k8s.io/v1":
        load_policy(file)
    elif {"apiVersion", "kind", "metadata"} <= value.keys():
        cluster.apply(value)
