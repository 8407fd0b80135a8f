"""The server's cost, from pages in kube-apiserver's format."""

import gzip

import pytest

from kubejam.load.measure.server import Durations, PriorityLevel, Scrape, server_cost


def page(n, started=1.7e9):
    """Every counter grows steadily with `n`."""
    level = 'flow_schema="a",priority_level="small"'
    return f"""\
# TYPE process_cpu_seconds_total counter
process_cpu_seconds_total {100 + 5 * n}
process_resident_memory_bytes {(1e8, 3e8, 2e8)[n]}
process_start_time_seconds {started}
apiserver_storage_size_bytes{{storage_cluster_id="etcd-0"}} {1000 * (n + 1)}
etcd_request_duration_seconds_bucket{{operation="get",le="0.005"}} {900 + 90 * n}
etcd_request_duration_seconds_bucket{{operation="get",le="0.1"}} {900 + 100 * n}
etcd_request_duration_seconds_bucket{{operation="get",le="+Inf"}} {900 + 100 * n}
etcd_request_duration_seconds_sum{{operation="get"}} {3 + n}
apiserver_flowcontrol_dispatched_requests_total{{flow_schema="b",priority_level="idle"}} 7
apiserver_flowcontrol_dispatched_requests_total{{{level}}} {50 + 10 * n}
apiserver_flowcontrol_rejected_requests_total{{{level},reason="queue-full"}} {9 + 4 * n}
apiserver_flowcontrol_current_inqueue_requests{{{level}}} {n % 2 * 6}
apiserver_flowcontrol_nominal_limit_seats{{priority_level="small"}} 2
""".encode()


def test_the_cost_is_the_change_from_the_first_scrape_to_the_last():
    cost = server_cost([Scrape(50 + 10 * n, gzip.compress(page(n)), "gzip") for n in range(3)], 50, "")
    assert (cost.problem, cost.cpu_cores, cost.memory_at_start, cost.memory_peak) == (None, 0.5, 1e8, 3e8)
    assert (cost.etcd_size_at_end, cost.etcd_requests) == (3000, Durations(200, 0.01, 0.1))
    assert cost.priority_levels == [PriorityLevel("small", 2, 20, {"queue-full": 8}, 6, None)]
    assert [(each.at, each.rejected_per_second) for each in cost.readings] == [(10, 0.4), (20, 0.4)]


@pytest.mark.parametrize(
    ("pages", "problem"),
    [
        ([page(0), page(1, started=1.8e9)], "restarted"),
        ([page(0), b"\xff"], "not in the Prometheus text format"),
        ([page(0)], "forbidden"),
    ],
    ids=range(3),
)
def test_figures_that_cannot_be_trusted_are_left_out(pages, problem):
    cost = server_cost([Scrape(n, each, None) for n, each in enumerate(pages)], 0, "forbidden")
    assert problem in cost.problem and cost.cpu_cores is None
