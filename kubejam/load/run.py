"""A run from its first look at the server to its clean-up."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from kubejam.load.cluster import liveness, permissions
from kubejam.load.cluster.cleanup import clean_up
from kubejam.load.cluster.discovery import discover
from kubejam.load.cluster.permissions import Place
from kubejam.load.cluster.setup import check_namespace, set_up
from kubejam.load.measure.tally import Tick
from kubejam.load.objects.resources import LEASES
from kubejam.load.plan import Plan, make_plan
from kubejam.load.profile import Profile
from kubejam.load.shards import job
from kubejam.load.shards.coordinator import ShardCoordinator
from kubejam.load.shards.messages import Broadcast, Inbox
from kubejam.load.shards.processes import in_processes
from kubejam.load.shards.service import in_this_process
from kubejam.load.verdict import Step, Verdict, judge
from kubejam.terminal import describe_crash
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import Client, connect
from kubejam_wire.kube.objects import timestamp
from kubejam_wire.kube.runs import describe_server, new_run_id

log = logging.getLogger(__name__)

REQUEST_TIMEOUT = 30.0

_LOCAL_START_DELAY = 0.05
_JOB_START_DELAY = 2.0


@dataclass(frozen=True, slots=True)
class Placement:
    """Where the shards run."""

    shards: int = 1
    image: str | None = None
    """In the pods of a Job, if given."""
    kubeconfig: Path | None = None
    context: str | None = None


class Display(Protocol):
    def phase(self, text: str) -> None: ...

    def tick(self, tick: Tick) -> None: ...

    def step(self, step: Step) -> None: ...


@dataclass(slots=True)
class Outcome:
    started: str = field(default_factory=timestamp)
    steps: list[Step] = field(default_factory=list)
    ending: tuple[Verdict, str] | None = None
    """Why the run did not reach its end."""
    error: Exception | None = None
    deleted: int = 0
    leftovers: str = ""


class Run:
    def __init__(self, access: Access, plan: Plan, placement: Placement, *, emulated: bool) -> None:
        self.access = access
        self.plan = plan
        self.placement = placement
        self.emulated = emulated
        """Whether the server states that its cluster is emulated."""
        self.outcome = Outcome()
        self._places = (job.job_places(plan) if placement.image else []) + permissions.places(plan)
        self._has_lease = True

    @classmethod
    async def prepare(cls, access: Access, profile: Profile, placement: Placement) -> "Run":
        """It only reads."""
        async with connect(access, timeout=REQUEST_TIMEOUT) as client:
            server = await describe_server(client)
            if server.emulated and placement.image:
                raise BadInput(
                    "kubejam's nodes run no containers, so --shards needs a real cluster; use --workers"
                )
            plan = make_plan(new_run_id(), profile, await discover(client), placement.shards, server.speed)
            if profile.namespace is not None:
                await check_namespace(client, profile.namespace)
        return cls(access, plan, placement, emulated=server.emulated)

    async def check_permissions(self) -> None:
        """A run that may not keep a Lease goes without."""
        if self.emulated:
            return
        needs = permissions.of_run(self.plan, self._places) | (
            job.pod_needs(self.plan) if self.placement.image else set()
        )
        lease = set(Place(LEASES, self.plan.namespace).needs(liveness.VERBS))
        async with connect(self.access, timeout=REQUEST_TIMEOUT) as client:
            missing = await permissions.missing(client, needs | lease)
        if missing & needs:
            named = permissions.name(missing & needs)
            raise CannotRun(f"nothing was created, because these permissions are missing: {named}")
        self._has_lease = not missing

    async def execute(self, display: Display) -> None:
        """Whatever ends the load, a cancellation too, goes into `outcome`, and the clean-up follows."""
        try:
            async with connect(self.access, timeout=REQUEST_TIMEOUT) as client:
                await self._load(client, display)
        except asyncio.CancelledError:
            self.outcome.ending = "interrupted", "The run was interrupted, so these figures are partial."
        except Exception as error:
            known = isinstance(error, BadInput | CannotRun)
            self.outcome.error = error if known else CannotRun(describe_crash(error))
            self.outcome.ending = "failed", str(self.outcome.error)
        with suppress(OSError):  # Output that cannot be written must not cost the clean-up.
            display.phase("cleaning up")
        await self._clean_up(
            spare_interrupts=int(self.outcome.ending is None or self.outcome.error is not None)
        )

    async def _load(self, client: Client, display: Display) -> None:
        plan = self.plan
        tasks = Tasks()

        async def announce() -> None:
            if self._has_lease:
                await liveness.announce(client, plan)
                tasks.spawn(liveness.keep_alive(client, plan))

        display.phase("setting up")
        coordinator = ShardCoordinator(
            plan.shards, _JOB_START_DELAY if self.placement.image else _LOCAL_START_DELAY, display.tick
        )
        try:
            await set_up(client, plan, announce)
            async with self._launch(client)(plan, coordinator.take) as broadcast:
                await self._take_steps(coordinator, broadcast, display)
        finally:
            await tasks.aclose()

    def _launch(self, client: Client) -> Callable[[Plan, Inbox], AbstractAsyncContextManager[Broadcast]]:
        placement = self.placement
        if placement.image:
            return partial(job.in_a_job, client, placement.image)
        if placement.shards > 1:
            return partial(in_processes, placement.kubeconfig, placement.context)
        return partial(in_this_process, self.access)

    async def _take_steps(
        self, coordinator: ShardCoordinator, broadcast: Broadcast, display: Display
    ) -> None:
        profile = self.plan.profile
        steps = self.outcome.steps
        unfinished = None
        try:
            for scale in profile.scales:
                unfinished = scale
                if steps:
                    display.phase("setting up the next step")
                await coordinator.prepare(broadcast, scale)
                display.phase(f"running at {scale:g} times the load" if profile.search else "running")
                steps.append(judge(profile.thresholds, scale, await coordinator.run(broadcast)))
                unfinished = None
                display.step(steps[-1])
                if steps[-1].verdict != "passed":
                    break
        finally:
            tally = await coordinator.stop(broadcast)
            if unfinished is not None:
                steps.append(
                    replace(
                        judge(profile.thresholds, unfinished, tally), verdict="interrupted", explanation=""
                    )
                )

    async def _clean_up(self, spare_interrupts: int) -> None:
        """Only a run's second interruption cuts this short."""
        places = list(dict.fromkeys(self._places + [Place(LEASES, self.plan.namespace)] * self._has_lease))
        while True:
            try:
                async with connect(self.access, timeout=REQUEST_TIMEOUT) as client:
                    self.outcome.deleted = await clean_up(client, self.plan.run, places)
            except CannotRun as error:
                self.outcome.leftovers = str(error)
            except asyncio.CancelledError:
                if spare_interrupts:
                    spare_interrupts -= 1
                    log.info("cleaning up; interrupt again to leave the rest behind")
                    continue
                self.outcome.leftovers = (
                    f"the clean-up was interrupted; `kubejam cleanup --run {self.plan.run}` ends it"
                )
            return
