"""Waits until a state meets a condition, and shows the last state if it never does."""

import inspect
import pprint
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from kubejam.cluster.arguments import SECONDS, checked
from kubejam.cluster.objects import UnknownResource
from kubejam_base import realtime
from kubejam_wire.kube.objects import dig

Until = str | Callable[[Any], object] | None

_DELETED = "deleted"
_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.05
_LONGEST_STATE = 4000


class Wait:
    """One wait. It leaves the sleeping to its caller, so that it serves `wait` and `async_wait`."""

    def __init__(self, subject: str, read: Callable[[], Any], until: Until, timeout: float) -> None:
        if not (until is None or isinstance(until, str) or callable(until)):
            raise TypeError(f'until must be a condition such as "Ready", or a function, not {until!r:.80}')
        self.state: Any = None
        self._subject = subject
        self._read = read
        self._until = until
        self._timeout: float = checked("timeout", timeout, SECONDS)
        self._note = ""

    def pauses(self) -> Iterator[float]:
        """Yield the seconds to sleep after each failed check, until the condition holds."""
        __tracebackhide__ = True
        deadline = realtime.monotonic() + self._timeout
        pause = _FIRST_PAUSE
        while not self._holds():
            if (left := deadline - realtime.monotonic()) <= 0:
                raise TimeoutError(self._report())
            yield min(pause, left)
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _holds(self) -> bool:
        self.state = None
        self._note = ""
        try:
            self.state = _not_awaitable(self._read())
            if isinstance(self._until, str):
                return _meets(self.state, self._until)
            if self._until is None or self.state is None:
                return bool(self.state)
            return bool(_not_awaitable(self._until(self.state)))
        except LookupError as error:  # A field that is not there yet.
            self._note = f"The last attempt raised {error!r}.\n"
        except UnknownResource as error:  # The code under test may be about to define it.
            self._note = f"{str(error)[0].upper()}{str(error)[1:]}\n"
        return False

    def _report(self) -> str:
        goal = "" if self._until is None else f" to meet {describe(self._until)}"
        goal = f" to be {self._until}" if isinstance(self._until, str) else goal
        return (
            f"timed out after {self._timeout:g} s waiting for {self._subject}{goal}\n"
            f"{self._note}Last seen: {_show(self.state)}"
        )


def describe(function: object) -> str:
    """Name a function for a message. A lambda is named by its line."""
    name: str = getattr(function, "__name__", None) or repr(function)
    if name != "<lambda>":
        return name
    return f"the lambda at line {function.__code__.co_firstlineno}"  # type: ignore[attr-defined]


def _not_awaitable(value: Any) -> Any:
    """Refuse a coroutine, which is truthy and would end every wait at once."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("a wait takes plain functions, not async ones")
    return value


def _meets(state: Any, wanted: str) -> bool:
    if wanted.lower() in (_DELETED, "delete"):
        return not state
    if isinstance(state, list):
        return bool(state) and all(_meets(each, wanted) for each in state)
    kind, equals, status = wanted.lower().partition("=")
    if not equals and str(dig(state, "status", "phase")).lower() == kind:
        return True
    generation = dig(state, "metadata", "generation") or 0
    for entry in dig(state, "status", "conditions") or ():
        if str(dig(entry, "type")).lower() == kind:
            # As in kubectl wait: a condition that describes an earlier spec does not count.
            observed = entry.get("observedGeneration") or dig(state, "status", "observedGeneration")
            current = not isinstance(observed, int) or observed >= generation
            return current and str(entry.get("status")).lower() == (status or "true")
    return False


def _show(state: Any) -> str:
    objects = state if isinstance(state, list) else [state]
    if state is None:
        return "nothing"
    if objects and all(isinstance(dig(each, "metadata"), dict) for each in objects):
        briefs = [_brief(each, whole=len(objects) == 1) for each in objects]
        count = f"{len(objects)} in all" if isinstance(state, list) else "this object"
        text = f"{count}\n{yaml.dump_all(briefs, sort_keys=False, allow_unicode=True)}"
    else:
        text = pprint.pformat(state)
    return text if len(text) <= _LONGEST_STATE else f"{text[:_LONGEST_STATE]}\n(and more)"


def _brief(obj: dict[str, Any], *, whole: bool) -> dict[str, Any]:
    """Return what to show of an object: its status before its spec, and none of a Secret's values."""
    meta = {key: value for key, value in obj["metadata"].items() if key != "managedFields"}
    if obj.get("kind") == "Secret":
        obj = obj | {"data": dict.fromkeys(obj.get("data") or (), "(hidden)")}
        meta["annotations"] = dict.fromkeys(meta.get("annotations") or (), "(hidden)")
    status = {"status": obj["status"]} if "status" in obj else {}
    if not whole:
        return {"name": meta.get("name")} | status
    return {"kind": obj.get("kind"), "metadata": meta} | status | obj | {"metadata": meta}
