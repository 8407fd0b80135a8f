"""Records controllers' Events within client-go's limits.

A repeated Event raises the count of the first one. An object gets a burst of 25 Events of one type
from one controller, and after that one every five minutes.
"""

from collections import OrderedDict
from contextlib import suppress

import msgspec

from kubejam_apiserver.controllers.actions import create, edit, fetch, reference_to
from kubejam_apiserver.controllers.clock import ControllerClock
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.status import StatusError
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, timestamp

_BURST = 25
_REFILL_SECONDS = 300
_OBJECTS_REMEMBERED = 1024


class _History(msgspec.Struct):
    refilled: float
    tokens: float = _BURST
    names: OrderedDict[tuple[str, str], str] = msgspec.field(default_factory=OrderedDict)
    """The name of the Event for each recent reason and message."""


class EventRecorder:
    def __init__(self, registry: Registry, clock: ControllerClock, source: str) -> None:
        self._registry = registry
        self._clock = clock
        self._source = source
        self._histories: OrderedDict[tuple[str, str], _History] = OrderedDict()

    async def normal(self, about: Object, reason: str, message: str) -> None:
        await self._record(about, "Normal", reason, message)

    async def warning(self, about: Object, reason: str, message: str) -> None:
        await self._record(about, "Warning", reason, message)

    async def _record(self, about: Object, kind: str, reason: str, message: str) -> None:
        meta = about["metadata"]
        history = self._history(meta["uid"], kind)
        if history.tokens < 1:
            return
        history.tokens -= 1
        namespace = meta.get("namespace", "default")
        with suppress(StatusError):  # An Event that is refused must not fail the work that it reports.
            events = await self._registry.named("events")
            name = history.names.get((reason, message))
            if name and await fetch(events, (namespace, name)):
                await edit(events, (namespace, name), _count_again)
                return
            name = history.names[reason, message] = f"{meta['name'][:230]}.{realtime.time_ns():x}"
            if len(history.names) > _BURST:
                history.names.popitem(last=False)
            event = {
                "metadata": {"name": name},
                "involvedObject": reference_to(about),
                "source": {"component": self._source},
                "reportingComponent": self._source,
                "type": kind,
                "reason": reason,
                "message": message,
                "count": 1,
                "firstTimestamp": timestamp(),
                "lastTimestamp": timestamp(),
            }
            await create(events, namespace, event)

    def _history(self, uid: str, kind: str) -> _History:
        now = self._clock.now()
        history = self._histories.pop((uid, kind), None) or _History(now)
        history.tokens = min(_BURST, history.tokens + (now - history.refilled) / _REFILL_SECONDS)
        history.refilled = now
        self._histories[uid, kind] = history
        if len(self._histories) > _OBJECTS_REMEMBERED:
            self._histories.popitem(last=False)
        return history


def _count_again(event: Object) -> None:
    event["count"] = event.get("count", 1) + 1
    event["lastTimestamp"] = timestamp()
