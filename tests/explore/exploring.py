"""Runs `kubejam explore` on the examples, and on controllers that a test writes."""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.commands import kubejam

EXAMPLES = Path(__file__).parents[2] / "examples/explore"
HASTY = {"quiet": "300ms", "patience": "1500ms"}


def environment(**variables):
    """`python` and `kopf` are those of the tests."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables


def explore(*args, **variables):
    return kubejam("explore", *args, env=environment(**variables))


def write_spec(folder, source=None, **keys):
    """Copy the example, and return a file for it. `source` is the text of another controller."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("go"))
    if source is not None:
        (folder / "widgets.py").write_text(source)
    spec = {
        "format": 1,
        "setup": ["crd.yaml"],
        "controller": [sys.executable, "-S", "widgets.py"],
        "workload": [{"apply": "small.yaml"}],
    }
    (folder / "spec.yaml").write_text(json.dumps(spec | HASTY | keys, indent=1))
    return folder / "spec.yaml"


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def reacting(body):
    """Return a level-triggered controller that runs `body` for each Widget, and retries after an error."""
    return f"""
import os, random, subprocess, sys, time
from kube import call, watch
WIDGETS = "/apis/example.com/v1/widgets"
MAPS = "/api/v1/namespaces/default/configmaps"
def react(widget):
    {body}
while True:
    try:
        listed = call("GET", WIDGETS)
        for widget in listed["items"]:
            react(widget)
        for _, widget in watch(WIDGETS, listed["metadata"]["resourceVersion"]):
            react(widget)
    except Exception as error:
        print("retrying after", repr(error))
"""
