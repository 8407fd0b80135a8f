"""The journal's last entries and the fault rules, for the report of a failing test."""

from kubejam.cluster.faults import summary
from kubejam.cluster.plane import Plane
from kubejam.terminal import counted
from kubejam_apiserver.front.faults.engine import Faults
from kubejam_apiserver.front.journal.entry import Entry

_TAIL = 20


def postmortem(plane: Plane) -> list[tuple[str, str]]:
    """Return the title and the text of each section."""
    server = plane.server
    sections = {"journal": _tail(server.journal.entries()), "faults": _rules(server.faults)}
    return [
        (f"kubejam {name} of {server.url}", "\n".join(lines)) for name, lines in sections.items() if lines
    ]


def _tail(entries: list[Entry]) -> list[str]:
    relevant = [entry for entry in entries if not _routine(entry)]
    lines = [str(entry) for entry in relevant[-_TAIL:]] or ["No client has made a request."]
    if len(relevant) > _TAIL:
        lines.insert(0, f"({counted(len(relevant) - _TAIL, 'earlier request')})")
    if routine := len(entries) - len(relevant):
        lines.append(f"(and {counted(routine, 'routine request')} from the nodes)")
    return lines


def _rules(engine: Faults) -> list[str]:
    """Describe every rule. One that never fired can explain a failure too."""
    by_id = {status.id: status for status in (*engine.fired(), *engine.rules())}
    return [summary(by_id[number]) for number in sorted(by_id)]


def _routine(entry: Entry) -> bool:
    """Whether it is a node's ordinary request. Those would crowd out the test's own."""
    from_node = entry.user_agent.startswith("kubelet/") and entry.user_agent.endswith("kubejam")
    return from_node and not entry.faults and (entry.status < 400 or entry.status == 404)
