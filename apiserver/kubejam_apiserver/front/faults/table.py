"""The faults by name, and the check of a user's rule against them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from kubejam_apiserver.front.faults import conditions, connection, events, presets, response
from kubejam_apiserver.front.faults.fault import Kind, Scope
from kubejam_apiserver.front.journal.match import REQUEST_KEYS, Patterns
from kubejam_apiserver.resources.resource import Resource
from kubejam_base.checking.errors import shown, unknown
from kubejam_base.checking.sections import keys, read
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource, check_resource_filter

FORMAT = 1
KINDS: dict[str, type[Kind]] = {
    "blackhole": connection.Blackhole,
    "disconnect": connection.Disconnect,
    "goaway": connection.GoAway,
    "reset_stream": connection.ResetStream,
    "max_streams": connection.MaxStreams,
    "respond": response.Respond,
    "delay": response.Delay,
    "end_body": response.EndBody,
    "throttle": response.Throttle,
    "rechunk": response.Rechunk,
    "inject": events.Inject,
    "watch_buffer": events.WatchBuffer,
    "capacity": conditions.Capacity,
    "drain": conditions.Drain,
    "lag": conditions.Lag,
    "rewind": conditions.Rewind,
    "shutdown": conditions.Shutdown,
    "compact": presets.Compact,
    "expire_watch": presets.ExpireWatch,
    "idle_timeout": presets.IdleTimeout,
    "lost_reply": presets.LostReply,
    "restart": presets.Restart,
    "rotate_token": presets.RotateToken,
}
_COMMON_KEYS = ("fault", "format")


def read_rule(value: Any, catalog: Iterable[Resource]) -> tuple[dict[str, Any], Kind]:
    """Check a rule, and return a copy of its mapping and the fault that it describes."""
    given = _as_json(value)
    if given.get("format", FORMAT) != FORMAT or given.get("format") is True:
        raise BadInput(f"format {shown(given['format'])} is not known; this kubejam reads format {FORMAT}")
    if not isinstance(name := given.get("fault"), str):
        among = f" among its keys ({', '.join(given)})" if given and name is None else ""
        raise BadInput(f'a rule needs "fault"{among}, set to one of: {", ".join(KINDS)}')
    if name not in KINDS:
        raise unknown("fault", name, KINDS)
    try:
        kind = _read_keys(KINDS[name], given)
        _check_match(kind, catalog)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    return given, kind


def _as_json(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise BadInput(f"a rule is a mapping, such as {{fault: respond, status: 503}}, not {shown(value)}")
    try:
        # Unlike msgspec's, this encoder turns neither bytes into base64 nor NaN into null.
        text = json.dumps(dict(value), allow_nan=False, ensure_ascii=False)
        return msgspec.json.decode(text.encode(), type=dict[str, Any])
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadInput(f"a rule holds only what JSON can: {error}") from None


def _read_keys(kind: type[Kind], given: dict[str, Any]) -> Kind:
    known = [*_COMMON_KEYS, *keys(kind)]
    for name, value in given.items():
        if name not in known:
            if name in REQUEST_KEYS and "match" in known:
                raise BadInput(f'"{name}" belongs under match, as in match: {{{name}: {shown(value)}}}')
            raise unknown("key", name, known)
    found: Kind = read(kind, {name: value for name, value in given.items() if name not in _COMMON_KEYS})
    return found


def _check_match(kind: Kind, catalog: Iterable[Resource]) -> None:
    """Refuse a rule that could never match a request."""
    if (fault := kind.lasting_fault()) is None:
        return
    if fault.match.names_webhook and not fault.applies_to_webhook_calls:
        raise BadInput(
            "a call to a webhook can get respond, delay, blackhole, disconnect or reset_stream, "
            "at the point request or commit"
        )
    given = getattr(kind, "match", fault.match).given
    for_watches = (
        fault.SCOPE is Scope.EVENTS or fault.after_events is not None or isinstance(kind, presets.ExpireWatch)
    )
    if for_watches and not Patterns("verb", given.get("verb", "*")).accept(("watch",)):
        raise BadInput("this rule acts on watches only; match the verb watch, or leave the verb out")
    check_resource_filter((ApiResource.from_discovery(r.api_version, r.discovery) for r in catalog), given)
