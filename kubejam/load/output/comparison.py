"""Sets two results side by side, and says which differences exceed the noise.

A difference exceeds the noise if the two confidence intervals do not overlap, and the larger value is
at least a quarter above the smaller. Two runs of one profile on one server often differ by less.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from kubejam.load.measure.histogram import PERCENTILES
from kubejam.load.measure.server import ServerCost
from kubejam.load.measure.tally import Operation
from kubejam.load.output import noise
from kubejam.load.output.noise import Estimate
from kubejam.load.output.stored import StoredResult, StoredTiming
from kubejam.load.profile import FIGURES
from kubejam.load.units import readable, readable_size
from kubejam.load.verdict import FIGURE_LABELS
from kubejam.report.model import Table
from kubejam.terminal import counted
from kubejam_base.checking.errors import Place, place_name, shown
from kubejam_wire.kube.objects import Object

Finding = Literal["higher", "lower", "within noise", "too few samples", "one reading", "only in one"]

_LEAST_RATIO = 1.25
_LEAST_SECONDS = 0.0005
_SERVER = "server"
_OF_THE_FLEET = ("kubelet: ", "fleet: ")
"""A fleet has dozens of operations, so the table shows only those that differ."""
_SHOW: dict[str, Callable[[float], str]] = {
    "seconds": readable,
    "share": lambda share: f"{share * 100:.3g}%",
    "cores": lambda cores: f"{cores:.3g} cores",
    "bytes": readable_size,
}

_Figures = dict[tuple[str, str, str], Estimate]
"""The estimate for each subject, statistic and unit."""


@dataclass(frozen=True, slots=True)
class Difference:
    subject: str
    statistic: str
    unit: str
    a: Estimate | None
    b: Estimate | None

    @property
    def finding(self) -> Finding:
        """How B compares with A."""
        if self.a is None or self.b is None:
            return "only in one"
        lower, higher = sorted((self.a, self.b))
        apart = lower.high < higher.low and higher.value >= _LEAST_RATIO * lower.value
        if apart and (self.unit != "seconds" or higher.value - lower.value >= _LEAST_SECONDS):
            return "higher" if self.b.value > self.a.value else "lower"
        if math.isinf(lower.high):
            return "one reading" if self.subject == _SERVER else "too few samples"
        return "within noise"

    @property
    def exceeds_noise(self) -> bool:
        return self.finding in ("higher", "lower")


@dataclass(frozen=True, slots=True)
class Comparison:
    names: tuple[str, str]
    results: tuple[StoredResult, StoredResult]
    differences: list[Difference]

    @property
    def summary(self) -> str:
        a, b = self.names
        findings = Counter(each.finding for each in self.differences)
        parts = [
            f"{way} in {counted(findings[way], 'figure')}" for way in ("higher", "lower") if findings[way]
        ]
        if not parts:
            return f"No difference between {a} and {b} exceeds the noise."
        return f"Against {a}, {b} is {' and '.join(parts)}, by more than the noise."

    def warnings(self) -> Iterator[str]:
        for name, result in zip(self.names, self.results, strict=True):
            if result.verdict not in ("passed", "missed"):
                yield f"{name} is {result.verdict}, so its figures may mislead: {result.explanation}"
            if result.search is not None:
                yield f"{name} is a search. Its figures are those of its highest step that held."

    def changed_settings(self) -> Iterator[tuple[str, Any, Any]]:
        """Yield the settings that differ. One that only a later release writes is left out."""
        a, b = ({"server": each.server} | each.settings for each in self.results)
        return _changes((), a, b)

    def tables(self) -> list[Table]:
        verdicts = ("verdict", *(result.verdict for result in self.results))
        settings = [(key, shown(a), shown(b)) for key, a, b in self.changed_settings()]
        rows = [
            (f"{each.subject}: {each.statistic}", *_values(each), _change(each), each.finding)
            for each in self.differences
            if each.exceeds_noise
            or each.finding == "only in one"
            or not each.subject.startswith(_OF_THE_FLEET)
        ]
        return [
            Table("Verdicts and settings that differ", ("", *self.names), [verdicts, *settings]),
            Table(
                f"Figures, {self.names[1]} against {self.names[0]}",
                ("", *self.names, "Change", "Finding"),
                rows,
            ),
        ]

    def as_json(self) -> Object:
        return {
            "a": self.names[0],
            "b": self.names[1],
            "summary": self.summary,
            "warnings": list(self.warnings()),
            "settings": [{"key": key, "a": a, "b": b} for key, a, b in self.changed_settings()],
            "figures": [
                {"subject": each.subject, "statistic": each.statistic, "unit": each.unit}
                | {"a": each.a and each.a._asdict(), "b": each.b and each.b._asdict()}
                | {"finding": each.finding, "exceeds_noise": each.exceeds_noise}
                for each in self.differences
            ],
        }


def compare(names: tuple[str, str], a: StoredResult, b: StoredResult) -> Comparison:
    labels = _labels(a, b)
    of_a, of_b = (_figures(result, labels) for result in (a, b))
    differences = [Difference(*key, of_a.get(key), of_b.get(key)) for key in of_a | of_b]
    worth_showing = [
        each
        for each in differences
        if each.statistic != "errors" or any(side and side.value for side in (each.a, each.b))
    ]
    return Comparison(names, (a, b), worth_showing)


def _operations(result: StoredResult) -> list[Operation]:
    return [
        Operation(each.source, each.verb, each.resource, each.variant) for each in result.measured.operations
    ]


def _labels(a: StoredResult, b: StoredResult) -> dict[Operation, str]:
    """Name each operation. Two whose options differ get one name, if neither has another partner."""
    of_a, of_b = (set(_operations(result)) for result in (a, b))
    labels = {operation: operation.label for operation in of_a | of_b}
    for one in of_a - of_b:
        rivals, partners = (
            [each for each in alone if each[:3] == one[:3]] for alone in (of_a - of_b, of_b - of_a)
        )
        if len(rivals) == len(partners) == 1:
            both = " / ".join(each.variant or "plain" for each in (one, partners[0]))
            labels[one] = labels[partners[0]] = one._replace(variant=both).label
    return labels


def _figures(result: StoredResult, labels: dict[Operation, str]) -> _Figures:
    figures: _Figures = {}
    for operation, stored in zip(_operations(result), result.measured.operations, strict=True):
        figures |= _percentiles(labels[operation], stored.latency)
        errors = sum(stored.errors.values())
        if total := max(stored.total + stored.open_before, errors):
            figures[labels[operation], "errors", "share"] = noise.of_share(errors, total)
    for figure in FIGURES:
        figures |= _percentiles(FIGURE_LABELS[figure], getattr(result.measured, figure))
    return figures | _server_figures(result.measured.server)


def _percentiles(subject: str, timing: StoredTiming) -> _Figures:
    total = timing.histogram.count + timing.never_ended
    return {
        (subject, name, "seconds"): noise.of_percentile(
            timing.histogram, total, PERCENTILES[name], timing.slices.get(name, ())
        )
        for name in (("p50", "p99") if total else ())
    }


def _server_figures(server: ServerCost) -> _Figures:
    figures: _Figures = {}
    if server.cpu_cores is not None:
        parts = [reading.cpu_cores or 0 for reading in server.readings]
        figures[_SERVER, "CPU", "cores"] = noise.of_mean(server.cpu_cores, parts)
    for statistic, unit, value in (
        ("peak memory", "bytes", server.memory_peak),
        ("etcd size", "bytes", server.etcd_size_at_end),
        ("mean etcd latency", "seconds", server.etcd_requests.mean if server.etcd_requests else None),
    ):
        if value is not None:
            figures[_SERVER, statistic, unit] = Estimate(value)
    rejected = sum(sum(level.rejected.values()) for level in server.priority_levels)
    if total := rejected + sum(level.dispatched for level in server.priority_levels):
        figures[_SERVER, "rejected", "share"] = noise.of_share(rejected, total)
    return figures


def _changes(place: Place, a: Any, b: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(a, dict) and isinstance(b, dict):
        optional = "thresholds" in place or "template" in place or "pod_resources" in place
        for key in a | b:
            if optional or (key in a and key in b):
                yield from _changes((*place, key), a.get(key), b.get(key))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index, pair in enumerate(zip(a, b, strict=True)):
            yield from _changes((*place, index), *pair)
    elif a != b:
        yield place_name(place), a, b


def _values(difference: Difference) -> Iterator[str]:
    for side in (difference.a, difference.b):
        yield (
            "-"
            if side is None
            else "unfinished"
            if math.isinf(side.value)
            else _SHOW[difference.unit](side.value)
        )


def _change(difference: Difference) -> str:
    a = difference.a
    b = difference.b
    if a is None or b is None or not 0 < a.value < math.inf or math.isinf(b.value):
        return ""
    return f"{b.value / a.value:.1f} times" if b.value >= 2 * a.value else f"{b.value / a.value - 1:+.0%}"
