"""Schedules, histograms and verdicts, without a server."""

import math
import random
import statistics
from itertools import chain, pairwise

import pytest
from hdrh.histogram import HdrHistogram

from kubejam.load.measure.histogram import Histogram
from kubejam.load.measure.server import ServerCost
from kubejam.load.measure.tally import Operation, Tally
from kubejam.load.profile import Profile
from kubejam.load.shards.messages import Done
from kubejam.load.traffic.arrivals import Schedule
from kubejam.load.verdict import judge
from kubejam.stage.protocol import decode, encode


def schedule(rate, final_rate=None, shard=0, shards=1, **timing):
    profile = Profile(format=1, requests=[object()], **{"duration": 10} | timing)
    return Schedule(profile, rate, rate if final_rate is None else final_rate, "seed", shard, shards)


def test_constant_arrivals_are_even_and_shards_interleave_exactly():
    whole = list(schedule(200))
    assert len(whole) == 2000 and {round(b - a, 9) for a, b in pairwise(whole)} == {0.005}
    assert sorted(chain(*(schedule(200, shard=i, shards=3) for i in range(3)))) == whole


def test_a_ramp_and_a_rising_rate_are_linear():
    ramped = schedule(100, 300, ramp=4, warmup=2)
    counts = [sum(a <= due < b for due in ramped) for a, b in pairwise((0, 2, 4, 6, 11, 16))]
    assert counts == [50, 150, 200, 750, 1250]
    assert (ramped.expected(), ramped.expected(11), len(list(schedule(100, 0)))) == (2400, 1250, 500)


def test_poisson_arrivals_have_exponential_gaps_and_repeat_with_their_seed():
    parts = [list(schedule(1000, shard=i, shards=2, arrivals="poisson")) for i in range(2)]
    gaps = [b - a for a, b in pairwise(sorted(chain(*parts)))]
    assert (statistics.mean(gaps), statistics.stdev(gaps)) == pytest.approx((0.001, 0.001), rel=0.05)
    assert list(schedule(1000, shards=2, arrivals="poisson")) == parts[0]
    assert list(schedule(1000, shards=2, arrivals="poisson", seed=1)) != parts[0]


def test_histograms_merge_exactly_through_their_encoding():
    rng = random.Random(1)
    samples = [rng.lognormvariate(-5, 2) for _ in range(9000)]
    merged, reference = Histogram(), HdrHistogram(1, 24 * 3600 * 10**6, 3)
    for part in (samples[:10], [], samples[10:]):
        histogram = Histogram()
        for sample in part:
            histogram.record(sample)
            reference.record_value(int(sample * 1e6))
        merged.add(Histogram.parse(histogram.written()))
    assert merged.written() == reference.encode().decode()
    ranked = sorted(samples)
    expected = {"p50": ranked[4499], "p90": ranked[8099], "p99": ranked[8909], "max": ranked[-1]}
    assert merged.statistics() == pytest.approx(expected, rel=0.001)


def tally(seen, net=None, *, endless=0, errors=None, verb="get", open_before=0, **sums):
    made = Tally(sums=sums)
    row = made.row(Operation("requests", verb, "configmaps"))
    for raw, own in zip(seen, net or seen, strict=True):
        row.latency.seen.record(raw)
        row.latency.net.record(own)
        made.send_delay.record(0)
    row.latency.endless, row.errors = endless, errors or {}
    row.open_before = open_before
    row.total = len(seen) + endless + sum(row.errors.values())
    return decode(encode(Done(made)), Done).tally


FAST, SLOW = [0.01] * 98, [0.01] * 98 + [3, 3]


@pytest.mark.parametrize(
    ("measured", "verdict", "words"),
    [
        (tally([*FAST, 0.01, 3]), "passed", "held"),
        (tally(SLOW), "missed", "p99 3 s, limit 1 s"),
        (tally(SLOW, verb="list"), "passed", "held"),
        (tally(SLOW, [*FAST, 2.5, 2.5]), "missed", "p99 3 s"),
        (tally(SLOW, [*FAST, 0.1, 0.1]), "inconclusive", "generator was the bottleneck"),
        (tally(FAST, unsent=50), "inconclusive", "34% of the load"),
        (tally(FAST, endless=2), "missed", "p99 unfinished"),
        (tally(FAST, errors={"429": 2}), "missed", "errors 2%, limit 1%"),
        (tally(FAST, errors={"reset": 2}, open_before=500), "passed", "held"),
        (tally(FAST, nodes=5, nodes_deleted=1), "inconclusive", "someone else deleted 1 of its 5 Nodes"),
        (tally(SLOW, pods=10, pods_removed=3), "inconclusive", "deleted or failed 3 of its 10 pods"),
        (tally(FAST, watches=9, watches_unopened=4), "inconclusive", "4 of its 9 held watches never opened"),
        (tally(SLOW, watches=9, watches_unopened=4), "missed", "limit 1 s. The run did not deliver"),
        (tally([]), "missed", "no data"),
        (Tally(), "missed", "no data"),
    ],
)
def test_verdicts(measured, verdict, words):
    step = judge(Profile(format=1, duration=1, requests=[object()]), 1, measured, ServerCost())
    assert step.verdict == verdict and words in step.explanation


def test_what_never_ended_ranks_above_every_sample():
    latency = tally([0.5] * 9, endless=1).rows[0].latency
    assert latency.seen.statistics(latency.total) == pytest.approx(
        {"p50": 0.5, "p90": 0.5, "p99": math.inf, "max": math.inf}, rel=0.001
    )
