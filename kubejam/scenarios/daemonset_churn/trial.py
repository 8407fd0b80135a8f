"""Runs one variant: a scaler patches a DaemonSet that has settled, and the rollout is measured."""

import math
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

import msgspec

from kubejam.report.model import Recorder
from kubejam.scenarios.daemonset_churn.observers import Nodes, Pods, Watched
from kubejam.scenarios.daemonset_churn.verdict import Measurements, judge
from kubejam.scenarios.daemonset_churn.workload import NAME, Settings
from kubejam.scenarios.model import Outcome, Progress
from kubejam.stage.stage import monitor_lag, open_stage
from kubejam.stage.watching import watch
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_wire.kube.client import Client
from kubejam_wire.kube.objects import Object

_DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
_PODS = "/api/v1/namespaces/kube-system/pods"
_SECONDS_BETWEEN_LOOKS = 2.0
_QUIET = 10.0  # After the last patch, for whatever it might set off.
_SLACK = 60.0  # For each round of pods, before the run gives up on it.


class Trial:
    """Times are emulated, and count from the first patch."""

    def __init__(self, settings: Settings, daemon_set: Object, patch: Object, clock: Clock) -> None:
        self._settings = settings
        self._manifest = daemon_set
        self._patch = patch
        self._clock = clock
        self._sets = Watched()
        self._pods = Pods(clock)
        self._nodes = Nodes()
        self._recorder = Recorder()
        self._generation = self._first_generation = 1
        """The generation in the latest reply to the scaler, and the one before the first patch."""
        self._sent = self._changed = 0
        self._degraded = 0.0

    async def run(self, progress: Callable[[Progress], None]) -> Outcome:
        settings = self._settings
        clock = self._clock
        async with AsyncExitStack() as stack:
            user = (await open_stage(stack, ServerSettings(), clock, nodes=settings.nodes)).user
            self._lag = monitor_lag(stack)
            stores = {_DAEMON_SETS: self._sets, _PODS: self._pods, "/api/v1/nodes": self._nodes}
            watch(stack, user, stores)
            await self._deploy(user, progress)
            self._sets.events = self._pods.events = 0
            self._start = clock.now()
            await self._scale_and_observe(user, progress)
            outcome = judge(self._measure(), clock.speed)
        return msgspec.structs.replace(outcome, series=self._recorder.series)

    async def _deploy(self, user: Client, progress: Callable[[Progress], None]) -> None:
        created = await user.post(_DAEMON_SETS, self._manifest)
        self._generation = self._first_generation = created["metadata"]["generation"]
        give_up = self._clock.now() + self._settings.ready_seconds + _SLACK
        while not self._settled() and self._clock.now() < give_up:
            progress(Progress(0, 0, 1, f"starting {self._settings.nodes} pods", alarming=False))
            await self._clock.sleep(_SECONDS_BETWEEN_LOOKS)
        self._began_settled = self._settled()

    async def _scale_and_observe(self, user: Client, progress: Callable[[Progress], None]) -> None:
        settings = self._settings
        last_sample = 0.0
        last_patch = 0.0
        rounds = math.ceil(settings.nodes / settings.max_unavailable)
        patience = _QUIET + rounds * (settings.ready_seconds + _SLACK)
        while self._began_settled:
            now = self._now()
            if self._pods.ready < settings.nodes:
                self._degraded += now - last_sample
            last_sample = now
            progress(self._sample(now))
            if self._sent < settings.patches:
                if now >= self._sent * settings.patch_seconds:
                    await self._scale(user)
                    last_patch = self._now()
            elif now - last_patch > (_QUIET if self._settled() else patience):
                return
            due = (
                self._sent * settings.patch_seconds - self._now()
                if self._sent < settings.patches
                else math.inf
            )
            await self._clock.sleep(min(_SECONDS_BETWEEN_LOOKS, due))

    async def _scale(self, user: Client) -> None:
        sent = self._now()
        generation = (await user.patch(f"{_DAEMON_SETS}/{NAME}", self._patch))["metadata"]["generation"]
        changed = generation != self._generation
        self._generation = generation
        self._sent += 1
        self._changed += changed
        self._recorder.mark(sent, "patch_changed" if changed else "patch_no_op")

    def _now(self) -> float:
        return self._clock.now() - self._start

    def _settled(self) -> bool:
        """Whether the rollout is complete, by the rule of `kubectl rollout status`."""
        nodes = self._settings.nodes
        status = next(iter(self._sets.objects.values()), {}).get("status", {})
        counts = (status.get("updatedNumberScheduled"), status.get("numberAvailable"), self._pods.ready)
        return status.get("observedGeneration") == self._generation and counts == (nodes,) * 3

    def _sample(self, now: float) -> Progress:
        replaced = len(self._pods.deleted)
        self._recorder.sample(
            now,
            generations=self._generation - self._first_generation,
            resource_versions=self._sets.events,
            pod_events=self._pods.events,
            pods_replaced=replaced,
            pods_ready=self._pods.ready,
        )
        note = f"generation {self._generation}, {replaced} of {self._settings.nodes} pods replaced"
        return Progress(now, self._sent, max(1, self._settings.patches), note, replaced > 0)

    def _measure(self) -> Measurements:
        deleted = self._pods.deleted
        return Measurements(
            seconds=round(self._now(), 1),
            nodes=self._settings.nodes,
            patches_sent=self._sent,
            patches_that_changed=self._changed,
            pods_replaced=len(deleted),
            last_replaced_seconds=round(deleted[-1] - self._start, 1) if deleted else None,
            degraded_seconds=round(self._degraded, 1),
            generation_changes=self._generation - self._first_generation,
            resource_version_changes=self._sets.events,
            pod_watch_events=self._pods.events,
            settled=self._settled() and self._began_settled,
            nodes_lost=len(self._nodes.lost),
            longest_lag_seconds=round(self._lag.longest * self._clock.speed, 1),
            lag_seconds=round(self._lag.lost(0, time.monotonic()) * self._clock.speed, 1),
        )
