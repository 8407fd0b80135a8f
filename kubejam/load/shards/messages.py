"""What a run and its shards say to each other. Each step is Prepare, Ready, Go, Progress and Done."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from kubejam.load.library import parse_profile, write_profile
from kubejam.load.measure.tally import Tally, Tick
from kubejam.load.plan import Plan
from kubejam.stage.protocol import Failure
from kubejam_base.errors import CannotRun
from kubejam_wire.kube.names import ApiResource
from kubejam_wire.kube.objects import Object

_FORMAT = 2
_PLAIN_FIELDS = ("run", "shards", "speed", "nodes_have_own_names", "may_start_in_full")


class Order(Struct):
    """A plan in the form in which it is sent to a shard."""

    format: int
    profile: Object
    resources: dict[str, ApiResource]
    rest: Object = {}

    @classmethod
    def of(cls, plan: Plan) -> "Order":
        rest = {name: getattr(plan, name) for name in _PLAIN_FIELDS}
        return cls(_FORMAT, write_profile(plan.profile), plan.resources, rest)

    def plan(self) -> Plan:
        if self.format != _FORMAT:
            raise CannotRun("the image holds another version of kubejam than the one that started the run")
        return Plan(profile=parse_profile(self.profile, "the order"), resources=self.resources, **self.rest)


class Prepare(Struct, tag=True):
    scale: float


class Go(Struct, tag=True):
    at: float
    """The common start, as a `time.time()`."""
    delay: float
    """How far ahead the start was when this was sent. A shard with a wrong clock waits no longer."""


class Stop(Struct, tag=True):
    pass


class Ready(Struct, tag=True):
    pass


class Progress(Struct, tag=True):
    tick: Tick


class Done(Struct, tag=True):
    tally: Tally


class Stopped(Struct, tag=True):
    """The shard sends nothing more to the server."""

    partial: Tally


Command = Prepare | Go | Stop
Reply = Ready | Progress | Done | Stopped | Failure
Broadcast = Callable[[Command], Awaitable[None]]
Inbox = Callable[[int, Reply], None]
"""Takes a reply, and the index of the shard that it is from."""
