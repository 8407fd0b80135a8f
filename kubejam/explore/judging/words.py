"""Tells the random parts of a text from the rest.

A word is stable if every healthy run stored it somewhere. Any other word is taken to be random. So
`web-x7k2p` and `web-9qm4t` both read `web-*`, wherever they turn up, and nobody has to say how the
controller makes its names. A new word that is not random, such as `Failed`, is replaced too, but
that hides nothing: it still differs from the stable word that the healthy runs have in its place.

Times are found by their form, because runs that start together share them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kubejam_base import realtime

TIME = "<time>"
RANDOM = "<random>"

_YEAR = 365 * 86400
_NOT_AFTER_WORD = r"(?<![0-9A-Za-z])"
_DATE = r"\d{4}-\d\d-\d\d[T _]\d\d[:-]\d\d(?:[:-]\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_COMPACT_DATE = r"20\d\d[01]\d[0-3]\d[Tt_-]?[0-2]\d[0-5]\d(?:[0-5]\d)?\d*Z?"
_CLOCK = r"\d\d?:\d\d:\d\d(?:\.\d+)?"
_EPOCH = r"(?P<epoch>\d{10})(?:\d{3}){0,3}(?:\.\d+)?"
_TIMES = re.compile(rf"{_NOT_AFTER_WORD}(?:{_DATE}|{_COMPACT_DATE}|{_CLOCK}|{_EPOCH})(?![0-9])")

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}(?![0-9A-Za-z])"
_DECIMAL = r"\d+\.\d+(?:e-?\d+)?[a-z]*(?![0-9A-Za-z])"
_BASE64 = r"(?=[\w+/-]{0,63}[A-Z])(?=[\w+/-]{0,63}[a-z])[\w+/-]{11,}=*"
_WORDS = re.compile(rf"{TIME}|{_UUID}|{_IPV4}|{_BASE64}|{_DECIMAL}|[^\W_]+")
_RUN_OF_RANDOM = re.compile(rf"[-_+/]*{RANDOM}(?:{RANDOM}|[-_+/=])*")
_RUN_OF_STARS = re.compile(r"\*(?:[-.]\*)+")


def without_times(text: str) -> str:
    return _TIMES.sub(_as_time, text)


def words_in(value: Any) -> Iterator[str]:
    """Yield the words in the keys and the values of a JSON value."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from words_in(item)
    else:
        yield from _WORDS.findall(without_times(str(value)))


class Vocabulary:
    def __init__(self, stable: Iterable[str]) -> None:
        self._stable = frozenset(stable) | {TIME}

    def random_words(self, text: str) -> set[str]:
        return set(words_in(text)) - self._stable

    def name(self, text: str) -> str:
        """Return a name with `*` for each random part."""
        return _RUN_OF_STARS.sub("*", self.text(text, lambda _: None).replace(RANDOM, "*").replace(TIME, "*"))

    def text(self, text: str, meaning: Callable[[str], str | None]) -> str:
        """Replace each word by its `meaning` if it has one, and otherwise by RANDOM unless it is stable."""

        def replace(match: re.Match[str]) -> str:
            return meaning(word := match[0]) or (word if word in self._stable else RANDOM)

        replaced = _WORDS.sub(replace, without_times(text))
        return RANDOM if _RUN_OF_RANDOM.fullmatch(replaced) else replaced


def _as_time(match: re.Match[str]) -> str:
    epoch = match["epoch"]
    return TIME if epoch is None or abs(int(epoch) - realtime.time()) < _YEAR else match[0]
