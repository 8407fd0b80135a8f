"""The faults by name, and a user's mapping checked against them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import msgspec

from kubejam_apiserver.front.faults import connection, events, presets, response
from kubejam_apiserver.front.faults.fault import Kind, Scope
from kubejam_apiserver.front.journal.match import REQUEST_KEYS, Patterns, unknown
from kubejam_apiserver.resources.resource import Resource
from kubejam_base.errors import BadInput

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
    "compact": presets.Compact,
    "expire_watch": presets.ExpireWatch,
    "idle_timeout": presets.IdleTimeout,
    "lost_reply": presets.LostReply,
    "restart": presets.Restart,
    "rotate_token": presets.RotateToken,
}
_VALUE_SHOWN = 80
_MISSPELT = 0.9


def read_rule(value: Any, catalog: Iterable[Resource]) -> tuple[dict[str, Any], Kind]:
    """A copy of the mapping, and what it means."""
    given = _as_json(value)
    if given.get("format", FORMAT) != FORMAT or given.get("format") is True:
        raise BadInput(f"format {_shown(given['format'])} is not known; this kubejam reads format {FORMAT}")
    if not isinstance(name := given.get("fault"), str):
        keys = f" among its keys ({', '.join(given)})" if given and name is None else ""
        raise BadInput(f'a rule needs "fault"{keys}, set to one of: {", ".join(KINDS)}')
    if name not in KINDS:
        raise unknown("fault", name, KINDS)
    try:
        kind = KINDS[name](**_read_keys(KINDS[name], given))
        _check_match(kind, catalog)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    return given, kind


def _as_json(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise BadInput(f"a rule is a mapping, such as {{fault: respond, status: 503}}, not {_shown(value)}")
    try:
        # Unlike msgspec's, this encoder turns neither bytes into base64 nor NaN into null.
        text = json.dumps(dict(value), allow_nan=False, ensure_ascii=False)
        return msgspec.json.decode(text.encode(), type=dict[str, Any])
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise BadInput(f"a rule holds only what JSON can: {error}") from None


def _read_keys(kind: type[Kind], given: dict[str, Any]) -> dict[str, Any]:
    readers = {field.name: field.metadata["read"] for field in fields(kind)}
    found = {}
    for name, value in given.items():
        if name in ("fault", "format"):
            continue
        if name not in readers:
            if name in REQUEST_KEYS and "match" in readers:
                raise BadInput(f'"{name}" belongs under match, as in match: {{{name}: {_shown(value)}}}')
            raise unknown("key", name, ["fault", "format", *readers])
        try:
            if value is not None:
                found[name] = readers[name](value)
        except ValueError as wanted:
            raise BadInput(f"{name} cannot be {_shown(value)}; it must be {wanted}") from None
    return found


def _check_match(kind: Kind, catalog: Iterable[Resource]) -> None:
    """Refuse what could never fire. An unknown resource passes, for its definition may come later."""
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
    names = {name: name for resource in catalog for name in (resource.plural, resource.name)}
    for resource in catalog:
        for other in (resource.plural, resource.kind.lower(), *resource.discovery.get("shortNames", ())):
            names.setdefault(other, resource.plural)
            for group in (resource.group, f"{resource.version}.{resource.group}"):
                names.setdefault(f"{other}.{group}", resource.name)
    for text in Patterns("resource", given.get("resource", "*")).texts:
        name = text.lstrip("!").partition("/")[0]
        if (meant := names.get(name.lower(), name.lower())) != name:
            raise BadInput(f'a resource is named by its plural in lower case: "{meant}", not "{name}"')
        unqualified = name.isalnum() and "group" not in given
        if unqualified and name not in names and (close := get_close_matches(name, names, 1, _MISSPELT)):
            raise BadInput(
                f'there is no resource "{name}" (did you mean "{names[close[0]]}"?); '
                "for one that is yet to be defined, name its group too"
            )


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _VALUE_SHOWN else text[:_VALUE_SHOWN] + "..."
