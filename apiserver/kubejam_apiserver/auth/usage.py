"""Notes what each ServiceAccount has asked for. Unlike the journal, it does not forget old requests."""

from collections.abc import Iterator

from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_apiserver.users import ACCOUNT_PREFIX, User

MOST_ACTIONS = 20_000
"""This many different actions are kept, of all accounts together."""
MOST_NAMES = 16
"""An action keeps the names of this many objects. With more, it counts as an action on any object."""

_LONGEST_TEXT = 1024

_Key = tuple[str, bool, tuple[str, str, str, str, str], str | None]
"""The user, the decision, the request's attributes from the verb to the namespace, and its path."""


class Usage:
    def __init__(self) -> None:
        self.left_out = 0
        """The number of requests that there was no room for."""
        self._names: dict[_Key, set[str]] = {}
        """The objects of each action. The empty name stands for any object."""

    def record(self, user: User, asked: RequestAttributes, allowed: bool) -> None:
        key = user.name, allowed, asked[:5], asked.path
        names = self._names.get(key)
        if names is None:
            if not user.name.startswith(ACCOUNT_PREFIX):
                return
            if len(self._names) >= MOST_ACTIONS or len(repr(key)) > _LONGEST_TEXT:
                self.left_out += 1
                return
            names = self._names[key] = set()
        if asked.name not in names:
            names.add(asked.name if len(names) < MOST_NAMES and len(asked.name) <= _LONGEST_TEXT else "")

    def actions(self, user: User, *, allowed: bool) -> Iterator[tuple[RequestAttributes, set[str]]]:
        """Yield each different action that a user was allowed, or denied, with the names of its objects."""
        for (name, decision, action, path), names in self._names.items():
            if (name, decision) == (user.name, allowed):
                yield RequestAttributes(*action, path=path), names
