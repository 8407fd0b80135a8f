"""Brings a fault to its point: at once, or by a call from a response's gate or from a timer."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from kubejam_apiserver.front.faults.fault import Fault, Hit, Reach
from kubejam_apiserver.front.faults.rule import Rule
from kubejam_apiserver.front.journal.connections import open_records
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.request import Request
from kubejam_wire.server.link import Link

if TYPE_CHECKING:
    from kubejam_apiserver.controlplane import ControlPlane


async def meet_request(server: "ControlPlane", rule: Rule, request: Request, record: Record) -> None:
    fault, exchange = rule.fault, request.exchange
    if fault is None or not fault.match(record):
        return
    hit = Hit(server, rule, exchange.link, record, exchange)
    if time.monotonic() < rule.refusing_until:
        hit.note()
        fault.strike(hit)
    elif not rule.active or not fault.suits(hit) or _taken(fault, hit):
        return
    elif fault.deferred or fault.point != "request":
        _arm(fault, hit)
    elif _draw(fault, hit):
        await fault.strike_request(hit, request)


def meet_connection(server: "ControlPlane", rule: Rule, link: Link) -> None:
    if rule.fault is not None and rule.active:
        rule.fault.greet(Hit(server, rule, link))


def meet_open(server: "ControlPlane", rule: Rule, fault: Fault) -> list[Callable[[], None]]:
    """Count what the rule fires on among what is open, and return the strikes, to be made later."""
    strikes: list[Callable[[], None]] = []
    for hit in _open_hits(server, rule, fault) if fault.reaches_open else ():
        if not fault.suits(hit):
            continue
        if fault is not rule.fault:
            hit.note()
        elif _taken(fault, hit):
            continue
        elif fault.deferred or (fault.REACH in (Reach.BODY, Reach.EVENTS) and not _past_headers(hit)):
            _arm(fault, hit)
            continue
        elif not _draw(fault, hit):
            continue
        strikes.append(partial(fault.strike, hit))
    return strikes


def _open_hits(server: "ControlPlane", rule: Rule, fault: Fault) -> Iterator[Hit]:
    """Newest first, for that is the one which a test has just opened."""
    # A node's standing watches would use up a count that was meant for the client under test.
    spares_nodes = rule.fault is not None and rule.fault.counted and not fault.match.names_client
    hits, idle = [], []
    for link in reversed(server.listener.links):
        if link.client is None or link.closing or (spares_nodes and link.client.is_kubelet):
            continue
        for record in filter(fault.match, open_records(link)):
            hit = Hit(server, rule, link, record, record.exchange)
            if hit.is_watch or fault.REACH in (Reach.CONNECTION, Reach.STREAM):
                hits.append((record.id, hit))
        if fault.reaches_idle and not link.http.exchanges and fault.match.takes_whole(link):
            idle.append(Hit(server, rule, link))
    yield from (hit for _, hit in sorted(hits, key=lambda pair: -pair[0]))
    yield from idle


def _past_headers(hit: Hit) -> bool:
    exchange = hit.exchange
    return exchange.started and (exchange.gate is None or exchange.gate.head is None)


def _taken(fault: Fault, hit: Hit) -> bool:
    return fault.REACH is Reach.CONNECTION and hit.link in hit.rule.links


def _draw(fault: Fault, hit: Hit) -> bool:
    if not (fault.DRAWS_ITSELF or hit.draw()):
        return False
    if fault.REACH is Reach.CONNECTION:
        hit.rule.links.add(hit.link)
    return True


def _arm(fault: Fault, hit: Hit) -> None:
    """The schedule is drawn at the point, so a response that never gets there uses none of it."""
    rule = hit.rule

    def fire() -> None:
        if not _taken(fault, hit) and _draw(fault, hit):
            fault.strike(hit)

    if fault.after_idle is not None and fault.REACH is Reach.CONNECTION:
        rule.links.add(hit.link)
        _time_connection(fault, Hit(hit.server, rule, hit.link), fault.after_idle)
        return
    gate = hit.gate
    gate.unsized |= fault.REACH is Reach.BODY
    if fault.after_idle is not None:
        gate.call_after(rule, 0, "bytes", partial(_time_response, hit, fault.after_idle, fire))
    elif fault.after_events is not None:
        gate.call_after(rule, fault.after_events, "writes", fire)
    elif fault.after_bytes is not None or fault.point != "commit":
        gate.call_after(rule, fault.after_bytes or 0, "bytes", fire)
    else:
        gate.call_after(rule, 0, "ready", fire)


def _time_response(hit: Hit, idle: float, fire: Callable[[], None]) -> None:
    last_sent = hit.gate.last_sent

    def check() -> None:
        if (left := hit.gate.last_sent + idle - time.monotonic()) > 0 and hit.gate.last_sent != last_sent:
            hit.gate.call_later(hit.rule, left, check)
        else:
            fire()

    hit.gate.call_later(hit.rule, idle, check)


def _time_connection(fault: Fault, hit: Hit, idle: float) -> None:
    """The server answers whatever a client sends, so its own last write tells when both went quiet."""
    link, rule = hit.link, hit.rule

    def check() -> None:
        if link.closing:
            return
        if (left := link.last_sent + idle - time.monotonic()) > 0:
            rule.call_later(link, left, check)
        elif not rule.draw():
            rule.links.discard(link)
        else:
            hits = [Hit(hit.server, rule, link, record, record.exchange) for record in open_records(link)]
            for each in hits:
                each.note()
            fault.strike(hits[-1] if hits else hit)

    rule.call_later(link, idle, check)
