"""The five faults. Each acts on the real mechanism: a process, a connection, the store or a cache."""

from collections.abc import Callable
from dataclasses import dataclass

from kubejam.explore.judging.baseline import Baseline
from kubejam.explore.judging.state import general_ref
from kubejam.explore.plans import CONFLICT, Kind, Plan
from kubejam.explore.running.activity import LONGEST_START, Activity
from kubejam.explore.running.controller import Controller
from kubejam.explore.running.recorder import Recorder, WriteHooks
from kubejam.explore.trace import Ref, Trace, Write
from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError
from kubejam_wire.server.gate import ResponseGate
from kubejam_wire.server.link import shut_down

_REACTION = 4
"""A controller gets this many times the usual quiet to repeat a write, or to act on the past."""
_MOST_STALE_WRITES = 50
_STALE_BACKEND = 1
_REFUSALS = {
    500: ("InternalError", "Internal error occurred: injected by kubejam explore", None),
    429: ("TooManyRequests", "Too many requests, please try again later.", {"retryAfterSeconds": 1}),
}


@dataclass(frozen=True, slots=True)
class Parts:
    """The parts of a run."""

    server: ControlPlane
    recorder: Recorder
    activity: Activity
    controller: Controller


class Fault(WriteHooks):
    APISERVERS = 1
    OUTDATES_VIEW = False
    """Whether the controller's view falls behind, so that it may rightly do less, or act on the past."""

    def __init__(self, plan: Plan, baseline: Baseline, parts: Parts) -> None:
        self.plan = plan
        self.fired_at: float | None = None
        self._baseline = baseline
        self._parts = parts
        parts.recorder.hooks = self

    def hides(self, step: int) -> bool:
        """Say whether the controller cannot see a step."""
        return False

    @property
    def awaits_reaction(self) -> bool:
        """Whether the controller may yet spoil a state that looks right."""
        return False

    async def before_step(self, step: int) -> None:
        pass

    async def on_slow_step(self) -> None:
        """The step's action takes much longer than usual, and may be waiting for the controller."""

    async def after_action(self, step: int) -> None:
        """The step's action is done, and the controller may still be working on it."""

    async def after_step(self, step: int) -> bool:
        """The state is the healthy one. Return True if the fault has acted now, to have it checked again."""
        return False

    def _fire(self, text: str) -> None:
        recorder = self._parts.recorder
        recorder.note("fault", text)
        recorder.trace.fault_position = len(recorder.trace.changes)
        self._parts.activity.restart_timer()
        self.fired_at = self._parts.activity.now

    def _is_target(self, write: Write) -> bool:
        plan = self.plan
        name_of = self._baseline.name_of
        if self.fired_at is not None or write.step != plan.step or name_of(write) != plan.write:
            return False
        earlier = (each for each in self._parts.recorder.trace.writes if each.step == plan.step)
        return sum(name_of(each) == plan.write for each in earlier) == plan.repeat


class Crash(Fault):
    def after_commit(self, write: Write, request: Request) -> None:
        if self._is_target(write):
            self._parts.controller.kill()
            _withhold_reply(request)
            self._fire("the write is committed, and the controller is killed")


class LostReply(Fault):
    def after_commit(self, write: Write, request: Request) -> None:
        if self._is_target(write):
            _withhold_reply(request)
            self._fire("the write is committed, and the connection closes")

    @property
    def awaits_reaction(self) -> bool:
        patience = _REACTION * self._baseline.quiet
        return self.fired_at is not None and self._parts.activity.now - self.fired_at < patience


def _withhold_reply(request: Request) -> None:
    ResponseGate.of(request.exchange).call_after(request, 0, "ready", request.exchange.link.close)


class FailedWrite(Fault):
    async def before_commit(self, write: Write) -> None:
        if not self._is_target(write):
            return
        if self.plan.status != CONFLICT:
            self._fire("the server refuses the write")
            raise StatusError(self.plan.status, *_REFUSALS[self.plan.status])
        # The content stays as it is, so the healthy state is still the right one.
        ref = write.ref
        collection = self._parts.server.registry.if_open(ref.resource)
        if collection and (record := await collection.storage.get(ref.namespace, ref.name)):
            await collection.storage.put(record, replacing=record.revision)
            self._fire(f"another client writes {ref} first")


