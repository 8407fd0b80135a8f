"""The scenario's variants, table and charts."""

from collections.abc import Callable

from kubejam.report.model import Chart, Line
from kubejam.scenarios.crd_etcd_clients.settings import Settings
from kubejam.scenarios.model import Order, Outcome, Progress, Row, Scenario, Variant, Verdict
from kubejam_apiserver.storage.settings import Sharing

_VARIANTS = (
    Variant(Sharing.PER_VERSION.value, "An etcd client for each CRD version, as upstream", Verdict.INCIDENT),
    Variant(Sharing.SHARED_CRDS.value, "One client for all CRDs"),
    Variant(Sharing.SHARED.value, "One client for everything"),
)
_CHARTS = (
    Chart("CRDs", (Line("crds", "Defined"), Line("crds_used", "Listed at least once"))),
    Chart("TCP connections to etcd", (Line("connections", "As the kernel counts them"),)),
    Chart("Memory (kubejam's own, not Go's)", (Line("memory_mib", "Apiserver, etcd and client"),), "MiB"),
)


async def _run(order: Order, progress: Callable[[Progress], None]) -> Outcome:
    from kubejam.scenarios.crd_etcd_clients.trial import Trial

    return await Trial(Settings(**order.settings), Sharing(order.variant), progress).run()


SCENARIO = Scenario(
    name="crd-etcd-clients",
    upstream="https://github.com/kubernetes/kubernetes/issues/111622",
    summary="Each version of each CRD opens a connection of its own to etcd when it is first used.",
    settings=Settings,
    variants=_VARIANTS,
    rows=(
        Row("CRD versions", "crd_versions"),
        Row("Connections at the start", "connections_at_start"),
        Row("  once the CRDs exist", "connections_after_create"),
        Row("  once each is listed", "connections_after_use"),
        Row("  once they are deleted", "connections_after_delete"),
        Row("Memory at the start (kubejam's own)", "memory_at_start_mib", "MiB"),
        Row("  once the CRDs exist", "memory_after_create_mib", "MiB"),
        Row("  once each is listed", "memory_after_use_mib", "MiB"),
        Row("  once they are deleted", "memory_after_delete_mib", "MiB"),
        Row("Cost of a version's first use", "first_use_kib", "KiB"),
    ),
    charts=_CHARTS,
    run=_run,
    emulated_time=False,
)
