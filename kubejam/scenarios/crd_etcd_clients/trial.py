"""Runs one variant: it creates, lists and deletes CRDs, and counts the connections to etcd."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

from kubejam.report.model import Recorder
from kubejam.scenarios.crd_etcd_clients.settings import Settings
from kubejam.scenarios.memory import mebibytes, resident_bytes
from kubejam.scenarios.model import Measured, Outcome, Progress, Verdict
from kubejam.stage.stage import open_etcd, open_stage
from kubejam.terminal import counted
from kubejam_apiserver.settings import ServerSettings
from kubejam_apiserver.storage.settings import EtcdSettings, Sharing
from kubejam_base.clock import Clock
from kubejam_base.errors import CannotRun
from kubejam_base.tasks import a_few_at_a_time
from kubejam_wire.kube.objects import Object

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_SOCKET_TABLE = Path("/proc/net/tcp")
_ESTABLISHED = "01"
_SPARE_FILES = 128
_SAMPLE_PERIOD = 0.5
_DRAINING = 2.5  # A deleted CRD's client stays for a second, for the requests that still hold it.


class Trial:
    def __init__(self, settings: Settings, sharing: Sharing, progress: Callable[[Progress], None]) -> None:
        self._settings = settings
        self._sharing = sharing
        self._progress = progress
        self._recorder = Recorder()
        self._done = {"created": 0, "listed": 0, "deleted": 0}
        self._measured: Measured = {"crds": settings.crds, "crd_versions": settings.crds * settings.versions}

    async def run(self) -> Outcome:
        self._check_machine()
        settings = ServerSettings(etcd=EtcdSettings(loopback=True, clients=self._sharing))
        async with AsyncExitStack() as stack:
            self._etcd, settings = await open_etcd(stack, settings)
            stage = await open_stage(stack, settings, Clock())
            self._user = stage.user
            self._start = time.monotonic()
            stack.callback(asyncio.create_task(self._sample_periodically()).cancel)
            self._note("at_start")
            await self._for_each(
                "created", lambda index: self._user.post(_DEFINITIONS, self._definition(index))
            )
            await stage.server.controllers.settled()
            self._note("after_create")
            await self._for_each("listed", lambda index: self._user.get(f"/apis/{_group(index)}/v1/widgets"))
            self._note("after_use")
            await self._for_each("deleted", lambda index: self._user.delete(f"{_DEFINITIONS}/{_name(index)}"))
            while (await self._user.get(_DEFINITIONS, {"limit": "1"}))["items"]:
                await asyncio.sleep(_SAMPLE_PERIOD)
            await stage.server.controllers.settled()
            await asyncio.sleep(_DRAINING)
            self._note("after_delete")
        return self._judge()

    def _check_machine(self) -> None:
        if not _SOCKET_TABLE.exists():
            raise CannotRun(f"it counts connections in {_SOCKET_TABLE}, which only Linux has")
        needed = 2 * self._measured["crd_versions"] + _SPARE_FILES
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if self._sharing is Sharing.PER_VERSION and 0 <= allowed < needed:
            raise CannotRun(
                f"it needs {needed} open files and may have {allowed}; "
                "raise the hard limit (ulimit -Hn), or lower --set crds"
            )

    async def _for_each(self, phase: str, act: Callable[[int], Awaitable[object]]) -> None:
        async def act_and_count(index: int) -> None:
            await act(index)
            self._done[phase] += 1

        await a_few_at_a_time(range(self._settings.crds), act_and_count)

    def _connections(self) -> int:
        """Count distinct connections, because a table that changes while it is read may repeat a row."""
        etcd = f":{self._etcd.listener.port:04X}"
        rows = (line.split(None, 4) for line in _SOCKET_TABLE.read_text().splitlines() if etcd in line)
        return len({row[1] for row in rows if row[2].endswith(etcd) and row[3] == _ESTABLISHED})

    def _note(self, moment: str) -> None:
        self._sample()
        self._measured[f"connections_{moment}"] = max(self._connections(), self._connections())
        self._measured[f"memory_{moment}_mib"] = mebibytes(resident_bytes())

    def _sample(self) -> None:
        seconds = time.monotonic() - self._start
        connections = self._connections()
        done = self._done
        self._recorder.sample(
            seconds,
            crds=done["created"] - done["deleted"],
            crds_used=done["listed"] - done["deleted"],
            connections=connections,
            memory_mib=mebibytes(resident_bytes()),
        )
        phase = next((phase for phase in reversed(done) if done[phase]), "created")
        note = f"{phase}, {counted(connections, 'connection')}"
        many = connections > self._measured.get("connections_after_create", connections) + 1
        self._progress(Progress(seconds, done[phase], self._settings.crds, note, many))

    async def _sample_periodically(self) -> None:
        while True:
            await asyncio.sleep(_SAMPLE_PERIOD)
            self._sample()

    def _definition(self, index: int) -> Object:
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [
            {"name": f"v{number}", "served": True, "storage": number == 1, "schema": schema}
            for number in range(1, self._settings.versions + 1)
        ]
        names = {"plural": "widgets", "kind": "Widget"}
        spec = {"group": _group(index), "scope": "Cluster", "names": names, "versions": versions}
        return {"metadata": {"name": _name(index)}, "spec": spec}

    def _judge(self) -> Outcome:
        m = self._measured
        opened = m["connections_after_use"] - m["connections_after_create"]
        grown = m["memory_after_use_mib"] - m["memory_after_create_mib"]
        m["first_use_kib"] = round(max(0, grown) * 1024 / m["crd_versions"], 1)
        m["seconds"] = round(time.monotonic() - self._start, 1)
        explanation = (
            f"Listing each of {m['crds']} CRDs once opened {counted(opened, 'connection')} to etcd, and "
            f"took {m['first_use_kib']:.0f} KiB of kubejam's own memory a version. Deleting them closed "
            f"{m['connections_after_use'] - m['connections_after_delete']}."
        )
        grows_with_crds = opened > max(1, m["crds"] / 2)
        verdict = Verdict.INCIDENT if grows_with_crds else Verdict.HEALTHY
        return Outcome(verdict, m, explanation, self._recorder.series)


def _group(index: int) -> str:
    return f"provider-{index}.example.com"


def _name(index: int) -> str:
    return f"widgets.{_group(index)}"
