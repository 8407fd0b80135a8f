"""Finds, among many matches, those that a request fits, without trying each of them.

Each match is one bit of an integer. For every key that some match uses, the index works out the
bits of the matches that accept the request's value, and the answer is what all the keys have in
common. Exact values are looked up. Patterns are tried once for each distinct value.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.journal.match import Match, Patterns, Spellings

T = TypeVar("T")

_VALUES_REMEMBERED = 1024


class MatchIndex(Generic[T]):
    def __init__(self, matches: Iterable[tuple[T, Match]]) -> None:
        self._items: list[T] = []
        self._keys: dict[str, _Key] = {}
        self._for_requests = 0
        self._for_webhook_calls = 0
        for position, (item, match) in enumerate(matches):
            self._items.append(item)
            if match.names_webhook:
                self._for_webhook_calls |= 1 << position
            else:
                self._for_requests |= 1 << position
            for name, (spellings, patterns) in match.tests.items():
                if name not in self._keys:
                    self._keys[name] = _Key(spellings)
                self._keys[name].add(1 << position, patterns)

    def find(self, record: Record) -> Iterator[T]:
        """Yield the items whose match the request fits, in the order that they were given."""
        found = self._for_webhook_calls if record.is_webhook_call else self._for_requests
        for key in self._keys.values():
            if found & key.users:
                found &= key.accepting(key.spellings(record)) | ~key.users
        while found:
            lowest = found & -found
            yield self._items[lowest.bit_length() - 1]
            found ^= lowest


class _Key:
    def __init__(self, spellings: Spellings) -> None:
        self.spellings = spellings
        self.users = 0
        """The bits of the matches that have this key."""
        self.accepting = lru_cache(_VALUES_REMEMBERED)(self._accepting)
        self._exact: defaultdict[str, int] = defaultdict(int)
        self._inexact: list[tuple[int, Patterns]] = []

    def add(self, bit: int, patterns: Patterns) -> None:
        self.users |= bit
        if (texts := patterns.exact_texts()) is None:
            self._inexact.append((bit, patterns))
        for text in texts or ():
            self._exact[text] |= bit

    def _accepting(self, spellings: tuple[str, ...]) -> int:
        found = sum(bit for bit, patterns in self._inexact if patterns.accept(spellings))
        for text in spellings:
            found |= self._exact.get(text, 0)
        return found
