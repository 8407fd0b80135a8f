"""The same random requests to both servers must give the same replies and the same watch events.

KUBEJAM_SEEDS=1-50 runs more seeds. What is left out of the comparison is in docs/fidelity.md.
"""

import os
import re
from contextlib import ExitStack
from copy import deepcopy

import pytest

from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.probe import Probe, dig
from tests.interop.real_apiserver import real_apiserver
from tests.sequences import APPLY, KINDS, steps

pytestmark = pytest.mark.interop

FIRST, LAST = map(int, os.environ.get("KUBEJAM_SEEDS", "1-3").split("-"))
STEPS = 80
ALLOCATED = ("resourceVersion", "continue", "clusterIP", "clusterIPs", "nodePort", "description")
VARYING = re.compile(
    r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT[\d:.]+Z|^\d+s$|^10\.96\.[\d.]+$|(?<=:)3\d{4}"
    r"|(?<=kube-api-access-)\w{5}"
)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        real_apiserver(tmp_path_factory.mktemp("real"), "--watch-cache=false") as real,
        Serve(tmp_path_factory.mktemp("ours"), "--nodes", "0", "--controllers", "none") as ours,
    ):
        yield Credentials(real), Credentials(ours.kubeconfig)
        assert "internal error" not in ours.output


def comparable(value, key=None):
    if key in ALLOCATED:
        return bool(value) or key == "description"
    if key == "managedFields":  # Times, and so their order, are not compared.
        return sorted(
            (comparable(entry | {"time": None}) for entry in value),
            key=lambda e: [e.get(k, "") for k in ("manager", "operation", "subresource")],
        )
    if key == "rows":  # A real DaemonSet's row lacks the annotation that the object has.
        value = [{"cells": row["cells"], "name": dig(row, "object.metadata.name")} for row in value]
    if isinstance(value, dict):
        return {VARYING.sub("*", name): comparable(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return VARYING.sub("*", value) if isinstance(value, str) else value


def outcome(response):
    if response.is_success:
        return response.status_code, comparable(response.json())
    status = response.json()
    if response.status_code == 500:  # For a bad request, where kubejam answers 400.
        return 400, "BadRequest", []
    causes = {(cause.get("field"), cause.get("reason")) for cause in dig(status, "details.causes") or ()}
    return response.status_code, status.get("reason"), sorted(causes)


def changes(watch):
    """Without the events in which nothing that a client can see has changed."""
    events, last = [], {}
    for event in map(comparable, iter(watch.next, None)):
        name = event["object"]["metadata"]["name"]
        if event["type"] != "MODIFIED" or last[name] != event["object"]:
            events.append(event)
        last[name] = event["object"]
    return events


class Run:
    """One server's side of a sequence."""

    def __init__(self, probe, plural):
        self.probe = probe
        self.path = probe.widgets if plural == "widgets" else probe.path_for(KINDS[plural])
        self.start = probe.get(self.path)["metadata"]["resourceVersion"]

    def take(self, step):
        body, path = deepcopy(step.body), self.path + step.suffix
        if step.version:
            current = dig(self.probe.send("GET", path).json(), "metadata.resourceVersion")
            body["metadata"]["resourceVersion"] = current if step.version == "current" else self.start
        self.last = self.probe.send(step.method, path, body, **step.options)
        return outcome(self.last)

    def watch(self, selector):
        return self.probe.watch(
            self.path, resourceVersion=self.start, timeoutSeconds=1, labelSelector=selector
        )


@pytest.mark.parametrize("plural", KINDS)
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_both_servers_answer_alike(servers, seed, plural):
    with ExitStack() as stack:
        real, ours = (Run(Probe(s, stack, f"{plural}-{seed}"), plural) for s in servers)
        for number, step in enumerate(steps(seed, plural, STEPS)):
            wanted, seen = real.take(step), ours.take(step)
            if step.options.get("ctype") == APPLY and 'of type object: \\"null' in real.last.text:
                return  # The apply emptied an object, and only the real server takes that for null.
            assert seen == wanted, f"step {number}: {step}\nreal: {real.last.text}\nours: {ours.last.text}"
        watches = [[run.watch(selector) for selector in ("", "x=1")] for run in (real, ours)]
        wanted, seen = ([changes(watch) for watch in pair] for pair in watches)
        assert seen == wanted and wanted[0]
