"""A Job's pod failure policy and success policy."""

from typing import NamedTuple

from kubejam_apiserver.controllers.jobs.indexes import Indexes
from kubejam_wire.kube.objects import Object, dig


class Ruling(NamedTuple):
    action: str = "Count"
    """One of Count, Ignore, FailIndex and FailJob."""
    message: str = ""


def rule_on_failure(spec: Object, pod: Object) -> Ruling:
    """Return what the first rule that matches a failed pod says."""
    for number, rule in enumerate(dig(spec, "podFailurePolicy", "rules") or ()):
        if "onExitCodes" in rule:
            finding = _match_exit_codes(rule["onExitCodes"], pod)
        else:
            finding = _match_conditions(rule.get("onPodConditions") or (), pod)
        if finding:
            return Ruling(rule["action"], f"{finding} matching {rule['action']} rule at index {number}")
    return Ruling()


def met_success_rule(spec: Object, succeeded: Indexes) -> int | None:
    """Return the number of the first rule of the success policy that is met."""
    for number, rule in enumerate(dig(spec, "successPolicy", "rules") or ()):
        if "succeededIndexes" in rule:
            required = Indexes(rule["succeededIndexes"], spec["completions"])
            if required and required.count_shared(succeeded) >= rule.get("succeededCount", len(required)):
                return number
        elif succeeded and len(succeeded) >= rule.get("succeededCount", 0):
            return number
    return None


def _match_exit_codes(requirement: Object, pod: Object) -> str | None:
    for field in ("containerStatuses", "initContainerStatuses"):
        for container in pod["status"].get(field, ()):
            code = dig(container, "state", "terminated", "exitCode")
            is_named = requirement.get("containerName", container["name"]) == container["name"]
            is_listed = code in (requirement.get("values") or ())
            if code and is_named and is_listed == (requirement["operator"] == "In"):
                return f"Container {container['name']} for pod {_title(pod)} failed with exit code {code}"
    return None


def _match_conditions(patterns: list[Object] | tuple[()], pod: Object) -> str | None:
    wanted = {(pattern["type"], pattern.get("status") or "True") for pattern in patterns}
    for entry in pod["status"].get("conditions", ()):
        if (entry["type"], entry["status"]) in wanted:
            return f"Pod {_title(pod)} has condition {entry['type']}"
    return None


def _title(pod: Object) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
