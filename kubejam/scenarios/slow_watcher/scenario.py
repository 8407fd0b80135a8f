"""The scenario's variants and table."""

from collections.abc import Callable

from kubejam.report.model import Chart, Line
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam.scenarios.slow_watcher.trial import Settings, Trial

_BUFFERS: dict[str, dict[str, object]] = {
    "buffer-10": {"size": 10},
    "buffer-1000": {"size": 1000},
    "resume": {"size": 10, "overflow": "resume"},
}


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    return await Trial(Settings(**order.settings), _BUFFERS[order.variant]).run(progress)


SCENARIO = Scenario(
    name="slow-watcher",
    upstream="https://github.com/kubernetes/kubernetes/issues/127553",
    summary="A burst fills a slow watcher's buffer. It is closed again and again, and holds up the others.",
    settings=Settings,
    variants=(
        Variant("buffer-10", "A buffer of 10 events; when full, the watch is closed", Verdict.INCIDENT),
        Variant("buffer-1000", "A buffer of 1,000 events"),
        Variant("resume", "A buffer of 10; when full, resume from history"),
    ),
    rows=(
        Row("Forced closes", "forced_closes"),
        Row("Pauses", "pauses"),
        Row("Relists", "relists"),
        Row("Most events behind", "peak_events_behind"),
        Row("Healthy watcher's median delay", "healthy_median_delay_ms", "ms"),
        Row("Healthy watcher's longest delay", "healthy_longest_delay_ms", "ms"),
    ),
    charts=(
        Chart(
            "Events a second",
            (Line("written", "Written"), Line("read_rate", "What the slow watcher can read", "limit")),
        ),
        Chart(
            "Events that the slow watcher is behind",
            (Line("behind", "Behind"), Line("history", "The server's history", "limit", alarming=True)),
        ),
        Chart(
            "The slow watcher's requests",
            (
                Line("closed", "Closed by the server", "marks", alarming=True),
                Line("relisted", "Relisted", "marks", alarming=True),
                Line("paused", "Paused", "marks"),
            ),
        ),
        Chart(
            "A healthy watcher's delay", (Line("healthy_delay", "From the write to its event"),), unit="ms"
        ),
    ),
    emulated_time=False,
    run=_run,
)
