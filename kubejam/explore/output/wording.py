"""The sentences that the terminal, the report, JUnit and pytest have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubejam.explore.results import Finding, Outcome, Result
from kubejam.explore.trace import Difference, Moment
from kubejam.terminal import counted

OUTCOMES = {
    Outcome.PASSED: "passed",
    Outcome.FAILED: "failed",
    Outcome.UNCONFIRMED: "differed, but not when repeated",
    Outcome.NOT_FIRED: "never fired",
    Outcome.CUT: "cut by the budget",
}
_MOST_DIFFERENCES = 8
_BEFORE = 4
_AFTER = 8
_LONGEST_CYCLE = 12


def headline(result: Result) -> str:
    if result.obstacle:
        return f"Inconclusive: {result.obstacle}."
    plans = counted(len(result.outcomes), "plan")
    if result.findings:
        return f"{counted(len(result.findings), 'finding')} in {plans}."
    if result.count(Outcome.CUT):
        return f"Inconclusive: the budget ended with {result.count(Outcome.CUT)} of {plans} left."
    return "Inconclusive: no plan could be decided." if result.is_inconclusive else f"No finding in {plans}."


def tally(result: Result) -> str:
    counts = [f"{count} {text}" for outcome, text in OUTCOMES.items() if (count := result.count(outcome))]
    dropped = f" {result.dropped} more could not matter, and were dropped." if result.dropped else ""
    return f"Plans: {', '.join(counts) or 'none'}.{dropped} It took {result.seconds:.0f} s."


def variation(difference: Difference) -> str:
    """Describe a difference between two healthy runs."""
    return difference.text.replace(" in healthy runs", " in another run")


def where(finding: Finding) -> str:
    title = finding.trace.steps[finding.step].title
    return f"After step {finding.step} ({title})" if finding.step else "After start-up"


def others(finding: Finding) -> str:
    more = len(finding.plans) - 1
    return f"The same difference follows from {counted(more, 'other plan')} of this kind." if more else ""


def details(finding: Finding) -> Iterator[tuple[str, str]]:
    """Yield the lines that follow a finding's sentence, each with its role."""
    yield "heading", f"{where(finding)}:"
    for difference in finding.differences[:_MOST_DIFFERENCES]:
        yield "difference", f"  {difference.text}"
    if (more := len(finding.differences) - _MOST_DIFFERENCES) > 0:
        yield "difference", f"  and {more} more"
    yield "heading", "Around the fault:"
    timeline = condensed(finding.trace.timeline)
    at = next((index for index, moment in enumerate(timeline) if moment.kind == "fault"), 0)
    for moment in timeline[max(0, at - _BEFORE) : at + _AFTER + 1]:
        outcome = f" -> {moment.outcome}" if moment.outcome else ""
        yield moment.kind, f"  {moment.seconds:6.2f}s  {moment.text}{outcome}"
    if others(finding):
        yield "heading", others(finding)


def explanation(result: Result, finding: Finding) -> str:
    return "\n".join([result.sentences[finding.plan], *(line for _, line in details(finding))])


def condensed(timeline: Sequence[Moment]) -> list[Moment]:
    """Leave out the requests that only repeat a cycle, as polls and retries do."""
    kept: list[Moment] = []
    for moment in timeline:
        kept.append(moment)
        for length in range(1, min(_LONGEST_CYCLE, len(kept) // 2) + 1):
            lines = [replace(each, seconds=0) for each in kept[-2 * length :]]
            if lines[:length] == lines[length:] and not any(map(_succeeds_in_writing, lines)):
                del kept[-length:]
                break
    return kept


def _succeeds_in_writing(moment: Moment) -> bool:
    return moment.kind == "write" and moment.outcome.startswith("2")
