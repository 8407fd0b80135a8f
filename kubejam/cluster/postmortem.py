"""What a failing test is shown of its cluster."""

from kubejam.cluster.faults import summary
from kubejam.cluster.plane import Plane
from kubejam.terminal import counted
from kubejam_apiserver.front.faults.engine import Faults
from kubejam_apiserver.front.journal.entry import Entry

_TAIL = 20


def postmortem(plane: Plane) -> list[tuple[str, str]]:
    """Titles and texts."""
    server = plane.server
    sections = {"journal": _tail(server.journal.entries()), "faults": _rules(server.faults)}
    return [
        (f"kubejam {name} of {server.url}", "\n".join(lines)) for name, lines in sections.items() if lines
    ]


def _tail(entries: list[Entry]) -> list[str]:
    telling = [entry for entry in entries if not _routine(entry)]
    lines = [str(entry) for entry in telling[-_TAIL:]] or ["No client has made a request."]
    if len(telling) > _TAIL:
        lines.insert(0, f"({counted(len(telling) - _TAIL, 'earlier request')})")
    if routine := len(entries) - len(telling):
        lines.append(f"(and {counted(routine, 'routine request')} from the nodes)")
    return lines


def _rules(engine: Faults) -> list[str]:
    """Those in place that never fired tell as much as those that did."""
    by_id = {status.id: status for status in (*engine.fired(), *engine.rules())}
    return [summary(by_id[number]) for number in sorted(by_id)]


def _routine(entry: Entry) -> bool:
    """Heartbeats would soon push a test's own requests out of the tail."""
    from_node = entry.user_agent.startswith("kubelet/") and entry.user_agent.endswith("kubejam")
    return from_node and not entry.faults and (entry.status < 400 or entry.status == 404)
