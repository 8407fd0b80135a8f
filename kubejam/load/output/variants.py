"""What the variants of one profile come to together. Each is compared with the first."""

from collections.abc import Sequence

from kubejam.load.output.comparison import Comparison, compare
from kubejam.load.output.result import FORMAT, Finished, result
from kubejam.load.output.stored import parse_result
from kubejam.load.verdict import Verdict
from kubejam_wire.kube.objects import Object

_WORST_FIRST: tuple[Verdict, ...] = ("failed", "interrupted", "missed", "inconclusive", "passed")


def worst_verdict(runs: Sequence[Finished]) -> Verdict:
    return min((each.conclusion.verdict for each in runs), key=_WORST_FIRST.index)


def comparisons(runs: Sequence[Finished]) -> list[Comparison]:
    first, *others = (parse_result(result(each), each.variant) for each in runs)
    return [
        compare((runs[0].variant, run.variant), first, other)
        for run, other in zip(runs[1:], others, strict=True)
    ]


def whole_result(runs: Sequence[Finished]) -> Object:
    """Return the result of the one run, or of all variants."""
    if not runs[0].variant:
        return result(runs[0])
    return {
        "format": FORMAT,
        "profile": runs[0].profile,
        "verdict": worst_verdict(runs),
        "variants": [result(each) for each in runs],
        "comparisons": [each.as_json() for each in comparisons(runs)],
    }
