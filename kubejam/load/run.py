"""Takes a run from its plan through its steps to its clean-up."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from kubejam.load.cluster import liveness, permissions, users
from kubejam.load.cluster.cleanup import clean_up
from kubejam.load.cluster.discovery import discover
from kubejam.load.cluster.permissions import Place
from kubejam.load.cluster.requests import REQUEST_TIMEOUT
from kubejam.load.cluster.scraping import Scraper
from kubejam.load.cluster.setup import check_namespace, set_up
from kubejam.load.measure.server import ServerCost, server_cost
from kubejam.load.measure.tally import Tally, Tick
from kubejam.load.objects.resources import LEASES, NODES
from kubejam.load.plan import Plan, make_plan
from kubejam.load.profile import Profile
from kubejam.load.shards import job
from kubejam.load.shards.coordinator import ShardCoordinator
from kubejam.load.shards.messages import Broadcast, Inbox
from kubejam.load.shards.processes import in_processes
from kubejam.load.shards.service import in_this_process
from kubejam.load.storage import estimate_storage
from kubejam.load.units import readable_size
from kubejam.load.verdict import Step, Verdict, judge
from kubejam.terminal import describe_crash
from kubejam_base.errors import BadInput, CannotRun
from kubejam_base.tasks import Tasks
from kubejam_kubelet.impersonation import choose_identity
from kubejam_wire.kube.access import Access
from kubejam_wire.kube.client import REQUEST_ERRORS, Client, connect
from kubejam_wire.kube.objects import timestamp
from kubejam_wire.kube.runs import describe_server, labelled, new_run_id

log = logging.getLogger(__name__)

_MUCH_WRITTEN = 512 << 20
_LOCAL_START_DELAY = 0.05
_JOB_START_DELAY = 2.0


@dataclass(frozen=True, slots=True)
class Placement:
    """Where the shards run."""

    shards: int = 1
    image: str | None = None
    """If it is given, the shards run in the pods of a Job with this image."""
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
        self.warnings: list[str] = []
        """What could make the result misleading, or the run harmful."""
        self.outcome = Outcome()
        self._level_names: dict[str, str] = {}
        self._has_lease = True

    @classmethod
    async def prepare(cls, access: Access, profile: Profile, placement: Placement) -> "Run":
        """Resolve the profile against the server. This only reads."""
        async with connect(access, timeout=REQUEST_TIMEOUT) as client:
            server = await describe_server(client)
            if server.emulated and placement.image:
                raise BadInput(
                    "kubejam's nodes run no containers, so --shards needs a real cluster; use --workers"
                )
            plan = make_plan(new_run_id(), profile, await discover(client), placement.shards, server.speed)
            if profile.namespace is not None:
                await check_namespace(client, profile.namespace)
            levels = await users.priority_levels(client)
        warnings = []
        if profile.fleet is not None:
            own_names, warning = await choose_identity(access, plan.nodes()[0], profile.fleet.identity)
            plan = replace(plan, nodes_have_own_names=own_names)
            warnings = [warning] if warning else []
        run = cls(access, plan, placement, emulated=server.emulated)
        run.warnings = [*warnings, *await users.exemption_warnings(access, plan, levels), *_warnings(plan)]
        run._level_names = {uid: level["metadata"]["name"] for uid, level in levels.items()}
        return run

    async def check_permissions(self) -> None:
        """Refuse a run that lacks a permission. If only its Lease is not allowed, it runs without one."""
        if self.emulated:
            return
        await self._fit_start_up()
        needs = permissions.of_run(self.plan, self._places)
        needs |= job.pod_needs(self.plan) if self.placement.image else set()
        lease = set(Place(LEASES, self.plan.namespace).needs(liveness.VERBS))
        async with connect(self.access, timeout=REQUEST_TIMEOUT) as client:
            missing = await permissions.missing(client, needs | lease)
        named = [permissions.name(missing & needs)] if missing & needs else []
        for user, lacking in (await users.missing_by_user(self.access, self.plan)).items():
            named.append(f"for {user.name}: {permissions.name(lacking)}")
        if named:
            raise CannotRun(f"nothing was created, because these permissions are missing: {'; '.join(named)}")
        self._has_lease = not missing

    async def _fit_start_up(self) -> None:
        """Leave out the requests of a kubelet's start-up that the user is not allowed, with a warning."""
        if self.plan.profile.fleet is None or not self.plan.release().full_start_up:
            return
        async with connect(self.access, timeout=REQUEST_TIMEOUT) as client:
            missing = await permissions.missing(client, permissions.of_full_start_up(self.plan))
        if missing:
            self.plan = replace(self.plan, may_start_in_full=False)
            self.warnings.append(
                "The nodes start with fewer requests than real ones, because these permissions are "
                f"missing: {permissions.name(missing)}."
            )

    @property
    def _places(self) -> list[Place]:
        """The collections in which the run creates objects, apart from its Lease."""
        of_job = job.job_places(self.plan) if self.placement.image else []
        return of_job + users.grant_places(self.plan) + permissions.places(self.plan)

    async def execute(self, display: Display) -> None:
        """Run the load and clean up. Errors and a cancellation are recorded in `outcome`, and not raised."""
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
            await users.grant(client, self.access, plan)
            async with self._launch(client)(plan, coordinator.take) as broadcast:
                await self._take_steps(client, coordinator, broadcast, display)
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
        self, client: Client, coordinator: ShardCoordinator, broadcast: Broadcast, display: Display
    ) -> None:
        profile = self.plan.profile
        steps = self.outcome.steps
        unfinished = None
        try:
            for scale in profile.scales:
                unfinished = scale
                if steps:
                    display.phase("setting up the next step")
                steps.append(await self._measure_step(client, coordinator, broadcast, scale, display))
                coordinator.forget_step()
                unfinished = None
                display.step(steps[-1])
                if steps[-1].verdict != "passed":
                    break
        finally:
            tally = await coordinator.stop(broadcast)
            if unfinished is not None:
                tally.name_levels(self._level_names)
                step = judge(profile, unfinished, tally, ServerCost("the step did not reach its end"))
                steps.append(replace(step, verdict="interrupted", explanation=""))

    async def _measure_step(
        self,
        client: Client,
        coordinator: ShardCoordinator,
        broadcast: Broadcast,
        scale: float,
        display: Display,
    ) -> Step:
        profile = self.plan.profile
        scraper = Scraper(client, profile)
        if profile.fleet and not profile.lead_in:  # Then the start of the fleet is counted too.
            await scraper.scrape()
        await coordinator.prepare(broadcast, scale)
        if not profile.fleet and not profile.lead_in:
            await scraper.scrape()
        display.phase(f"running at {scale:g} times the load" if profile.search else "running")
        start = time.monotonic() + coordinator.start_delay
        async with aclosing(Tasks()) as scraping:
            scraping.spawn(scraper.scrape_during(start))
            tally = await coordinator.run(broadcast)
        await scraper.scrape()
        await self._count_nodes(client, scale, tally)
        tally.name_levels(self._level_names)
        return judge(profile, scale, tally, server_cost(scraper.scrapes, start, scraper.problem))

    async def _count_nodes(self, client: Client, scale: float, tally: Tally) -> None:
        """A kubelet whose Node is deleted falls silent without an error, so the server is asked."""
        if wanted := {node.name for node in self.plan.nodes(scale)}:
            tally.count("nodes", len(wanted))
            try:
                found = await labelled(client, NODES.path(), self.plan.run)
                tally.count("nodes_deleted", len(wanted - {node["metadata"]["name"] for node in found}))
            except REQUEST_ERRORS:
                tally.count("nodes_unchecked")

    async def _clean_up(self, spare_interrupts: int) -> None:
        """Delete the run's objects. Only the second interruption of a run cuts this short."""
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


def _warnings(plan: Plan) -> Iterator[str]:
    if (written := estimate_storage(plan).written) > _MUCH_WRITTEN:
        yield (
            f"The run will write about {readable_size(written)} to etcd. etcd keeps every revision until it "
            "is compacted, and refuses all writes once it reaches its quota, which is 2 GiB by default."
        )
    if plan.profile.skips_watch_delay:
        yield "The watch_delay threshold is left out, because kubelets with this strategy watch no objects."