class MissedEvent(Fault):
    """The controller's watches end, and its new requests wait until the history has been compacted."""

    OUTDATES_VIEW = True

    def hides(self, step: int) -> bool:
        return self.plan.step <= step < self.plan.last_step

    async def before_step(self, step: int) -> None:
        if step == self.plan.step:
            self._fire("the controller is cut off")
            self._parts.recorder.connected.clear()
            for watch in list(self._parts.activity.watches):
                watch.end()

    async def on_slow_step(self) -> None:
        await self._reconnect()

    async def after_action(self, step: int) -> None:
        parts = self._parts
        if not self.plan.step <= step <= self.plan.last_step:
            return
        await parts.server.controllers.settled()
        trace = parts.recorder.trace
        # An object that is still terminating, for example, is updated where it is usually created.
        usual = [self._effects(run, step) for run in self._baseline.runs]
        trace.inapplicable = self._effects(trace, step) not in usual
        if step == self.plan.last_step:
            await self._reconnect()

    async def _reconnect(self) -> None:
        recorder = self._parts.recorder
        if not recorder.connected.is_set():
            await self._parts.server.compact()
            recorder.note("fault", "the history is compacted, and the controller is connected again")
            recorder.connected.set()
            self._parts.activity.restart_timer()

    def _effects(self, run: Trace, step: int) -> set[tuple[Ref, str]]:
        effects = set()
        for change in run.changes:
            if change.step == step and change.actor == "workload":
                deleted = change.new is None or "deletionTimestamp" in change.new["metadata"]
                group = general_ref(change.ref, change.new or change.old or {}, self._baseline.vocabulary)
                effects.add((group, "created" if change.old is None else "deleted" if deleted else "updated"))
        return effects


class StaleRead(Fault):
    """A spare apiserver's caches freeze. Later the controller restarts and is given to that apiserver."""

    APISERVERS = 2
    OUTDATES_VIEW = True

    def __init__(self, plan: Plan, baseline: Baseline, parts: Parts) -> None:
        super().__init__(plan, baseline, parts)
        cluster = parts.server.cluster
        self._undrain = cluster.drain(_STALE_BACKEND)
        for link in list(cluster.instances[_STALE_BACKEND].links):  # No node may see the past.
            shut_down(link)
        self._thaw: Callable[[], None] | None = None

    async def before_step(self, step: int) -> None:
        if step == self.plan.step and self.plan.write is None:
            await self._freeze()

    async def before_commit(self, write: Write) -> None:
        if self._thaw is None and self._is_target(write):
            await self._freeze()

    async def after_step(self, step: int) -> bool:
        if step != self.plan.last_step or self._thaw is None:
            return False
        parts = self._parts
        cluster = parts.server.cluster
        self._undrain()
        for instance in cluster.instances:
            if instance.number != _STALE_BACKEND:
                cluster.drain(instance.number)
        parts.controller.kill()
        self._fire("the controller restarts, and connects to the apiserver whose cache is frozen")
        await self._let_it_act()
        self._thaw()
        parts.recorder.note("fault", "the cache catches up")
        parts.activity.restart_timer()
        return True

    async def _freeze(self) -> None:
        cluster = self._parts.server.cluster
        self._thaw = cluster.lag(_STALE_BACKEND, await cluster.revision(), None)
        self._parts.recorder.note("process", "the cache of a spare apiserver freezes")

    async def _let_it_act(self) -> None:
        """If the cache caught up too soon, the controller's queue would merge the past and the present."""
        activity = self._parts.activity
        writes = self._parts.recorder.trace.writes
        most_writes = len(writes) + _MOST_STALE_WRITES
        quiet = self._baseline.quiet
        controller = self._parts.controller
        while not activity.has_read and activity.now - (self.fired_at or 0) < LONGEST_START:
            await controller.tick()
        deadline = activity.now + _REACTION * quiet + activity.poll_period
        while activity.now < deadline and len(writes) < most_writes:
            if activity.is_quiet(quiet + activity.poll_period):
                return
            await controller.tick()


FAULTS: dict[Kind, type[Fault]] = {
    "crash": Crash,
    "lost-reply": LostReply,
    "failed-write": FailedWrite,
    "missed-event": MissedEvent,
    "stale-read": StaleRead,
}
