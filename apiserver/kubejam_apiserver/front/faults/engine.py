"""The fault rules of one server, and the filter that applies them to each request."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from kubejam_apiserver.calls import Send, WebhookCall, WebhookReply
from kubejam_apiserver.front.backend import Undo
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.rule import Rule, RuleStatus, Schedule
from kubejam_apiserver.front.journal.connections import record_of
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.journal.index import MatchIndex
from kubejam_apiserver.front.request import Request
from kubejam_base import realtime
from kubejam_base.errors import BadInput
from kubejam_wire.server.link import Link

if TYPE_CHECKING:
    from kubejam_apiserver.front.faults.fault import Fault, Kind

MAX_RULES = 1000
_REMOVED_KEPT = 100


class Faults:
    """The faults themselves are imported when the first rule is added, to keep the start quick."""

    def __init__(self, context: FaultContext) -> None:
        self._context = context
        self._ids = count(1)
        self._rules: dict[int, Rule] = {}
        self._in_force: dict[Rule, Fault] = {}
        self._index: MatchIndex[Rule] | None = None
        self._removed: deque[Rule] = deque(maxlen=_REMOVED_KEPT)

    def __repr__(self) -> str:
        return f"<Faults {list(self._rules.values())}>"

    def __contains__(self, number: int) -> bool:
        return number in self._rules

    # Adding, reading and removing rules.

    async def add(self, rule: Mapping[str, Any]) -> RuleStatus:
        return (await self.add_all([rule]))[0]

    async def add_all(
        self, rules: Sequence[Any], announce: Callable[[list[RuleStatus]], None] | None = None
    ) -> list[RuleStatus]:
        """Add all of the rules or none.

        `announce` gets the result before any fault is applied, since a fault may close the
        connection that the result is sent on.
        """
        from kubejam_apiserver.front.faults.fault import Condition
        from kubejam_apiserver.front.faults.points import match_open_streams

        parsed = await self._read(rules)
        for _, kind in parsed:
            await kind.on_add(self._context)
        added = []
        actions = []
        for given, kind in parsed:
            fault = kind.lasting_fault()
            if isinstance(kind, Condition):
                rule = self._begin_condition(given, await kind.begin(self._context), kind.duration)
            else:
                rule = self._put_in_force(given, fault)
            actions += match_open_streams(self._context, rule, kind.initial_fault(), fault)
            token = self._context.token.value if rule.name == "rotate_token" else None
            added.append(replace(rule.status(), token=token))
        if announce is not None:
            announce(added)
        for action in actions:
            action()
        return added

    def rules(self) -> list[RuleStatus]:
        """Return every rule that has not been removed, including those that are spent."""
        return [rule.status() for rule in self._rules.values()]

    def fired(self) -> list[RuleStatus]:
        """Return the rules that have fired, including those that were removed recently."""
        rules = sorted((*self._removed, *self._rules.values()), key=lambda rule: rule.id)
        return [rule.status() for rule in rules if rule.fired]

    def get(self, number: int) -> RuleStatus:
        """Return a rule that exists or was removed recently, or raise KeyError."""
        removed = next((rule for rule in self._removed if rule.id == number), None)
        return (removed or self._rules[number]).status()

    def remove(self, number: int) -> RuleStatus:
        """Remove a rule, and release the connections and responses that it holds."""
        if rule := self._rules.pop(number, None):
            rule.end()
            self._removed.append(rule)
        return self.get(number)

    def clear(self) -> list[RuleStatus]:
        return [self.remove(number) for number in list(self._rules)]

    # Applying them.

    def filter(self, proceed: Handler, request: Request) -> Awaitable[None]:
        return self._apply(proceed, request) if self._in_force else proceed(request)

    async def _apply(self, proceed: Handler, request: Request) -> None:
        exchange = request.exchange
        if (record := record_of(exchange)) and (matches := self._matching(record)):
            from kubejam_apiserver.front.faults.fault import Target
            from kubejam_apiserver.front.faults.points import apply_to_request

            for rule, fault in matches:
                await apply_to_request(
                    fault, Target(self._context, rule, exchange.link, record, exchange), request
                )
                if exchange.ended:
                    return
        await proceed(request)

    def on_accept(self, link: Link) -> None:
        if self._in_force:
            from kubejam_apiserver.front.faults.fault import Target

            for rule, fault in self._in_force.items():
                if rule.active:
                    fault.on_accept(Target(self._context, rule, link))

    async def make(self, call: WebhookCall, send: Send) -> WebhookReply:
        """Make a call to a webhook, with a journal entry and the faults of the rules that match it."""
        record = self._context.journal.begin_call(call)
        for rule, fault in reversed(self._matching(record)):
            if rule.try_fire():
                record.note_fault(rule.name)
                send = partial(fault.apply_to_call, rule, send)
        try:
            reply = await send()
        except BaseException:
            record.finish_call("failed")
            raise
        record.finish_call("complete", reply.status)
        return reply

    def skipped(self, call: WebhookCall) -> None:
        self._context.journal.begin_call(call).finish_call("skipped")

    def _matching(self, record: Record) -> list[tuple[Rule, Fault]]:
        """Return the rules in force that match a request, oldest first."""
        if self._index is None:
            self._index = MatchIndex((rule, fault.match) for rule, fault in self._in_force.items())
        matches = []
        for rule in self._index.find(record):
            if rule.active or realtime.monotonic() < rule.refusing_until:
                matches.append((rule, self._in_force[rule]))
            else:
                self._retire(rule)
        return matches

    async def _read(self, rules: Sequence[Any]) -> list[tuple[dict[str, Any], Kind]]:
        from kubejam_apiserver.front.faults.table import read_rule

        if len(rules) + sum(rule.active for rule in self._rules.values()) > MAX_RULES:
            raise BadInput(f"at most {MAX_RULES} rules can be active; remove some first")
        emulation = self._context.emulation
        parsed = []
        for number, rule in enumerate(rules, 1):
            try:
                given, kind = read_rule(rule, emulation.catalog if emulation else ())
                await kind.check(self._context)
            except BadInput as error:
                raise BadInput(f"rule {number}: {error}" if len(rules) > 1 else str(error)) from None
            parsed.append((given, kind))
        return parsed

    def _put_in_force(self, given: dict[str, Any], fault: Fault | None) -> Rule:
        """Create a rule. One that has no lasting fault has done its work, and counts as fired once."""
        rule = self._new_rule(given, fault.schedule if fault else Schedule(times=1), self._release)
        if fault is None:
            rule.try_fire()
        else:
            self._in_force[rule] = fault
            self._index = None
            rule.end_after(fault.lifetime)
        return rule

    def _begin_condition(self, given: dict[str, Any], undo: Undo, duration: float | None) -> Rule:
        """Create a rule that counts as fired once, and stays active until it ends."""
        rule = self._new_rule(given, Schedule(times=None), lambda _: undo())
        rule.try_fire()
        rule.end_after(duration)
        return rule

    def _new_rule(self, given: dict[str, Any], schedule: Schedule, on_end: Callable[[Rule], None]) -> Rule:
        if len(self._rules) >= MAX_RULES and (
            oldest := next((each for each in self._rules.values() if not each.active), None)
        ):
            self.remove(oldest.id)
        rule = Rule(next(self._ids), given, schedule, on_end)
        self._rules[rule.id] = rule
        return rule

    def _retire(self, rule: Rule) -> None:
        if self._in_force.pop(rule, None) is not None:
            self._index = None

    def _release(self, rule: Rule) -> None:
        self._retire(rule)
        for link in list(self._context.journal.links):
            link.withdraw(rule)
