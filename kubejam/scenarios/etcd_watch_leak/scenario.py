"""The scenario's variants, table and charts."""

from collections.abc import Callable

from kubejam.report.model import Chart, Line
from kubejam.scenarios.etcd_watch_leak.settings import Settings
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam_apiserver.storage.settings import EtcdSettings, WatchStreams
from kubejam_base.clock import Clock

_VARIANTS = (
    Variant("per-request", "A gRPC stream for each watch, as in Kubernetes 1.9", Verdict.INCIDENT),
    Variant("shared-streams", "Watches share one stream, as since Kubernetes 1.10"),
    Variant("no-limit", "A stream for each watch, but no limit on streams"),
    Variant("reads-first", "Callers read the initial events before they cancel"),
)
_CHARTS = (
    Chart("Event watches cancelled", (Line("watches_cancelled", "By their callers"),)),
    Chart(
        "Streams to etcd that no watch uses",
        (Line("orphaned_streams", "Orphaned"), Line("stream_limit", "The connection's limit", "limit")),
    ),
    Chart(
        "Answers to list requests",
        (
            Line("pods_200", "Pods: 200", "marks"),
            Line("events_200", "Events: 200", "marks"),
            Line("events_504", "Events: 504", "marks", alarming=True),
        ),
    ),
)


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    from kubejam.scenarios.etcd_watch_leak.trial import Trial

    settings = Settings(**order.settings)
    variant = order.variant
    etcd = EtcdSettings(
        loopback=True,
        watch_streams=WatchStreams.SHARED if variant == "shared-streams" else WatchStreams.PER_REQUEST,
        max_streams=0 if variant == "no-limit" else settings.max_streams,
    )
    return await Trial(settings, etcd, Clock(order.speed), reads_first=variant == "reads-first").run(progress)


SCENARIO = Scenario(
    name="etcd-watch-leak",
    upstream="https://github.com/kubernetes/kubernetes/issues/66312",
    summary="Event watches that are cancelled early orphan their streams to etcd, until Events give 504.",
    settings=Settings,
    variants=_VARIANTS,
    rows=(
        Row("Watches cancelled", "watches_cancelled"),
        Row("Orphaned streams", "orphaned_streams"),
        Row("Stream limit", "stream_limit"),
        Row("First 504 at", "first_504_seconds", "s"),
        Row("Events: 200", "events_200"),
        Row("Events: 504", "events_504"),
        Row("events.k8s.io: 504", "events_k8s_io_504"),
        Row("Pods: 200", "pods_200"),
        Row("Pods: 504", "pods_504"),
        Row("Events once the callers left", "events_status_afterwards"),
    ),
    charts=_CHARTS,
    run=_run,
)
