"""Lists the differences between a state and the healthy one."""

from collections.abc import Callable, Iterator

from kubejam.explore.judging.fields import Value, dotted
from kubejam.explore.judging.state import Member, State
from kubejam.explore.judging.words import RANDOM
from kubejam.explore.trace import CREATIONS, DELETIONS, EXISTENCE, FEWER, Difference, FieldPath, Ref
from kubejam_base.checking.errors import shown

Excuse = Callable[[Difference], bool]
"""Says whether a difference is one that healthy runs have too."""

_MOST_CANDIDATES = 50


def compare(healthy: State, found: State, excused: Excuse, *, may_do_less: bool = False) -> list[Difference]:
    """Objects that only the cluster's own controllers write follow from the others, and are left out."""
    differences: list[Difference] = []
    for group in sorted(healthy.written | found.written):
        counts = []
        if group in healthy.managed or group in found.managed:
            counts = [each for each in _counts(group, healthy, found, may_do_less) if not excused(each)]
        number = _number(group, healthy.members(group), found.members(group))
        if number is not None and not excused(number):
            differences.append(number._replace(lasting=any(each.lasting for each in counts)))
        else:
            differences += counts
        differences += _contents(group, healthy.members(group), found.members(group), excused)
    return differences


def _counts(group: Ref, healthy: State, found: State, may_do_less: bool) -> Iterator[Difference]:
    for aspect in (CREATIONS, DELETIONS):
        usual = healthy.counts[group, aspect]
        actual = found.counts[group, aspect]
        if actual > usual or (actual < usual and not may_do_less):
            text = f"{group} was {aspect[-1]} {_times(actual)}, but {_times(usual)} in healthy runs"
            yield Difference(group, aspect, f"{actual - usual:+}", text, lasting=actual > usual)


def _number(group: Ref, expected: list[Member], actual: list[Member]) -> Difference | None:
    if len(actual) == len(expected):
        return None
    text = f"{group}: there are {len(actual)}, but {len(expected)} in healthy runs"
    if not actual:
        text = f"{group} is missing"
    elif not expected:
        text = f"{group} exists, but not in healthy runs"
    found = f"more than {len(expected)}" if len(actual) > len(expected) else FEWER
    return Difference(group, EXISTENCE, found, text)


def _contents(group: Ref, expected: list[Member], actual: list[Member], excused: Excuse) -> list[Difference]:
    """Pair each object with the healthy one that is most like it, and return what still differs."""

    def between(usual: Member, member: Member) -> list[Difference]:
        return [each for each in _fields(group, usual, member) if not excused(each)]

    def order(member: Member) -> list[tuple[FieldPath, str]]:
        return sorted((path, value.general) for path, value in member.fields.items())

    unpaired = sorted(expected, key=order)
    unlike = []
    for member in sorted(actual, key=order):
        twin = next((each for each in unpaired[:_MOST_CANDIDATES] if not between(each, member)), None)
        if twin is None:
            unlike.append(member)
        else:
            unpaired.remove(twin)
    differences: list[Difference] = []
    for usual in unpaired[: len(unlike)]:
        nearest = min(unlike[:_MOST_CANDIDATES], key=lambda member: len(between(usual, member)))
        unlike.remove(nearest)
        differences += between(usual, nearest)
    return list({each.identity: each for each in differences}.values())


def _fields(group: Ref, usual: Member, member: Member) -> Iterator[Difference]:
    for path in sorted(usual.fields.keys() | member.fields.keys()):
        expected = usual.fields.get(path)
        actual = member.fields.get(path)
        if expected and actual and (expected.general in (actual.general, RANDOM)):
            continue
        text = f"{group}: {dotted(path)} is {_found(actual)}, but {_usual(expected)} in healthy runs"
        yield Difference(group, path, actual.general if actual else None, text)


def _found(value: Value | None) -> str:
    if value is None:
        return "absent"
    is_note = value.general.startswith(("<the UID", "<the name"))
    return value.general if is_note else shown(value.actual)


def _usual(value: Value | None) -> str:
    if value is None:
        return "absent"
    if value.general == str(value.actual):
        return shown(value.actual)
    return value.general if value.general.startswith("<") else shown(value.general)


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(count, f"{count} times")
