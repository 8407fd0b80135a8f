"""Users' own scenario files: each kind of step and source, and what makes a run inconclusive."""

import time

import pytest

from kubejam.scenarios.file.measures import Measure
from kubejam.scenarios.replay.statistics import Sample, Window, value_of
from kubejam_base.errors import BadInput
from tests.scenarios.files import measuring, scenario_file

READER = "clients: {app: {timeout: 4s, requests: [{verb: list, resource: pods, rate: 0.5}]}}"
DEFINITION = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}
"""


@pytest.fixture
def run(replay, tmp_path):
    async def run_file(body, measures, incident=None, **options):
        incident = incident or f"{{{next(iter(measures))}: {{above: 0}}}}"
        return await replay(scenario_file(tmp_path, body, measuring(measures, incident)), **options)

    return run_file


EVENTS = [Sample(2, 5, "a"), Sample(3, 1, "b"), Sample(4, 3, "a"), Sample(9, 7, "a"), Sample(11, 99, "a")]
LEVELS = [Sample(0, 0), Sample(2, 4), Sample(5, 0), Sample(8, 2)]


@pytest.mark.parametrize(
    ("statistic", "whole", "without_stall"),
    [
        ("count", 3, 2),
        ("rate", 0.3, 0.25),
        ("share", 0.75, 2 / 3),
        ("sum", 15, 12),
        ("max", 7, 7),
        ("p50", 5, 5),
        ("longest_gap", 7, 5),
        ("first_at", 3, 3),
        ("last_at", 9, 7),
    ],
)
def test_a_statistic_of_events_is_that_of_the_group_where_it_is_highest(statistic, whole, without_stall):
    measure = Measure(requests={}, by="user", statistic=statistic)
    assert value_of(measure, EVENTS, Window(0, 10)) == whole
    assert value_of(measure, EVENTS, Window(0, 10, [(3.5, 5.5)])) == without_stall


@pytest.mark.parametrize(
    ("statistic", "value"),
    {"max": 4, "min": 0, "mean": 1.5, "final": 2, "increase": 2, "seconds": 5, "first_at": 2}.items(),
)
def test_statistics_of_a_level(statistic, value):
    assert value_of(Measure(value=1, statistic=statistic), LEVELS, Window(0, 10)) == value


@pytest.mark.parametrize("speed", [1, 2])
async def test_the_times_of_a_rule_are_emulated(run, speed):
    body = f"""
        {READER}
        timeline: [{{time: 9s, name: errors, rule: {{fault: respond, status: 500, duration: 20s}}}}]
    """
    outcome = await run(
        body,
        {
            "failed": "{calls: {client: app, failed: true}}",
            "seen": "{requests: {status: 500, user_agent: app}}",
            "fired": "{fired: errors}",
            "counted": "{metric: {name: apiserver_request_total, labels: {code: 500}}}",
            "gap": "{calls: {client: app, failed: false}, statistic: longest_gap}",
        },
        speed=speed,
    )
    measured = outcome.measured
    assert measured["failed"] == measured["seen"] == measured["fired"] == measured["counted"]
    assert (measured["failed"], measured["gap"]) == (pytest.approx(10, abs=1), pytest.approx(22, abs=2))
    assert outcome.verdict == "incident" and outcome.explanation.endswith(", which is above 0.")
    assert outcome.series.keys() == measured.keys() - {"seconds"}


async def test_a_rollout_and_nodes_that_stop_and_start(run):
    body = """
        control_plane: {node_grace_period: 15s}
        fleet:
          old: {nodes: 2, release: 1.15, pods_per_node: 1, secrets_per_pod: 2}
          new: {nodes: 1, started: false}
        pod_behaviour: [{match: {image: "web:2"}, ready: false}]
        workload:
          - object:
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: web}
              spec:
                selector: {matchLabels: {app: web}}
                template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: "web:1"}]}}
        timeline:
          - time: 4s
            patch: deploy/web
            body: {spec: {template: {spec: {containers: [{name: c, image: "web:2"}]}}}}
          - {time: 20s, stop: old, stagger: 5s}
          - {time: 20s, start: new}
    """
    measured = (
        await run(
            body,
            {
                "down": "{objects: {resource: nodes, without_condition: Ready}, statistic: final}",
                "up": "{objects: {resource: nodes, with_condition: Ready}, statistic: final}",
                "stuck": "{objects: {resource: po, selector: app, without_condition: Ready}, to: 19s}",
                "running": "{running_pods: {}, from: 10s, to: 19s}",
                "secrets": "{requests: {verb: watch, resource: secrets, user: 'system:node:old-*'}, to: 19s}",
                "streams": "{streams: {user_agent: kubelet/v1.15}, to: 19s, statistic: min}",
                "joined": "{dials: {user: 'system:node:new-0'}, statistic: first_at}",
            },
        )
    ).measured
    assert [measured[key] for key in ("down", "up", "stuck", "running", "secrets")] == [2, 1, 1, 4, 0]
    assert measured["streams"] == 5 + 3  # Its own five watches, two Secrets and the root CA.
    assert 25 <= measured["joined"] < 30


async def test_clients_write_and_watch_a_custom_resource_from_a_file(run, tmp_path):
    (tmp_path / "widgets.yaml").write_text(DEFINITION)
    body = """
        workload: [{file: widgets.yaml}]
        clients:
          writer:
            requests:
              - verb: create
                resource: widgets.example.com
                rate: 0.1
                body: {apiVersion: example.com/v1, kind: Widget}
          reader: {count: 2, watches: [{resource: widgets.example.com}]}
        timeline:
          - {time: 15s, name: apiserver-off, rule: {fault: blackhole, at: now, match: {user_agent: reader-1}}}
          - {time: 16s, every: 1s, times: 3, patch: widgets.example.com/w, body: {spec: {n: "%N%"}}}
          - {time: 35s, stop: apiserver-off}
    """
    measured = (
        await run(
            body,
            {
                "behind": "{stale: reader}",
                "at_the_end": "{stale: reader, from: 40s, statistic: min}",
                "widgets": "{objects: {resource: widgets.example.com}, to: 58s}",
            },
        )
    ).measured
    assert (measured["behind"], measured["at_the_end"], measured["widgets"]) == (3, 0, 7)


async def test_a_run_ends_early_when_its_conditions_hold(run):
    outcome = await run(f"{READER}\nuntil: {{lists: {{at_least: 3}}}}", {"lists": "{calls: {client: app}}"})
    assert outcome.measured["seconds"] < 10


async def test_a_step_that_fails_is_named_with_its_line(run):
    with pytest.raises(BadInput, match=r'line 5: timeline\[0\].delete: pods "nobody" not found'):
        await run("timeline:\n  - time: 1s\n    delete: pod/nobody", {"one": "{value: 1}"})


async def test_a_run_that_is_neither_the_incident_nor_healthy_is_inconclusive(replay, tmp_path):
    ending = measuring({"one": "{value: 1}"}, "{one: {above: 1}}") + "  healthy: {when: {one: {below: 1}}}\n"
    outcome = await replay(scenario_file(tmp_path, "until: {one: {above: 0}}", ending))
    assert outcome.verdict == "inconclusive"
    assert outcome.explanation.endswith("one is 1, not above 1. Nor is it healthy: one is 1, not below 1.")


@pytest.mark.parametrize(("broken_from", "verdict"), [(59.5, "inconclusive"), (35, "incident")])
async def test_a_stall_of_the_host_counts_only_if_the_verdict_rests_on_it(
    run, monkeypatch, broken_from, verdict
):
    stalls = [16]

    def stall_once(progress):
        if progress.seconds > 5 and stalls:
            seconds = stalls.pop()
            monkeypatch.setattr(time, "monotonic", lambda base=time.monotonic: base() + seconds)

    body = f"{READER}\ntimeline: [{{time: {broken_from}, rule: {{fault: respond}}}}]"
    gap = {"gap": "{calls: {client: app, failed: false}, statistic: longest_gap}"}
    outcome = await run(body, gap, "{gap: {above: 12s}}", progress=stall_once)
    assert outcome.measured["gap"] > 12 and outcome.verdict == verdict
    assert ("Run again with --speed 0.25" in outcome.explanation) == (verdict == "inconclusive")
