"""The filters that a `capacity` fault rule puts in front of an apiserver."""

from collections.abc import Callable, Iterable
from functools import partial

from kubejam_apiserver.flowcontrol.capacity import Capacity
from kubejam_apiserver.flowcontrol.inflight import reply_too_many
from kubejam_apiserver.flowcontrol.queues import Level, Queuing, Rejected
from kubejam_apiserver.front.backend import CapacityLimit
from kubejam_apiserver.front.chain import Filter, Handler
from kubejam_apiserver.front.request import Request
from kubejam_base.clock import Clock
from kubejam_wire.server.link import Link


def capacity_filters(
    limit: CapacityLimit, clock: Clock, open_links: Iterable[Link]
) -> tuple[list[Filter], Callable[[], None]]:
    """Return the filters of a `capacity` rule, and a function that lets every waiting request through."""
    capacity = Capacity(clock, limit.cores, limit.cost)
    capacity.connected.update(open_links)
    if limit.seats is None:
        return [capacity.filter], capacity.lift
    level = Level(limit.seats, Queuing(1, 1, limit.queue))

    def lift() -> None:
        capacity.lift()
        level.limit = level.demand
        level.dispatch()

    return [partial(_in_a_seat, level), capacity.filter], lift


async def _in_a_seat(level: Level, proceed: Handler, request: Request) -> None:
    if request.long_running and request.verb != "watch":
        await proceed(request)
        return
    try:
        seat = await level.acquire("", 1, patience=None)
    except Rejected:
        reply_too_many(request)
        return
    try:
        await proceed(request)
    finally:
        level.release(seat)
