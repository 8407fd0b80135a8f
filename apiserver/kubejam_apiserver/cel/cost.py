"""Limits on the work that expressions may do.

Cost is counted in about the real server's units: one for a call or a field, one for each ten
characters and one for each list item that a function reads. Expressions run on the event loop, so
a budget also ends after a fixed amount of processor time.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

COST_PER_CHARACTER = 0.1

_EXPRESSION_LIMIT = 1_000_000
_REQUEST_LIMIT = 10_000_000
_PROCESSOR_SECONDS = 2.0
_CLOCK_INTERVAL = 500


class TooCostly(Exception):
    """One expression went over its own limit."""

    def __init__(self) -> None:
        super().__init__("operation cancelled: actual cost limit exceeded")


class BudgetExhausted(Exception):
    """The expressions that share a budget went over it together."""

    def __init__(self) -> None:
        super().__init__(
            "validation failed due to running out of cost budget, no further validation rules will be run"
        )


class Budget:
    """The cost that the rules of one object, or the expressions of one policy, may have together."""

    def __init__(self) -> None:
        self.spent = 0.0
        self.next_check = 0.0
        self._expression_limit = 0.0
        self._deadline = time.thread_time() + _PROCESSOR_SECONDS

    @contextmanager
    def expression(self) -> Iterator[None]:
        """Make `spend` count against this budget while one expression runs."""
        outer_limit = self._expression_limit
        self._expression_limit = self.spent + _EXPRESSION_LIMIT
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._expression_limit = outer_limit

    def check(self) -> None:
        if self.spent > self._expression_limit:
            raise TooCostly
        if self.spent > _REQUEST_LIMIT or time.thread_time() > self._deadline:
            raise BudgetExhausted
        self.next_check = self.spent + _CLOCK_INTERVAL


_current: ContextVar[Budget] = ContextVar("budget")


def spend(cost: float) -> None:
    """Count work that the running expression is about to do."""
    budget = _current.get()
    budget.spent += cost
    if budget.spent > budget.next_check:
        budget.check()
