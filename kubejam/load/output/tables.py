"""A run's figures as text, the same in the terminal and in the report."""

from kubejam.load.measure.histogram import PERCENTILES, Histogram
from kubejam.load.measure.tally import Row, Tally
from kubejam.load.output.result import connections, rows_in_order
from kubejam.load.profile import FIGURES
from kubejam.load.units import readable
from kubejam.load.verdict import FIGURE_LABELS, Check, Step
from kubejam.report.model import Table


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


def notes(tally: Tally) -> Table:
    counts = connections(tally)
    delay = tally.send_delay.statistics()
    rows = [
        ("Connections", "{opened} opened, at most {peak} at once, {goaways} sent away by GOAWAY"),
        (
            "Streams",
            "at most {peak_streams} open, {peak_streams_on_one} on one connection, {peak_waiting} waiting",
        ),
    ]
    if counts["peak_watches"] or counts["peak_pods"]:
        rows.append(("Held", "at most {peak_watches} watches and {peak_pods} started pods"))
    own = f"{tally.cpu_seconds:.1f} s of CPU, stalled for at most {readable(tally.longest_lag)}"
    rows.append(("Generator", own + (f", sent {readable(delay['p99'])} late at p99" if delay else "")))
    return Table(
        "Connections and the generator", ("", ""), [(name, text.format(**counts)) for name, text in rows]
    )


def _statistics(histogram: Histogram) -> list[str]:
    values = [readable(value) for value in histogram.statistics().values()]
    return [str(histogram.count), *(values or ("no data", "-", "-", "-"))]


def _outcome(check: Check) -> str:
    return "held" if check.held else "inconclusive" if check.excused else "missed"


def _classes(row: Row) -> str:
    return ", ".join(f"{kind}: {number}" for kind, number in sorted(row.errors.items()))
