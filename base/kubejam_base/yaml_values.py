"""Builds JSON values from the events of a YAML parser, within limits on their depth and size.

PyYAML's own composer is not used. It has no such limits, and its C version overflows the stack.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from kubejam_base.yaml_dialects import TAG, Dialect

_MAX_DEPTH = 100
_MAX_ALIASED_VALUES = 100_000
_MAX_ALIASED_CHARACTERS = 3 << 20


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    line: int
    item_lines: tuple[int, ...] = ()
    """The line of each entry, if the document is a list or has one under `items`."""
    repeated_keys: tuple[tuple[int, str], ...] = ()
    """The line and the name of each key that replaced an earlier one."""


class Refused(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class TooMuch(Refused):
    """The text is past a limit, so there is no use in reading it another way."""


class _Anchored(NamedTuple):
    """A mapping or a list that has an anchor, with what each alias of it adds to the totals."""

    value: Any
    values: int
    characters: int
    height: int


class Builder:
    def __init__(self, events: Iterator[Any], dialect: Dialect, most_values: float) -> None:
        self._events = events
        self._dialect = dialect
        self._most_values = most_values
        self._anchors: dict[str, yaml.ScalarEvent | _Anchored | None] = {}
        """An anchor maps to None while its value is still being read."""
        self._item_lines: list[int] = []
        self._repeated_keys: list[tuple[int, str]] = []
        self._values = self._characters = self._deepest = 0
        self._aliased_values = self._aliased_characters = 0

    def documents(self) -> Iterator[Document]:
        """Yield every document, empty ones too. The text is parsed only as far as it is asked for."""
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._build(event, 0, holds_items=True)
                yield Document(value, _line(event), tuple(self._item_lines), tuple(self._repeated_keys))
                self._anchors.clear()
                self._item_lines.clear()
                self._repeated_keys.clear()

    def _build(self, event: Any, depth: int, *, holds_items: bool = False) -> Any:
        line = _line(event)
        node = self._resolve(event)
        if isinstance(node, _Anchored):
            self._count(line, node.values, depth + node.height)
            return copy.deepcopy(node.value)
        before = self._values, self._characters, self._deepest
        self._count(line, 1, depth)
        if isinstance(node, yaml.ScalarEvent):
            try:
                return self._dialect.value(node)
            except ValueError as error:
                raise Refused(line, str(error)) from None
        self._deepest = depth
        value: Any
        if isinstance(node, yaml.MappingStartEvent):
            value = self._mapping(depth)
        else:
            value = self._sequence(depth, holds_items)
        if node.anchor and self._anchors[node.anchor] is None:
            size = self._values - before[0], self._characters - before[1], self._deepest - depth
            self._anchors[node.anchor] = _Anchored(value, *size)
        self._deepest = max(self._deepest, before[2])
        return value

    def _sequence(self, depth: int, holds_items: bool) -> list[Any]:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            if holds_items:
                self._item_lines.append(_line(event))
            items.append(self._build(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            line = _line(event)
            key = self._key(event)
            value = self._build(next(self._events), depth + 1, holds_items=depth == 0 and key == "items")
            if key is not None:
                self._set(mapping, key, value, line)
            elif self._dialect.last_key_wins:
                for name, item in _merge(value, line).items():
                    self._set(mapping, name, item, line)
            else:
                merged |= {name: item for name, item in _merge(value, line).items() if name not in merged}
        return merged | mapping if merged else mapping

    def _key(self, event: Any) -> str | None:
        """Return the text of a key, or None for the merge key `<<`."""
        node = self._resolve(event)
        if not isinstance(node, yaml.ScalarEvent):
            raise Refused(_line(event), "a key must be plain text; is a {{ template }} left here?")
        if node.value == "<<" and (node.implicit[0] or node.tag == TAG + "merge"):
            return None
        try:
            return self._dialect.key(node)
        except ValueError as error:
            raise Refused(_line(event), str(error)) from None

    def _set(self, mapping: dict[str, Any], key: str, value: Any, line: int) -> None:
        if key in mapping:
            if not self._dialect.last_key_wins:
                raise Refused(line, f'the key "{key}" appears twice; is a --- missing?')
            self._repeated_keys.append((line, key))
        mapping[key] = value

    def _resolve(self, event: Any) -> Any:
        """Return what an alias stands for. Any other event is returned itself, once its anchor is noted."""
        if isinstance(event, yaml.AliasEvent):
            return self._follow(str(event.anchor), _line(event))
        if event.tag and event.tag.startswith("!") and not self._dialect.local_tags:
            problem = f"YAML reads {event.tag} as a tag; put a pattern that starts with ! in quotes"
            raise Refused(_line(event), problem)
        is_scalar = isinstance(event, yaml.ScalarEvent)
        if is_scalar:
            self._characters += len(event.value)
        if event.anchor:
            self._anchors[event.anchor] = event if is_scalar else None
        return event

    def _follow(self, anchor: str, line: int) -> yaml.ScalarEvent | _Anchored:
        if anchor not in self._anchors:
            raise Refused(line, f"*{anchor} is an alias of no anchor; if it is text, put it in quotes")
        if (node := self._anchors[anchor]) is None:
            raise Refused(line, f"the value of &{anchor} contains itself")
        values, characters = node[1:3] if isinstance(node, _Anchored) else (1, len(node.value))
        self._characters += characters
        self._aliased_values += values
        self._aliased_characters += characters
        if self._aliased_values > _MAX_ALIASED_VALUES:
            raise TooMuch(line, f"aliases expand to more than {_MAX_ALIASED_VALUES} values")
        if self._aliased_characters > _MAX_ALIASED_CHARACTERS:
            raise TooMuch(line, f"aliases expand to more than {_MAX_ALIASED_CHARACTERS} characters")
        return node

    def _count(self, line: int, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > _MAX_DEPTH:
            raise TooMuch(line, f"values nest more than {_MAX_DEPTH} deep")
        if self._values > self._most_values:
            raise TooMuch(line, f"it holds more than {self._most_values} values")


def _merge(value: Any, line: int) -> dict[str, Any]:
    """Return what `<<` brings in. Of several mappings, the first that has a key gives its value."""
    merged: dict[str, Any] = {}
    for base in value if isinstance(value, list) else [value]:
        if not isinstance(base, dict):
            raise Refused(line, "<< can merge only mappings")
        merged |= {name: item for name, item in base.items() if name not in merged}
    return merged


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
