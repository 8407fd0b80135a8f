"""Applies a fault at its point: at once, when a response's gate reaches the point, or by a timer."""

from collections.abc import Callable, Iterator
from functools import partial

from kubejam_apiserver.front.faults.context import FaultContext
from kubejam_apiserver.front.faults.fault import Fault, Scope, Target
from kubejam_apiserver.front.faults.rule import Rule
from kubejam_apiserver.front.journal.connections import open_records
from kubejam_apiserver.front.request import Request
from kubejam_base import realtime
from kubejam_wire.server.link import Link

Action = Callable[[], None]


async def apply_to_request(fault: Fault, target: Target, request: Request) -> None:
    """Apply the fault to a new request that it matches, or arrange that for a later point."""
    if realtime.monotonic() < target.rule.refusing_until:
        target.note_in_journal()
        fault.apply(target)
    elif not target.rule.active or not fault.can_apply(target) or _already_applied(fault, target):
        return
    elif fault.deferred or fault.point != "request":
        _apply_later(fault, target)
    elif _try_fire(fault, target):
        await fault.apply_before_handling(target, request)


def match_open_streams(
    context: FaultContext, rule: Rule, initial: Fault | None, lasting: Fault | None
) -> list[Action]:
    """Find the open streams that a new rule fires on, and return one action for each."""
    counted = lasting is not None and lasting.counted
    actions: list[Action] = []
    if initial is not None:
        for target in _open_targets(context, rule, initial, counted=counted):
            target.note_in_journal()
            actions.append(partial(initial.apply, target))
    if lasting is not None:
        needs_body = lasting.SCOPE in (Scope.BODY, Scope.EVENTS)
        for target in _open_targets(context, rule, lasting, counted=counted):
            if _already_applied(lasting, target):
                continue
            if lasting.deferred or (needs_body and not _headers_sent(target)):
                _apply_later(lasting, target)
            elif _try_fire(lasting, target):
                actions.append(partial(lasting.apply, target))
    return actions


def _open_targets(context: FaultContext, rule: Rule, fault: Fault, *, counted: bool) -> Iterator[Target]:
    """Yield the newest request first, because that is the one that a test has just opened."""
    if not fault.applies_to_open_streams:
        return
    # A node's long-lived watches would use up a count that was meant for the client under test.
    spares_nodes = counted and not fault.match.names_client
    requests: dict[int, Target] = {}
    idle: list[Target] = []
    for link, client in reversed(context.journal.clients()):
        if spares_nodes and client.is_kubelet:
            continue
        for record in filter(fault.match, open_records(link)):
            target = Target(context, rule, link, record, record.exchange)
            if target.is_watch or fault.SCOPE in (Scope.CONNECTION, Scope.STREAM):
                requests[record.id] = target
        if fault.applies_to_idle_connections and not link.http.exchanges and fault.match.all_from(client):
            idle.append(Target(context, rule, link))
    newest_first = [requests[number] for number in sorted(requests, reverse=True)]
    yield from filter(fault.can_apply, newest_first + idle)


def _headers_sent(target: Target) -> bool:
    exchange = target.exchange
    return exchange.started and (exchange.gate is None or exchange.gate.head is None)


def _already_applied(fault: Fault, target: Target) -> bool:
    return fault.SCOPE is Scope.CONNECTION and target.link in target.rule.links


def _try_fire(fault: Fault, target: Target) -> bool:
    if not (fault.FIRES_LATER or target.try_fire()):
        return False
    if fault.SCOPE is Scope.CONNECTION:
        target.rule.links.add(target.link)
    return True


def _apply_later(fault: Fault, target: Target) -> None:
    """The match is counted at the point, so a response that never gets there does not use up the rule."""
    rule = target.rule

    def fire() -> None:
        if not _already_applied(fault, target) and _try_fire(fault, target):
            fault.apply(target)

    if fault.after_idle is not None and fault.SCOPE is Scope.CONNECTION:
        rule.links.add(target.link)
        _when_connection_idles(fault, target.context, rule, target.link, fault.after_idle)
        return
    gate = target.gate
    gate.unsized |= fault.SCOPE is Scope.BODY
    if fault.after_idle is not None:
        gate.call_after(rule, 0, "bytes", partial(_when_response_idles, target, fault.after_idle, fire))
    elif fault.after_events is not None:
        gate.call_after(rule, fault.after_events, "writes", fire)
    elif fault.after_bytes is not None or fault.point != "commit":
        gate.call_after(rule, fault.after_bytes or 0, "bytes", fire)
    else:
        gate.call_after(rule, 0, "ready", fire)


def _when_response_idles(target: Target, idle: float, fire: Action) -> None:
    gate = target.gate
    sent_before = gate.last_sent

    def check() -> None:
        if (left := gate.last_sent + idle - realtime.monotonic()) > 0 and gate.last_sent != sent_before:
            gate.call_later(target.rule, left, check)
        else:
            fire()

    gate.call_later(target.rule, idle, check)


def _when_connection_idles(fault: Fault, context: FaultContext, rule: Rule, link: Link, idle: float) -> None:
    """The server answers whatever a client sends, so its own last write shows when both went quiet."""

    def check() -> None:
        if link.closing:
            return
        if (left := link.last_sent + idle - realtime.monotonic()) > 0:
            rule.call_later(link, left, check)
        elif not rule.try_fire():
            rule.links.discard(link)
        else:
            targets = [Target(context, rule, link, each, each.exchange) for each in open_records(link)]
            for target in targets:
                target.note_in_journal()
            fault.apply(targets[-1] if targets else Target(context, rule, link))

    rule.call_later(link, idle, check)
