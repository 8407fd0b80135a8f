"""Which requests a fault rule or a journal query is about.

A request must fit every key. A value is a pattern or a list of them: `*` stands for any text, and
a leading `!` excludes.
"""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, cast

from kubejam_apiserver.front.journal.entry import KEPT_PARAMETERS, Record
from kubejam_base.errors import BadInput
from kubejam_wire.server.link import Link

Spellings = Callable[[Record], Iterable[str]]
"""The texts by which a request can be named under one key."""


def _resource(record: Record) -> Iterable[str]:
    _, _, group, resource, subresource, _ = record.action
    names = (resource, f"{resource}.{group}") if group and resource else (resource,)
    return (*names, *(f"{name}/{subresource}" for name in names)) if subresource else names


REQUEST_KEYS: dict[str, Spellings] = {
    "verb": lambda record: (record.action.verb,),
    "resource": _resource,
    "subresource": lambda record: (record.action.subresource,),
    "group": lambda record: (record.action.group,),
    "namespace": lambda record: (record.namespace,),
    "name": lambda record: (record.object_name,),
    "method": lambda record: (record.action.method,),
    "path": lambda record: (record.path,),
    "user": lambda record: (record.client.user,),
    "user_agent": lambda record: (record.client.user_agent,),
    "protocol": lambda record: (record.client.protocol,),
    "connection": lambda record: (str(record.client.connection),),
}
OUTCOME_KEYS: dict[str, Spellings] = {
    "status": lambda record: (str(record.status),),
    "state": lambda record: (record.state,),
    "fault": lambda record: record.faults,
}
_CLIENT_KEYS = {"user", "user_agent", "protocol", "connection"}
_CHOICES = {
    "verb": ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"),
    "method": ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"),
    "protocol": ("HTTP/1.1", "HTTP/2"),
    "state": ("open", "complete", "reset", "cancelled", "disconnected"),
}


def unknown(what: str, given: object, choices: Iterable[str]) -> BadInput:
    choices = list(choices)
    close = get_close_matches(str(given), choices, 1)
    hint = f' (did you mean "{close[0]}"?)' if close else ""
    return BadInput(f'there is no {what} "{given}"{hint}; choose from: {", ".join(choices)}')


class Match:
    def __init__(self, given: Mapping[str, Any], keys: Mapping[str, Spellings] = REQUEST_KEYS) -> None:
        self.given = given
        self._tests: list[tuple[Spellings, Patterns]] = []
        for key, value in given.items():
            if key == "query":
                self._add_query(value)
            elif key in keys:
                self._tests.append((keys[key], Patterns(key, value)))
            else:
                raise unknown("match key", key, [*keys, "query"])

    def __call__(self, record: Record) -> bool:
        return all(patterns.accept(spellings(record)) for spellings, patterns in self._tests)

    @property
    def names_client(self) -> bool:
        return "user_agent" in self.given or "connection" in self.given

    def takes_whole(self, link: Link) -> bool:
        """Whether it matches a connection, whatever is asked on it."""
        # These keys read only `client`, which a link has as a record does.
        return self.given.keys() <= _CLIENT_KEYS and self(cast(Record, link))

    def _add_query(self, parameters: Any) -> None:
        if not isinstance(parameters, Mapping):
            raise BadInput('query must be a mapping, such as {resourceVersion: "0"}')
        for name, value in parameters.items():
            patterns = Patterns(f"query.{name}", value)
            # Another's value is blanked, so only whether it is there can be asked.
            if name not in KEPT_PARAMETERS and not {"*", "!*"}.issuperset(patterns.texts):
                raise unknown("recorded query parameter", name, sorted(KEPT_PARAMETERS))
            self._tests.append((_parameter(name), patterns))


def _parameter(name: str) -> Spellings:
    return lambda record: (value,) if (value := record.query.get(name)) is not None else ()


class Patterns:
    def __init__(self, key: str, given: Any) -> None:
        values = given if isinstance(given, list | tuple) else [given]
        if not values or not all(isinstance(value, str | int) for value in values):
            raise BadInput(f"{key} must be a text, a whole number or a list of them, not {given!r}")
        self.texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
        self._wanted = [_parts(key, text) for text in self.texts if not text.startswith("!")]
        self._excluded = [_parts(key, text[1:]) for text in self.texts if text.startswith("!")]

    def accept(self, spellings: Iterable[str]) -> bool:
        if any(_fits(parts, text) for parts in self._excluded for text in spellings):
            return False
        return not self._wanted or any(_fits(parts, text) for parts in self._wanted for text in spellings)


def _parts(key: str, pattern: str) -> list[str]:
    """The texts between the stars."""
    if key == "user_agent":
        pattern = f"*{pattern}*"
    elif key == "path":
        if not pattern.startswith(("/", "*")) or "?" in pattern:
            raise BadInput(f'a path starts with / and has no query, unlike "{pattern}"; see the key query')
        pattern = pattern.rstrip("/") or "/"
    elif key == "group" and "/" in pattern:
        raise BadInput(f'a group has no version: "{pattern.partition("/")[0]}", not "{pattern}"')
    elif key in ("status", "connection") and not pattern.replace("*", "0").isdecimal():
        raise BadInput(f'{key} must be a number, not "{pattern}"')
    parts = pattern.split("*")
    if key in _CHOICES and not any(_fits(parts, choice) for choice in _CHOICES[key]):
        raise unknown(key, pattern, _CHOICES[key])
    return parts


def _fits(parts: list[str], text: str) -> bool:
    if len(parts) == 1:
        return text == parts[0]
    position = len(parts[0])
    for part in parts[1:-1]:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return text.startswith(parts[0]) and text.endswith(parts[-1], position)
