"""API Priority and Fairness: the stored FlowSchemas and priority levels decide which requests wait."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec

from kubejam_apiserver.flowcontrol import schemas
from kubejam_apiserver.flowcontrol.figures import Figures
from kubejam_apiserver.flowcontrol.inflight import reply_too_many
from kubejam_apiserver.flowcontrol.queues import Level, Queuing, Rejected
from kubejam_apiserver.flowcontrol.seats import Claim, seats_for, share_out
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.record import Record
from kubejam_base import realtime
from kubejam_base.clock import Clock
from kubejam_wire.kube.objects import Object, dig

LEVELS = "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io"
SCHEMAS = "flowschemas.flowcontrol.apiserver.k8s.io"

_BORROWING_PERIOD = 10.0
_SHARE_OF_DEADLINE = 0.25
_UNLIMITED = 1 << 30


@dataclass(slots=True)
class _Configured:
    """A priority level, with the object that configures it."""

    level: Level
    uid: str
    spec: Object
    """Its `limited` or `exempt` section."""
    exempt: bool
    nominal: int = 0

    @property
    def lendable(self) -> int:
        return round(self.nominal * int(self.spec.get("lendablePercent", 0)) / 100)


class Fairness:
    def __init__(self, registry: Registry, seats: int, request_timeout: float, figures: Figures) -> None:
        self.levels: dict[str, _Configured] = {}
        self._registry = registry
        self._seats = seats
        self._request_timeout = request_timeout
        self._figures = figures
        self._schemas: dict[str, Object] = {}
        self._by_precedence: list[Object] = []

    async def start(self) -> None:
        """Create the default objects that are missing, and follow the stored ones from now on."""
        defaults = msgspec.json.decode(Path(__file__).with_name("defaults.json").read_bytes())
        for name, follower in ((LEVELS, self._on_level), (SCHEMAS, self._on_schema)):
            collection = await self._registry.named(name)
            for obj in defaults[name]:
                try:
                    await collection.create(
                        "", collection.decode(obj), Write("kube-apiserver", admitted=True)
                    )
                except StatusError as error:
                    if error.code != 409:
                        raise
            collection.storage.follow(follower)

    async def lend_and_borrow(self, clock: Clock) -> None:
        """Move the seats that idle levels may lend to the levels that were short of them."""
        while True:
            await clock.sleep(_BORROWING_PERIOD)
            self._set_limits()

    async def filter(self, proceed: Handler, request: Request) -> None:
        schema = next((each for each in self._by_precedence if self._applies(each, request)), None)
        if schema is None or (request.long_running and request.verb != "watch"):
            await proceed(request)
            return
        name = _level_name(schema)
        configured = self.levels[name]
        level = configured.level
        labels = schema["metadata"]["name"], name
        request.more_headers += (
            ("x-kubernetes-pf-flowschema-uid", schema["metadata"]["uid"]),
            ("x-kubernetes-pf-prioritylevel-uid", configured.uid),
        )
        width = seats_for(
            request, self._registry, configured.nominal, level.queuing.hand_size if level.queuing else 1
        )
        patience = min(request.timeout(self._request_timeout), self._request_timeout) * _SHARE_OF_DEADLINE
        figures = self._figures
        arrived = realtime.monotonic()
        figures.waiting[labels] += 1
        try:
            seat = await level.acquire(schemas.flow_of(schema, request), width, patience)
        except Rejected as reason:
            figures.rejected[*labels, str(reason)] += 1
            figures.waits["false", *labels].observe(realtime.monotonic() - arrived)
            reply_too_many(request)
            return
        finally:
            figures.waiting[labels] -= 1
        figures.waits["true", *labels].observe(seat.started - arrived)
        figures.dispatched[labels] += 1
        figures.executing[labels] += 1
        figures.executing_seats[labels] += width
        try:
            await proceed(request)  # A watch returns from here once it is set up, and frees its seat.
        finally:
            figures.executing[labels] -= 1
            figures.executing_seats[labels] -= width
            level.release(seat)

    def _applies(self, schema: Object, request: Request) -> bool:
        return _level_name(schema) in self.levels and schemas.matches(schema, request)

    def _on_schema(self, event_type: str, record: Record) -> None:
        self._schemas.pop(record.name, None)
        if event_type != "DELETED":
            self._schemas[record.name] = record.decode()
        by_name = (self._schemas[name] for name in sorted(self._schemas))
        self._by_precedence = sorted(by_name, key=lambda schema: schema["spec"]["matchingPrecedence"])

    def _on_level(self, event_type: str, record: Record) -> None:
        before = self.levels.pop(record.name, None)
        if event_type != "DELETED":
            obj = record.decode()
            exempt = obj["spec"]["type"] == "Exempt"
            spec = obj["spec"].get("exempt" if exempt else "limited") or {}
            level = before.level if before else Level(_UNLIMITED, None)
            queuing = dig(spec, "limitResponse", "queuing")
            level.queuing = queuing and Queuing(
                queuing["queues"], queuing["handSize"], queuing["queueLengthLimit"]
            )
            self.levels[record.name] = _Configured(level, obj["metadata"]["uid"], spec, exempt)
        all_shares = sum(each.spec.get("nominalConcurrencyShares", 0) for each in self.levels.values()) or 1
        for each in self.levels.values():
            each.nominal = math.ceil(self._seats * each.spec.get("nominalConcurrencyShares", 0) / all_shares)
        self._set_limits()

    def _set_limits(self) -> None:
        limited = [each for each in self.levels.values() if not each.exempt]
        claims = []
        for each in limited:
            least = max(each.nominal - each.lendable, min(each.nominal, each.level.peak_demand))
            borrowing = each.spec.get("borrowingLimitPercent")
            most = _UNLIMITED if borrowing is None else each.nominal + round(each.nominal * borrowing / 100)
            claims.append(Claim(least, max(least, each.level.peak_demand), most))
        for each, limit in zip(
            limited, share_out(sum(each.nominal for each in limited), claims), strict=True
        ):
            each.level.limit = max(1, limit)
            each.level.peak_demand = each.level.demand
            each.level.dispatch()


def _level_name(schema: Object) -> str:
    return str(schema["spec"]["priorityLevelConfiguration"]["name"])
