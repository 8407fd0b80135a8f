"""The scenario's variants, table and charts."""

from collections.abc import Callable

from kubejam.report.model import Chart, Line
from kubejam.scenarios.audit_buffer.settings import Settings
from kubejam.scenarios.audit_buffer.trial import Trial
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam_apiserver.front.audit.settings import LogSettings

_VARIANTS = (
    Variant("batch", "Batch mode, with both bodies in each event", Verdict.INCIDENT),
    Variant("blocking", "Each request waits for its events to be written", Verdict.INCIDENT),
    Variant("small-buffer", "Batch mode with a tenth of the buffer", Verdict.INCIDENT),
    Variant("metadata", "Batch mode at the Metadata level, without bodies"),
)
_CHARTS = (
    Chart(
        "Events waiting for the disk",
        (Line("buffered", "In memory"), Line("buffer_size", "The buffer's size", "limit")),
    ),
    Chart(
        "Memory (kubejam's own, not Go's)",
        (
            Line("buffered_mib", "Buffered events"),
            Line("memory_growth_mib", "Growth of the process"),
            Line("budget_mib", "The budget", "limit", alarming=True),
        ),
        "MiB",
    ),
    Chart("Events", (Line("written", "Written"), Line("dropped", "Dropped", alarming=True))),
    Chart("Request latency", (Line("latency_ms", "Median"),), "ms", logarithmic=True),
)


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    settings = Settings(**order.settings)
    size = settings.buffer_size
    level, log = {
        "batch": ("RequestResponse", LogSettings(mode="batch", batch_buffer_size=size)),
        "blocking": ("RequestResponse", LogSettings(mode="blocking")),
        "small-buffer": ("RequestResponse", LogSettings(mode="batch", batch_buffer_size=max(1, size // 10))),
        "metadata": ("Metadata", LogSettings(mode="batch", batch_buffer_size=size)),
    }[order.variant]
    return await Trial(settings, level, log).run(progress)


SCENARIO = Scenario(
    name="audit-buffer",
    upstream="https://github.com/kubernetes/kubernetes/issues/60500",
    summary="Behind a slow disk, batch-mode auditing fills the apiserver's memory and then drops events.",
    settings=Settings,
    variants=_VARIANTS,
    rows=(
        Row("Peak events buffered", "peak_buffered_events"),
        Row("Peak bytes buffered", "peak_buffered_mib", "MiB"),
        Row("Memory growth (kubejam's own)", "memory_growth_mib", "MiB"),
        Row("Events written", "events_written"),
        Row("Events dropped", "events_dropped"),
        Row("First drop at", "first_drop_seconds", "s"),
        Row("Bodies in the log", "bodies_logged"),
        Row("Requests served", "requests_served"),
        Row("Median latency", "latency_p50_ms", "ms"),
        Row("99th percentile latency", "latency_p99_ms", "ms"),
    ),
    charts=_CHARTS,
    run=_run,
    emulated_time=False,
)
