"""A run's figures as text, the same in the terminal and in the report."""

from kubejam.load.measure.histogram import PERCENTILES, Histogram
from kubejam.load.measure.server import Durations, ServerCost
from kubejam.load.measure.tally import Row, Tally, summed
from kubejam.load.output.result import connections, rows_in_order
from kubejam.load.profile import FIGURES
from kubejam.load.units import readable, readable_size
from kubejam.load.verdict import FIGURE_LABELS, Check, Step
from kubejam.report.model import Table
from kubejam.terminal import counted


def operations(tally: Tally) -> Table:
    header = ("", "Samples", *PERCENTILES, "Wait p99", "Errors", "Unfinished")
    rows = [
        (
            row.operation.label,
            *_statistics(row.latency.seen),
            readable(wait["p99"]) if (wait := row.wait.seen.statistics()) else "-",
            str(sum(row.errors.values())),
            str(row.unfinished),
        )
        for row in rows_in_order(tally)
        if row.reportable
    ]
    for figure in FIGURES:
        if (timing := tally.figure(figure)).total:
            unfinished = str(timing.endless) if figure in ("pod_start", "watch_delay") else ""
            rows.append((FIGURE_LABELS[figure], *_statistics(timing.seen), "", "", unfinished))
    return Table("Latency, from when each operation was due", header, rows)


def thresholds(checks: list[Check]) -> Table:
    rows = [
        (check.subject, check.statistic, check.show(check.value), check.show(check.limit), _outcome(check))
        for check in sorted(checks, key=lambda check: check.held)
    ]
    return Table("Thresholds", ("", "Of", "Measured", "Limit", "Outcome"), rows)


def errors(tally: Tally) -> Table:
    rows = [
        (row.operation.label, _classes(row), row.first_error) for row in rows_in_order(tally) if row.errors
    ]
    return Table("Errors", ("", "By class", "The first"), rows)


def search(steps: list[Step]) -> Table:
    rows = [(f"{step.scale:g} times", step.verdict, step.explanation) for step in steps]
    return Table("Search", ("Load", "Verdict", ""), rows)


def server(cost: ServerCost) -> Table:
    rows = []
    if cost.cpu_cores is not None:
        peak = max(reading.cpu_cores or 0 for reading in cost.readings)
        total = f"{cost.cpu_seconds:.1f} s in {cost.seconds:.1f} s"
        rows.append(("Server CPU", f"{cost.cpu_cores:.2f} cores on average and {peak:.2f} at most ({total})"))
    if cost.memory_at_start and cost.memory_peak:
        start, peak_memory = map(readable_size, (cost.memory_at_start, cost.memory_peak))
        rows.append(("Server memory", f"{start} at the start, and {peak_memory} at most"))
    if (etcd := cost.etcd_requests) is not None:
        times = f"{readable(etcd.mean)} on average, and {_p99(etcd)} at p99"
        rows.append(("etcd latency", f"{times}, over {counted(etcd.count, 'request')}"))
    if cost.etcd_size_at_start and cost.etcd_size_at_end:
        start, end = map(readable_size, (cost.etcd_size_at_start, cost.etcd_size_at_end))
        rows.append(("etcd size", f"{start} at the start, and {end} at the end"))
    if cost.problem:
        rows.append(("Server cost", f"{'incomplete' if rows else 'unknown'}, because {cost.problem}"))
    return Table("What the counted time cost the server, from its /metrics", ("", ""), rows)


def priority_levels(step: Step) -> Table:
    """Show the server's own figures for each level, and beside them the share of this run."""
    answered = summed(row.levels for row in step.tally.rows)
    rejected = summed(row.rejected for row in step.tally.rows)
    served = {
        level.name: (
            str(level.seats or "-"),
            str(level.dispatched),
            str(sum(level.rejected.values())),
            str(level.peak_queued),
            _p99(level.wait) if level.wait else "-",
        )
        for level in step.server.priority_levels
    }
    rows = [
        (name, *served.get(name, "-----"), str(answered.get(name, 0)), str(rejected.get(name, 0)))
        for name in [*served, *sorted(answered.keys() - served.keys())]
    ]
    header = (
        "Seats",
        "Served",
        "Rejected",
        "Most queued",
        "Queue wait p99",
        "From this run",
        "Of those, 429",
    )
    return Table("Priority levels", ("", *header), rows)


def notes(tally: Tally) -> Table:
    counts = connections(tally)
    streams = "at most {peak_streams_on_one} on one connection; the timeline saw {peak_streams} in all"
    rows = [
        ("Connections", "{opened} opened, at most {peak} at once, {goaways} sent away by GOAWAY"),
        (
            "Streams",
            streams + (", and {peak_waiting} requests waiting for one" if counts["peak_waiting"] else ""),
        ),
    ]
    held = [counted(counts["peak_pods"], "started pod")] if counts["peak_pods"] else []
    held += ["{peak_watches} watches"] if counts["peak_watches"] else []
    rows += [("Held", f"at most {' and '.join(held)}")] if held else []
    if races := tally.sums.get("node_authorizer_races"):
        denied = f"denied {counted(races, 'request')} about a pod that it did not know yet, or any more"
        rows.append(("Node authorizer", f"{denied}; real kubelets get these too, so they are not errors"))
    own = f"{tally.cpu_seconds:.1f} s of CPU, stalled for at most {readable(tally.longest_lag)}"
    delay = tally.send_delay.statistics()
    rows.append(("Generator", own + (f", sent {readable(delay['p99'])} late at p99" if delay else "")))
    filled = [(name, text.format(**counts)) for name, text in rows]
    return Table("Connections and the generator", ("", ""), filled)


def _p99(durations: Durations) -> str:
    if durations.p99_below is None:
        return "off the scale"
    return f"up to {readable(durations.p99_below)}" if durations.p99_below else "0 ms"


def _statistics(histogram: Histogram) -> list[str]:
    values = [readable(value) for value in histogram.statistics().values()]
    return [str(histogram.count), *(values or ("no data", "-", "-", "-"))]


def _outcome(check: Check) -> str:
    return "held" if check.held else "inconclusive" if check.excused else "missed"


def _classes(row: Row) -> str:
    return ", ".join(f"{kind}: {number}" for kind, number in sorted(row.errors.items()))
