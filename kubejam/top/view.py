"""A snapshot as lines of text: first what is wrong, in words, then the totals, then the connections.

Every line is built from `Text`, which reads no markup, and from names made printable.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from textwrap import wrap
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from kubejam.terminal import counted, printable
from kubejam.top.reader import ETCD, MEMORY
from kubejam.top.snapshot import Connection, Fault, Nodes, Snapshot

_BAR = 10
_NEARLY_FULL = 0.8
_FAULTS_ON_A_SCREEN = 3
_CLIENT_WIDTH = 0.3
_PIPED_CLIENT_WIDTH = 60
_LONGEST_NAME_IN_A_SENTENCE = 40
_ALARM = "bold red"


def plain(snapshot: Snapshot) -> str:
    """Return the whole snapshot as text, with no line cut short."""
    connections = snapshot.busiest_first()
    longest = max((cell_len(_client(connection)) for connection in connections), default=0)
    lines = [
        _title(snapshot),
        *map(Text, diagnosis(snapshot)),
        *_totals(snapshot, len(snapshot.faults)),
        *_table(connections, min(longest, _PIPED_CLIENT_WIDTH), cut=False),
    ]
    return "\n".join(line.plain.rstrip() for line in lines)


def screenful(snapshot: Snapshot, alarms: list[str], width: int, height: int) -> list[Text]:
    lines = [
        _title(snapshot),
        *(Text(line, _ALARM) for alarm in alarms for line in wrap(alarm, max(1, width))),
        *_totals(snapshot, _FAULTS_ON_A_SCREEN),
    ]
    connections = snapshot.busiest_first()
    room = height - len(lines) - 2
    shown = len(connections) if len(connections) <= room else max(0, room - 1)
    lines += _table(connections[:shown], int(width * _CLIENT_WIDTH), cut=True)
    if rest := connections[shown:]:
        streams = sum(c.open for c in rest)
        most = max(c.open for c in rest)
        lines.append(
            Text(f"and {len(rest)} more, with {counted(streams, 'stream')}, at most {most} each", "dim")
        )
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines[:height]


def diagnosis(snapshot: Snapshot) -> list[str]:
    if not (stuck := snapshot.out_of_streams()):
        return []
    first = stuck[0]
    who = printable(first.node or first.product or first.peer)
    holder, held = Counter(first.holders).most_common(1)[0] if first.holders else ("nothing", 0)
    others = (
        f" So {'is 1 other' if len(stuck) == 2 else f'are {len(stuck) - 1} others'}." if stuck[1:] else ""
    )
    heartbeats = ", heartbeats too" if first.user_agent.startswith("kubelet/") else ""
    return [
        f"{who[:_LONGEST_NAME_IN_A_SENTENCE]} is out of streams: "
        f'"{printable(holder)[:_LONGEST_NAME_IN_A_SENTENCE]}" holds {held} of {first.limit}.{others}',
        f"Unless it dials again, its other requests wait unsent{heartbeats}.",
    ]


def _title(snapshot: Snapshot) -> Text:
    facts = [printable(snapshot.server), f"speed {snapshot.speed:g}"]
    if MEMORY in snapshot.metrics:
        facts.append(f"{snapshot.metrics[MEMORY] / 2**20:.0f} MiB")
    return Text.assemble(("kubejam top", "bold"), "  ", "  ".join(facts))


def _totals(snapshot: Snapshot, faults_shown: int) -> Iterator[Text]:
    def row(label: str, text: str, style: str = "") -> Text:
        return Text.assemble((f"{label:9}", "bold"), (printable(text), style))

    connections = snapshot.connections
    nodes = snapshot.nodes
    metrics = snapshot.metrics
    faults = snapshot.faults
    watches: Counter[str] = Counter()
    for connection in connections:
        for holder, count in connection.holders.items():
            if holder.startswith("watch "):
                watches[holder.removeprefix("watch ")] += count
    yield Text()
    if isinstance(nodes, str):
        yield row("Nodes", f"unknown: {nodes}", "yellow")
    else:
        yield row("Nodes", _readiness(nodes), _ALARM if nodes.not_ready else "")
    streams = sum(c.open for c in connections)
    full = sum(c.full for c in connections)
    yield row("Streams", f"{streams} on {counted(len(connections), 'connection')}, {full} full")
    yield row("Watches", f"{watches.total()}: {_shares(watches)}" if watches else "none")
    yield row("etcd", ", ".join(counted(int(metrics.get(name, 0)), noun) for noun, name in ETCD.items()))
    described = [*map(_fault, faults)]
    if len(faults) > faults_shown:
        described[faults_shown - 1 :] = [f"and {len(faults) - faults_shown + 1} more"]
    for number, text in enumerate(described or ["none"]):
        yield row("" if number else "Faults", text, "yellow" if faults else "")


def _readiness(nodes: Nodes) -> str:
    text = f"{nodes.count - len(nodes.not_ready)} of {nodes.count} Ready" if nodes.count else "none"
    down = (name if since is None else f"{name} for {_age(since)}" for name, since in nodes.not_ready.items())
    return f"{text}; NotReady: {', '.join(down)}" if nodes.not_ready else text


def _fault(fault: Fault) -> str:
    settings = _flat({key: value for key, value in fault.rule.items() if key != "fault"})
    return " ".join((f"#{fault.id} {fault.fault} (fired {fault.fired})", *settings))


def _flat(mapping: Mapping[str, Any]) -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, dict):
            yield from _flat(value)
        else:
            yield f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"


def _table(connections: list[Connection], client_width: int, *, cut: bool) -> Iterator[Text]:
    id_width = max(len(text) for text in ("CONN", *(str(c.id) for c in connections)))
    use_width = max(len(text) for text in ("STREAMS", *(f"{c.open}/{c.limit}" for c in connections)))
    client_width = max(client_width, len("CLIENT"))
    yield Text()
    left = f"{'CONN':>{id_width}} {'CLIENT':{client_width}}  AGE {'STREAMS':>{use_width}}"
    yield Text(f"{left} {'':{_BAR + 2}} HELD BY", "bold")
    for connection in connections:
        client = Text(_client(connection))
        if cut and client.cell_len > client_width:
            client = Text(_client(connection, brief=True))
            client.truncate(client_width, overflow="ellipsis")
        client.pad_right(max(0, client_width - client.cell_len))
        use = f"{connection.open}/{connection.limit}"
        yield Text.assemble(
            f"{connection.id:>{id_width}} ",
            client,
            f" {_age(connection.age_seconds):>4} {use:>{use_width}} ",
            _bar(connection),
            f" {printable(_shares(connection.holders))}",
        )


def _client(connection: Connection, *, brief: bool = False) -> str:
    agent = connection.product if brief else connection.user_agent
    return printable(f"{connection.node} {agent or connection.peer}".strip())


def _bar(connection: Connection) -> Text:
    if not connection.multiplexed:
        return Text(f"{printable(connection.protocol):^{_BAR + 2}}", "dim")
    if connection.full:
        return Text.assemble("[", (f"{'FULL':#^{_BAR}}", _ALARM), "]")
    share = connection.open / connection.limit
    bar = "#" * max(bool(share), int(share * _BAR))
    return Text.assemble("[", (f"{bar:{_BAR}}", "yellow" if share >= _NEARLY_FULL else "green"), "]")


def _shares(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common())


def _age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(0, seconds):.0f}s"
