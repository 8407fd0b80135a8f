"""Turns what a run has measured into its verdict, and explains it.

The conditions are evaluated twice: on everything, and without the times at which the host stalled.
If the two disagree, the verdict rests on the host's lag, and the run is inconclusive.
"""

import math
from collections.abc import Mapping, Sequence

from kubejam.scenarios.file.measures import Conditions
from kubejam.scenarios.file.plan import Plan
from kubejam.scenarios.file.references import IN_TEXT
from kubejam.scenarios.model import Measured, Row, Verdict
from kubejam.scenarios.replay.statistics import Sample, Window, value_of
from kubejam_base.clock import MIN_SPEED

Stalls = Sequence[tuple[float, float]]


class Evidence:
    """The measures of a run as they stand at the time `now`."""

    def __init__(
        self, plan: Plan, samples: Mapping[str, Sequence[Sample]], now: float, stalls: Stalls = ()
    ) -> None:
        self._plan = plan
        self._samples = samples
        self._now = now
        self._stalls = stalls

    def value(self, name: str) -> float | None:
        return value_of(self._plan.measures[name], self._samples[name], self._window(name))

    def measured(self) -> Measured:
        values = {name: self._rounded(name) for name in self._plan.measures}
        return {"seconds": round(self._now, 1), **values}

    def text(self, name: str) -> str:
        value = self._rounded(name)
        measure = self._plan.measures[name]
        if value is None:
            return "never" if measure.statistic in ("first_at", "last_at") else "unknown"
        return Row("", name, measure.unit).text({name: value})

    def unmet(self, conditions: Conditions) -> list[str]:
        """Return the measures that are out of their bounds. One without a value is, unless it is "never"."""

        def holds(name: str) -> bool:
            value = self.value(name)
            if value is None and self._plan.measures[name].statistic == "first_at":
                return self._window(name).length > 0 and conditions[name].hold_for(math.inf)
            return value is not None and conditions[name].hold_for(value)

        return [name for name in conditions if not holds(name)]

    def verdict(self) -> Verdict:
        verdicts = self._plan.verdict
        if not self.unmet(verdicts.incident.when):
            return Verdict.INCIDENT
        return Verdict.INCONCLUSIVE if self.unmet(verdicts.healthy.when) else Verdict.HEALTHY

    def mostly_stalled(self) -> bool:
        """Whether the host stalled for over half of the window of a measure that the verdict uses."""
        verdicts = self._plan.verdict
        windows = map(self._window, (*verdicts.incident.when, *verdicts.healthy.when))
        return any(0 < (each.end - each.start) / 2 > each.length for each in windows)

    def describe(self, conditions: Conditions, names: Sequence[str], link: str) -> str:
        return "; ".join(f"{name} is {self.text(name)}, {link} {conditions[name]}" for name in names)

    def _window(self, name: str) -> Window:
        measure = self._plan.measures[name]
        return Window(measure.start, min(measure.end, self._now), self._stalls)

    def _rounded(self, name: str) -> float | None:
        value = self.value(name)
        if value is None or self._plan.measures[name].unit:
            return value and round(float(value), 2)
        return int(value) if value == int(value) else round(value, 3)


def judge(
    plan: Plan, samples: Mapping[str, Sequence[Sample]], end: float, stalls: Stalls, speed: float
) -> tuple[Verdict, str]:
    evidence = Evidence(plan, samples, end)
    without_stalls = Evidence(plan, samples, end, stalls)
    verdict = evidence.verdict()
    incident = plan.verdict.incident
    healthy = plan.verdict.healthy
    if without_stalls.mostly_stalled() or without_stalls.verdict() is not verdict:
        stalled = end - Window(0, end, stalls).length
        return Verdict.INCONCLUSIVE, (
            f"This machine did not keep up: event-loop lag affected {stalled:.0f} s of {end:.0f} s, "
            f"and could explain what was measured. Run again with --speed {max(MIN_SPEED, speed / 4):g}."
        )
    no_incident = evidence.describe(incident.when, evidence.unmet(incident.when), "not")
    if verdict is Verdict.INCONCLUSIVE:
        not_healthy = evidence.describe(healthy.when, evidence.unmet(healthy.when), "not")
        return verdict, f"It is not the incident, because {no_incident}. Nor is it healthy: {not_healthy}."
    if says := (incident if verdict is Verdict.INCIDENT else healthy).says:
        return verdict, IN_TEXT.sub(lambda found: evidence.text(found[1]), says.strip())
    if verdict is Verdict.INCIDENT:
        return verdict, f"{evidence.describe(incident.when, list(incident.when), 'which is')}."
    return verdict, f"{no_incident}."
