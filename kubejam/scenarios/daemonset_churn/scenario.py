"""The scenario's variants, table and charts."""

from collections.abc import Callable

from kubejam.report.model import Chart, Line
from kubejam.scenarios.daemonset_churn.trial import Trial
from kubejam.scenarios.daemonset_churn.workload import RESOURCES, Settings, daemon_set, scaler_patch
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam_base.clock import Clock

_VARIANTS = (
    Variant("scaler", "The scaler sets resources that the manifest lacks", Verdict.INCIDENT),
    Variant("no-op-patches", "The same patches, but with no resources to set"),
    Variant("in-manifest", "The manifest has the scaler's resources already"),
)
# The resources in the manifest, and those in the patch.
_SETUPS = {"scaler": ({}, RESOURCES), "no-op-patches": ({}, {}), "in-manifest": (RESOURCES, RESOURCES)}

_CHARTS = (
    Chart(
        "The scaler's patches",
        (
            Line("patch_changed", "Changed the template", "marks", alarming=True),
            Line("patch_no_op", "Changed nothing", "marks"),
        ),
    ),
    Chart(
        "Changes to the DaemonSet",
        (
            Line("resource_versions", "New resourceVersions"),
            Line("generations", "New generations", alarming=True),
        ),
    ),
    Chart("Pods", (Line("pods_replaced", "Replaced", alarming=True), Line("pods_ready", "Ready"))),
    Chart("Watch events", (Line("pod_events", "Pods"), Line("resource_versions", "The DaemonSet"))),
)


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    settings = Settings(**order.settings)
    stated, patched = _SETUPS[order.variant]
    trial = Trial(settings, daemon_set(settings, stated), scaler_patch(patched), Clock(order.speed))
    return await trial.run(progress)


SCENARIO = Scenario(
    name="daemonset-churn",
    upstream="https://github.com/kubernetes/kubernetes/issues/61190",
    summary="A scaler sets resources once, and its later patches get the blame for a slow rolling update.",
    settings=Settings,
    variants=_VARIANTS,
    rows=(
        Row("Patches sent", "patches_sent"),
        Row("Patches that changed it", "patches_that_changed"),
        Row("Pods replaced", "pods_replaced"),
        Row("Last one replaced at", "last_replaced_seconds", "s"),
        Row("Time with a pod not ready", "degraded_seconds", "s"),
        Row("New generations", "generation_changes"),
        Row("New resourceVersions", "resource_version_changes"),
        Row("Watch events for pods", "pod_watch_events"),
    ),
    charts=_CHARTS,
    run=_run,
)
