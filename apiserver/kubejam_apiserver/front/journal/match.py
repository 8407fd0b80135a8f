"""Which requests a fault rule or a journal query is about.

A request must fit every key. A value is a pattern or a list of patterns: `*` stands for any text,
and a leading `!` excludes.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kubejam_apiserver.front.journal.entry import KEPT_PARAMETERS, WEBHOOK, Client, Record
from kubejam_base.checking.errors import unknown
from kubejam_base.errors import BadInput

Spellings = Callable[[Record], tuple[str, ...]]
"""Returns the texts that name a request under one key, such as `jobs` and `jobs.batch`."""


def _resource(record: Record) -> tuple[str, ...]:
    _, _, group, resource, subresource, _ = record.action
    names = (resource, f"{resource}.{group}") if group and resource else (resource,)
    return (*names, *(f"{name}/{subresource}" for name in names)) if subresource else names


def _of_client(read: Callable[[Client], str]) -> Spellings:
    return lambda record: (read(record.client),)


_CLIENT_KEYS: dict[str, Callable[[Client], str]] = {
    "user": lambda client: client.user,
    "user_agent": lambda client: client.user_agent,
    "protocol": lambda client: client.protocol,
    "connection": lambda client: str(client.connection),
    "backend": lambda client: str(client.backend),
}
REQUEST_KEYS: dict[str, Spellings] = {
    "verb": lambda record: (record.action.verb,),
    "resource": _resource,
    "subresource": lambda record: (record.action.subresource,),
    "group": lambda record: (record.action.group,),
    "namespace": lambda record: (record.namespace,),
    "name": lambda record: (record.object_name,),
    "method": lambda record: (record.action.method,),
    "path": lambda record: (record.path,),
    "webhook": lambda record: (record.name,) if record.is_webhook_call else (),
    **{name: _of_client(read) for name, read in _CLIENT_KEYS.items()},
}
OUTCOME_KEYS: dict[str, Spellings] = {
    "status": lambda record: (str(record.status),),
    "state": lambda record: (record.state,),
    "fault": lambda record: record.faults,
}
_CHOICES = {
    "verb": ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", WEBHOOK),
    "method": ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"),
    "protocol": ("HTTP/1.1", "HTTP/2"),
    "state": ("open", "complete", "reset", "cancelled", "disconnected", "failed", "skipped"),
}


class Match:
    def __init__(self, given: Mapping[str, Any], keys: Mapping[str, Spellings] = REQUEST_KEYS) -> None:
        self.given = given
        self.tests: dict[str, tuple[Spellings, Patterns]] = {}
        for key, value in given.items():
            if key == "query":
                self._add_query(value)
            elif key in keys:
                self.tests[key] = keys[key], Patterns(key, value)
            else:
                raise unknown("match key", key, [*keys, "query"])

    def __call__(self, record: Record) -> bool:
        return all(patterns.accept(spellings(record)) for spellings, patterns in self.tests.values())

    @property
    def names_client(self) -> bool:
        return "user_agent" in self.given or "connection" in self.given

    @property
    def names_webhook(self) -> bool:
        """A fault rule applies to the server's calls to webhooks only if it asks for them."""
        return "webhook" in self.tests or ("verb" in self.tests and WEBHOOK in self.tests["verb"][1].texts)

    def all_from(self, client: Client) -> bool:
        """Return whether it matches every request of a client, whatever the request is."""
        return all(
            key in _CLIENT_KEYS and patterns.accept((_CLIENT_KEYS[key](client),))
            for key, (_, patterns) in self.tests.items()
        )

    def _add_query(self, parameters: Any) -> None:
        if not isinstance(parameters, Mapping):
            raise BadInput('query must be a mapping, such as {resourceVersion: "0"}')
        for name, value in parameters.items():
            patterns = Patterns(f"query.{name}", value)
            # The journal omits the values of other parameters, so only their presence can be matched.
            if name not in KEPT_PARAMETERS and not {"*", "!*"}.issuperset(patterns.texts):
                raise unknown("recorded query parameter", name, sorted(KEPT_PARAMETERS))
            self.tests[f"query.{name}"] = _parameter(name), patterns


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

    def exact_texts(self) -> list[str] | None:
        """Return the only texts that it accepts, or None if it has a star or an exclusion."""
        if self._excluded or any(len(parts) > 1 for parts in self._wanted):
            return None
        return [parts[0] for parts in self._wanted]

    def accept(self, spellings: Iterable[str]) -> bool:
        if any(_fits(parts, text) for parts in self._excluded for text in spellings):
            return False
        return not self._wanted or any(_fits(parts, text) for parts in self._wanted for text in spellings)


def _parts(key: str, pattern: str) -> list[str]:
    """Check a pattern, and return the texts between its stars."""
    if key == "user_agent":
        pattern = f"*{pattern}*"
    elif key == "path":
        if not pattern.startswith(("/", "*")) or "?" in pattern:
            raise BadInput(f'a path starts with / and has no query, unlike "{pattern}"; see the key query')
        pattern = pattern.rstrip("/") or "/"
    elif key == "group" and "/" in pattern:
        raise BadInput(f'a group has no version: "{pattern.partition("/")[0]}", not "{pattern}"')
    elif key in ("status", "connection", "backend") and not pattern.replace("*", "0").isdecimal():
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
