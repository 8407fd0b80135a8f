"""Checks a Job's spec, whether it is in a Job or in a CronJob's template."""

import re

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    NOT_NEGATIVE,
    QUALIFIED_NAME,
    Check,
    at_most,
    by_value,
    check_domain_prefixed,
    each,
    fields,
    invalid,
    max_bytes,
    max_items,
    must,
    one_of,
    or_else,
    present,
    required,
    unique,
)
from kubejam_apiserver.resources.kinds.metadata import CONDITION_STATUS
from kubejam_apiserver.resources.kinds.podspec.spec import check_template
from kubejam_wire.kube.objects import Object

_MANY_INDEXES = 100_000


def parse_indexes(text: str, completions: int) -> list[range]:
    """Return the intervals in text such as `1,3-5`, or raise ValueError with what is wrong."""
    intervals: list[range] = []
    for part in text.split(",") if text else ():
        ends = part.split("-")
        if len(ends) > 2:
            raise ValueError(
                f'the fragment "{part}" violates the requirement that an index interval can '
                "have at most two parts separated by '-'"
            )
        for end in ends:
            if not re.fullmatch(r"\+?[0-9]{1,18}", end):
                raise ValueError(f'cannot convert string to integer for index: "{end}"')
            if int(end) >= completions:
                raise ValueError(f'too large index: "{end}"')
        first = int(ends[0])
        last = int(ends[-1])
        if len(ends) == 2 and first >= last:
            raise ValueError(f"non-increasing order, previous: {first}, current: {last}")
        if intervals and first < intervals[-1].stop:
            raise ValueError(f"non-increasing order, previous: {intervals[-1][-1]}, current: {first}")
        intervals.append(range(first, last + 1))
    return intervals


_HIGH = " when completions is above 100000 and backoffLimitPerIndex is used"
_INDEXED = fields(
    completions=present(detail="when completion mode is Indexed"),
    parallelism=at_most(_MANY_INDEXES, " when completion mode is Indexed"),
    maxFailedIndexes=at_most(_MANY_INDEXES),
)
_MANY_RETRIED_INDEXES = fields(
    parallelism=at_most(10_000, _HIGH),
    maxFailedIndexes=present(at_most(10_000, _HIGH), detail=f"must be specified{_HIGH}"),
)
_NEEDS_INDEXES = invalid("requires indexed completion mode")


