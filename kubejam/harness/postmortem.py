"""What a failing test is shown of its cluster."""

from collections.abc import Iterator

from kubejam.harness.cluster import Cluster
from kubejam.harness.faults import summary
from kubejam.harness.plane import Plane
from kubejam.terminal import counted, printable
from kubejam_apiserver.journal.entry import Entry

_TAIL = 20


def postmortem(cluster: Cluster) -> Iterator[tuple[str, str]]:
    """Titles and texts. Nothing for a cluster that has stopped."""
    try:
        url, entries, rules = cluster.url, cluster.journal(), cluster._call(_rules)
    except RuntimeError:
        return
    telling = [entry for entry in entries if not _routine(entry)]
    lines = [printable(str(entry)) for entry in telling[-_TAIL:]] or ["No client has made a request."]
    if len(telling) > _TAIL:
        lines.insert(0, f"({counted(len(telling) - _TAIL, 'earlier request')})")
    if routine := len(entries) - len(telling):
        lines.append(f"(and {counted(routine, 'routine request')} from the nodes)")
    yield f"kubejam journal of {url}", "\n".join(lines)
    if rules:
        yield f"kubejam faults of {url}", "\n".join(rules[number] for number in sorted(rules))


def _rules(plane: Plane) -> dict[int, str]:
    """Those in place that never fired tell as much as those that did."""
    engine = plane.server.faults
    return {status.id: summary(status) for status in (*engine.fired(), *engine.rules())}


def _routine(entry: Entry) -> bool:
    """Heartbeats would soon push a test's own requests out of the tail."""
    from_node = entry.user_agent.startswith("kubelet/") and entry.user_agent.endswith("kubejam")
    return from_node and not entry.faults and (entry.status < 400 or entry.status == 404)
