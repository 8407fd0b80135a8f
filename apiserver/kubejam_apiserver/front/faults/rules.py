"""The rules of one server, and the filter that shows them each request."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.faults.rule import Rule, RuleStatus
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.request import Request
from kubejam_base.errors import BadInput
from kubejam_wire.server.link import Link

if TYPE_CHECKING:
    from kubejam_apiserver.controlplane import ControlPlane
    from kubejam_apiserver.front.faults.fault import Kind

MAX_RULES = 1000
_REMOVED_KEPT = 100


class Faults:
    """The faults themselves are imported with the first rule."""

    def __init__(self, server: ControlPlane) -> None:
        self._server = server
        self._ids = count(1)
        self._rules: dict[int, Rule] = {}
        self._listening: dict[Rule, None] = {}
        self._removed: deque[Rule] = deque(maxlen=_REMOVED_KEPT)

    def __repr__(self) -> str:
        return f"<Faults {list(self._rules.values())}>"

    async def add(self, rule: Mapping[str, Any]) -> RuleStatus:
        return (await self.add_all([rule]))[0]

    async def add_all(
        self, rules: Sequence[Any], announce: Callable[[list[RuleStatus]], None] | None = None
    ) -> list[RuleStatus]:
        """All or none. `announce` gets the result before any connection is struck, its own too."""
        from kubejam_apiserver.front.faults.points import meet_open

        parsed = await self._read(rules)
        for _, kind in parsed:
            await kind.prepare(self._server)
        added, strikes = [], []
        for given, kind in parsed:
            rule = Rule(next(self._ids), given, kind.standing(), self._release)
            self._admit(rule)
            for fault in filter(None, (kind.opening(), rule.fault)):
                strikes += meet_open(self._server, rule, fault)
            token = self._server.token if rule.name == "rotate_token" else None
            added.append(replace(rule.status(), token=token))
        if announce is not None:
            announce(added)
        for strike in strikes:
            strike()
        return added

    def rules(self) -> list[RuleStatus]:
        """Spent ones too, until they are removed."""
        return [rule.status() for rule in self._rules.values()]

    def fired(self) -> list[RuleStatus]:
        """Those that have fired, with the ones removed lately."""
        rules = sorted((*self._removed, *self._rules.values()), key=lambda rule: rule.id)
        return [rule.status() for rule in rules if rule.fired]

    def __contains__(self, number: int) -> bool:
        return number in self._rules

    def get(self, number: int) -> RuleStatus:
        """Raises KeyError, unless the rule is there or was removed lately."""
        removed = next((rule for rule in self._removed if rule.id == number), None)
        return (removed or self._rules[number]).status()

    def remove(self, number: int) -> RuleStatus:
        """Release whatever the rule holds."""
        if rule := self._rules.pop(number, None):
            rule.end()
            self._removed.append(rule)
        return self.get(number)

    def clear(self) -> list[RuleStatus]:
        return [self.remove(number) for number in list(self._rules)]

    async def filter(self, proceed: Handler, request: Request) -> None:
        if self._listening and (record := request.exchange.witness) is not None:
            from kubejam_apiserver.front.faults.points import meet_request

            for rule in list(self._listening):
                if not rule.active and time.monotonic() >= rule.refusing_until:
                    self._listening.pop(rule, None)
                    continue
                await meet_request(self._server, rule, request, cast(Record, record))
                if request.exchange.ended:
                    return
        await proceed(request)

    def greet(self, link: Link) -> None:
        if self._listening:
            from kubejam_apiserver.front.faults.points import meet_connection

            for rule in self._listening:
                meet_connection(self._server, rule, link)

    async def _read(self, rules: Sequence[Any]) -> list[tuple[dict[str, Any], Kind]]:
        from kubejam_apiserver.front.faults.table import read_rule

        if len(rules) + sum(rule.active for rule in self._rules.values()) > MAX_RULES:
            raise BadInput(f"at most {MAX_RULES} rules can be active; remove some first")
        parsed = []
        for number, rule in enumerate(rules, 1):
            try:
                parsed.append(read_rule(rule, self._server.registry.catalog))
                await parsed[-1][1].check(self._server)
            except BadInput as error:
                raise BadInput(f"rule {number}: {error}" if len(rules) > 1 else str(error)) from None
        return parsed

    def _admit(self, rule: Rule) -> None:
        if len(self._rules) >= MAX_RULES and (
            oldest := next((each for each in self._rules.values() if not each.active), None)
        ):
            self.remove(oldest.id)
        self._rules[rule.id] = rule
        if rule.fault is None:
            rule.fired = 1
        else:
            self._listening[rule] = None
            rule.end_after(rule.fault.life)

    def _release(self, rule: Rule) -> None:
        rule.refusing_until = 0.0
        if rule.fault is not None:
            self._listening.pop(rule, None)
            for link in list(self._server.listener.links):
                link.withdraw(rule)
