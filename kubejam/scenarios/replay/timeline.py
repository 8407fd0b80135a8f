"""Takes the steps of a timeline. Steps with the same time are taken one after another, in file order.

A file's times are all emulated, but a server's are real. Rules and webhook timeouts are converted here.
"""

import math
from collections import defaultdict
from typing import Any

import msgspec

from kubejam.manifests import Manifest
from kubejam.scenarios.file.references import located
from kubejam.scenarios.file.steps import Step, Workload
from kubejam.scenarios.file.values import numbered
from kubejam.scenarios.replay.cluster import ScenarioCluster
from kubejam_apiserver.front.faults.table import read_rule
from kubejam_base.checking.values import LARGEST
from kubejam_base.errors import BadInput
from kubejam_base.tasks import together
from kubejam_etcdshim.embedded import Snapshot

_TIMES_IN_RULES = ("duration", "expires", "delay", "after_idle", "grace", "refuse_for", "pause")
_WEBHOOK_CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_USUAL_WEBHOOK_TIMEOUT = 10
_LONGEST_WEBHOOK_TIMEOUT = 30
_PADDING = "kubejam/padding"


class Timeline:
    def __init__(self, cluster: ScenarioCluster) -> None:
        self.rules: defaultdict[str, list[int]] = defaultdict(list)
        """The ids of the rules that have been added under each name."""
        self.taken: list[tuple[int, float]] = []
        """The index of each step that has begun, and the clock's time then."""
        self._cluster = cluster
        self._clock = cluster.clock
        self._steps = cluster.plan.timeline
        self._snapshots: dict[str, Snapshot] = {}

    async def prepare(self) -> None:
        """Apply the workload, and take the steps that have no time."""
        for index, workload in enumerate(self._cluster.plan.workload):
            with located("workload", index):
                await self._apply(workload, "", 0)
        untimed = [index for index, step in enumerate(self._steps) if step.time is None and step.enabled]
        await self._take_in_turn([(index, 0) for index in untimed])

    async def follow(self, start: float) -> None:
        """Begin each step at its time, counted from the clock's time `start`."""
        due: defaultdict[float, list[tuple[int, int]]] = defaultdict(list)
        for index, step in enumerate(self._steps):
            for repeat, time in enumerate(step.occurrences(self._cluster.plan.duration)):
                due[time].append((index, repeat))
        for time in sorted(due):
            await self._clock.sleep(start + time - self._clock.now())
            self._cluster.spawn(self._take_in_turn(due[time]))

    async def _take_in_turn(self, steps: list[tuple[int, int]]) -> None:
        for index, repeat in steps:
            step = self._steps[index]
            self.taken.append((index, self._clock.now()))
            with located("timeline", index, step.action):
                await self._take(step, repeat)

    async def _take(self, step: Step, repeat: int) -> None:
        cluster = self._cluster
        namespace = step.namespace or "default"
        if step.targets:
            members = [each for target in step.targets for each in cluster.members.get(target, [target])]
            await together(self._switch(step, each, turn * step.stagger) for turn, each in enumerate(members))
        elif step.rule is not None:
            self.rules[step.name].append((await cluster.server.faults.add(self._in_real_time(step.rule))).id)
        elif step.apply is not None:
            await self._apply(step.apply, namespace, repeat)
        elif step.patch is not None:
            await cluster.until_readable()
            body = msgspec.json.encode(numbered(step.body, repeat))
            target = numbered(step.patch, repeat)
            await cluster.objects.patch(target, namespace, body, "", strategic=not self._is_custom(target))
        elif step.delete is not None:
            await cluster.until_readable()
            await cluster.objects.delete(numbered(step.delete, repeat), namespace)
        elif step.snapshot is not None:
            self._snapshots[step.snapshot] = cluster.server.cluster.snapshot()
        elif step.restore is not None:
            if step.restore not in self._snapshots:
                raise BadInput(f'the snapshot "{step.restore}" has not been taken yet')
            snapshot = self._snapshots[step.restore]
            await cluster.server.cluster.restore(snapshot, step.bump, close_connections=True)
        elif step.run is not None:
            ending = await cluster.commands.run(numbered([*step.run], repeat))
            if ending.code:
                raise BadInput(f"{step.run[0]} {ending}")

    async def _switch(self, step: Step, name: str, delay: float) -> None:
        """Stop, start or restart one member, or remove the rules of that name."""
        cluster = self._cluster
        await self._clock.sleep(delay)
        if any(name == each.name for each in self._steps):
            faults = cluster.server.faults
            for rule in [rule for rule in self.rules[name] if rule in faults]:
                faults.remove(rule)
            return
        if not step.start:
            await cluster.stop(name)
        if not step.stop:
            await self._clock.sleep(step.downtime)
            await cluster.start(name)

    async def _apply(self, workload: Workload, namespace: str, repeat: int) -> None:
        """Each repeat of a step goes on counting its copies where the last one stopped."""
        cluster = self._cluster
        for number in range(repeat * workload.count, (repeat + 1) * workload.count):
            await cluster.until_readable()
            manifests = workload.manifests(cluster.folder, number)
            for manifest in manifests:
                self._complete(manifest, workload.size)
            await cluster.objects.apply(manifests, namespace or "default")

    def _complete(self, manifest: Manifest, size: int) -> None:
        obj = manifest.obj
        if (missing := size - len(msgspec.json.encode(obj))) > 0:
            meta = obj["metadata"]
            meta["annotations"] = {**(meta.get("annotations") or {}), _PADDING: "x" * missing}
        for webhook in obj.get("webhooks") or () if obj["kind"] in _WEBHOOK_CONFIGURATIONS else ():
            real = self._clock.wire_seconds(webhook.get("timeoutSeconds") or _USUAL_WEBHOOK_TIMEOUT)
            webhook["timeoutSeconds"] = min(real, _LONGEST_WEBHOOK_TIMEOUT)

    def _is_custom(self, target: str) -> bool:
        word = target.partition("/")[0]
        served = self._cluster.objects.served().items()
        return any(resource.custom is not None for api, resource in served if api.answers_to(word))

    def _in_real_time(self, rule: dict[str, Any]) -> dict[str, Any]:
        given, fault = read_rule(rule, ())
        for key in _TIMES_IN_RULES:
            if seconds := getattr(fault, key, None):
                given[key] = self._clock.real(seconds)
        if rate := getattr(fault, "bytes_per_second", None):
            given["bytes_per_second"] = min(math.ceil(rate * self._clock.speed), LARGEST)
        return given
