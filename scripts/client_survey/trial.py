"""One client against one fault, on a cluster of its own, and what came of it."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import kubejam

WATCH = {"verb": "watch", "resource": "configmaps"}

_ROOT = Path(__file__).parents[2]
_START_TIMEOUT = 120
_BUSY_LOOP = 200
"""Watch requests without progress that make a hang certain."""
_SECOND_THOUGHTS = 3.0
"""Seconds that a client which has seen the last write gets to correct the rest of its copy."""


class Outcome(NamedTuple):
    verdict: str
    detail: str = ""

    def __str__(self):
        return f"{self.verdict} ({self.detail})" if self.detail else self.verdict


class Trial(ExitStack):
    def __init__(self, client):
        super().__init__()
        self.cluster = kubejam.Cluster(nodes=0, controllers="none")
        self._client = client
        self._news = {}

    def prepare(self):
        """Returns the version that the client's list will have."""
        self.enter_context(self.cluster)
        self.write("doomed")
        return self.write("listed")

    def write(self, name):
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"k": "żółw 🐢"}}
        return self.cluster.apply(body)[0]["metadata"]["resourceVersion"]

    def start_client(self):
        """Returns once it has listed, and asked for a watch."""
        home = self.enter_context(tempfile.TemporaryDirectory())
        process = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.watchers", self._client],
                cwd=_ROOT,
                env={
                    "KUBECONFIG": str(self.cluster.kubeconfig),
                    "HOME": home,
                    "TMPDIR": home,
                    "PATH": os.defpath,
                },
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("KUBEJAM_DEBUG") else subprocess.DEVNULL,
            )
        )
        reader = threading.Thread(target=self._read, args=[process.stdout], daemon=True)
        reader.start()
        self.callback(reader.join)
        self.callback(process.kill)
        self._before_the_fault(lambda: "listed" in self._copy and self.cluster.journal(**WATCH))

    def open_watch(self):
        """Returns once an event has come through it."""
        self.start_client()
        self.write("watched")
        self._before_the_fault(lambda: "watched" in self._copy)

    def judge(self, patience):
        """The outcome, or None if there is none after so many seconds."""
        truth = {item["metadata"]["name"]: item["data"] for item in self.cluster.get("configmaps")}
        deadline, saw_last = time.monotonic() + patience, None
        while (now := time.monotonic()) < deadline or saw_last:
            news = self._news
            if news.get("copy") == truth:
                return Outcome("recovers")
            if "raised" in news:
                return Outcome("raises", news["raised"])
            if "ended" in news:
                return Outcome("silently misses", "its loop ends")
            if "last" in self._copy and now - (saw_last := saw_last or now) > _SECOND_THOUGHTS:
                return Outcome(
                    "silently misses", "a delete" if "doomed" in self._copy.keys() - truth else "a write"
                )
            if len(self.cluster.journal(**WATCH, limit=_BUSY_LOOP)) == _BUSY_LOOP:
                return Outcome("hangs", "busy loop")
            time.sleep(0.05)
        return None

    @property
    def _copy(self):
        return self._news.get("copy", {})

    def _read(self, lines):
        for line in lines:
            if line.endswith(b"\n"):
                self._news = self._news | json.loads(line)
        if not self._news.keys() & {"ended", "raised"}:
            self._news = self._news | {"raised": "its process died"}

    def _before_the_fault(self, condition):
        self.cluster.wait(lambda: "raised" in self._news or condition(), timeout=_START_TIMEOUT)
        if not condition():
            raise RuntimeError(f"{self._client} failed before any fault: {self._news}")