def _check_indexes(path: str, spec: Object) -> Causes:
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield causes.required(f"{path}.backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if (mode := spec.get("completionMode", "NonIndexed")) != "Indexed":
        yield from fields(successPolicy=_NEEDS_INDEXES)(path, spec)
        if mode == "NonIndexed":
            yield from fields(backoffLimitPerIndex=_NEEDS_INDEXES, maxFailedIndexes=_NEEDS_INDEXES)(
                path, spec
            )
        return
    yield from _INDEXED(path, spec)
    if "completions" in spec and spec.get("maxFailedIndexes", spec["completions"]) > spec["completions"]:
        yield causes.invalid(
            f"{path}.maxFailedIndexes", spec["maxFailedIndexes"], "must be less than or equal to completions"
        )
    if spec.get("completions", 0) > _MANY_INDEXES and "backoffLimitPerIndex" in spec:
        yield from _MANY_RETRIED_INDEXES(path, spec)
    if "successPolicy" in spec:
        at = f"{path}.successPolicy.rules"
        rules = spec["successPolicy"]["rules"] or []
        yield from required(
            max_items(20), detail="at least one rules must be specified when the successPolicy is specified"
        )(at, rules)
        for index, rule in enumerate(rules):
            yield from _check_success_rule(f"{at}[{index}]", rule, spec.get("completions", 0))


def _check_success_rule(path: str, rule: Object, completions: int) -> Causes:
    if not rule:
        yield causes.required(path, "at least one of succeededCount or succeededIndexes must be specified")
    listed = 0
    try:
        listed = sum(map(len, parse_indexes(rule.get("succeededIndexes", ""), completions)))
    except ValueError as error:
        yield causes.invalid(
            f"{path}.succeededIndexes", rule["succeededIndexes"], f"error parsing succeededIndexes: {error}"
        )
    if (count := rule.get("succeededCount")) is not None:
        at = f"{path}.succeededCount"
        yield from NOT_NEGATIVE(at, count)
        yield from at_most(completions, " (the number of specified completions)")(at, count)
        if "succeededIndexes" in rule:
            yield from at_most(listed, " (the number of indexes in the specified succeededIndexes field)")(
                at, count
            )


def _choice(*choices: str) -> Check:
    return required(one_of(*choices), detail=f"valid values: [{' '.join(map(causes.show, choices))}]")


_EXIT_CODES = fields(
    by_value("operator", {"In": fields(values=each(must(bool, "must not be 0 for the In operator")))}),
    operator=_choice("In", "NotIn"),
    values=or_else(
        [],
        must(bool, "at least one value is required"),
        max_items(255),
        unique(),
        must(lambda codes: codes == sorted(codes), "must be ordered"),
    ),
)
_FAILURE_RULE = fields(
    must(
        lambda rule: not {"onExitCodes", "onPodConditions"} <= rule.keys(),
        "specifying both OnExitCodes and OnPodConditions is not supported",
    ),
    must(
        lambda rule: rule.keys() - {"action"}, "specifying one of OnExitCodes and OnPodConditions is required"
    ),
    action=_choice("Count", "FailIndex", "FailJob", "Ignore"),
    onExitCodes=_EXIT_CODES,
    onPodConditions=(max_items(20), each(fields(type=QUALIFIED_NAME, status=CONDITION_STATUS))),
)


def _check_failure_policy(path: str, spec: Object) -> Causes:
    policy = spec.get("podFailurePolicy")
    pod = spec["template"]["spec"]
    if "podReplacementPolicy" in spec:
        choices = ("Failed", "TerminatingOrFailed") if policy is None else ("Failed",)
        yield from one_of(*choices)(f"{path}.podReplacementPolicy", spec["podReplacementPolicy"])
    at = f"{path}.template.spec.restartPolicy"
    if pod["restartPolicy"] == "Always":
        yield causes.required(at, 'valid values: "OnFailure", "Never"')
    elif pod["restartPolicy"] == "OnFailure" and policy is not None:
        yield causes.invalid(at, "OnFailure", 'only "Never" is supported when podFailurePolicy is specified')
    else:
        yield from one_of("OnFailure", "Never")(at, pod["restartPolicy"])
    container_names = {c["name"] for c in (*(pod["containers"] or ()), *pod.get("initContainers", ()))}
    for index, rule in enumerate((policy or {}).get("rules") or ()):
        at = f"{path}.podFailurePolicy.rules[{index}]"
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            yield causes.invalid(f"{at}.action", "FailIndex", "requires the backoffLimitPerIndex to be set")
        if (
            name := rule.get("onExitCodes", {}).get("containerName")
        ) is not None and name not in container_names:
            problem = "must be one of the container or initContainer names in the pod template"
            yield causes.invalid(f"{at}.onExitCodes.containerName", name, problem)


JOB_SPEC = fields(
    _check_indexes,
    _check_failure_policy,
    parallelism=NOT_NEGATIVE,
    completions=NOT_NEGATIVE,
    activeDeadlineSeconds=NOT_NEGATIVE,
    backoffLimit=NOT_NEGATIVE,
    ttlSecondsAfterFinished=NOT_NEGATIVE,
    backoffLimitPerIndex=NOT_NEGATIVE,
    maxFailedIndexes=NOT_NEGATIVE,
    managedBy=(check_domain_prefixed, max_bytes(63)),
    completionMode=one_of("NonIndexed", "Indexed"),
    podFailurePolicy=fields(rules=(max_items(20), each(_FAILURE_RULE))),
    template=check_template,
)
