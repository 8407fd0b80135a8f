"""A handle on a fault rule. Its count can still be read after the rule or the cluster has gone."""

import json
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

from kubejam_apiserver.front.faults.engine import Faults
from kubejam_apiserver.front.faults.rule import RuleStatus

Call = Callable[[Callable[[], Any]], Any]
"""Runs a function on the cluster's loop. Raises RuntimeError once the cluster has stopped."""


class Fault:
    """One rule. Leaving its `with` block removes it."""

    def __init__(self, call: Call, engine: Faults, status: RuleStatus) -> None:
        self._call = call
        self._engine = engine
        self._status = status
        self._over = False

    def __repr__(self) -> str:
        return f"<Fault {summary(self._current())}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fault) and (other._engine, other._status.id) == (
            self._engine,
            self._status.id,
        )

    def __hash__(self) -> int:
        return hash(self._status.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @property
    def rule(self) -> dict[str, Any]:
        return deepcopy(self._status.rule)

    @property
    def fired(self) -> int:
        """How many times the rule has been applied."""
        return self._current().fired

    @property
    def active(self) -> bool:
        """Whether the rule is still in place, and has not used up its `times` or `duration`."""
        return self._current().active and not self._over

    def remove(self) -> None:
        """Remove the rule. A second call does nothing."""
        with suppress(KeyError, RuntimeError):
            self._status = self._call(lambda: self._engine.remove(self._status.id))
        self._over = True

    def _current(self) -> RuleStatus:
        try:
            try:
                self._status = self._call(lambda: self._engine.get(self._status.id))
            except RuntimeError:  # Its loop has ended, so any thread may read it.
                self._over = True
                self._status = self._engine.get(self._status.id)
        except KeyError:  # Removed long ago.
            self._over = True
        return self._status


def summary(status: RuleStatus) -> str:
    return f"{json.dumps(status.rule, default=repr)}, fired {status.fired}"
