"""The columns of the kinds that configure a cluster: quotas, classes, admission, flow control and devices."""

from kubejam_apiserver.resources.columns.column import (
    AGE,
    NAME,
    NONE,
    UNSET,
    Cell,
    Column,
    at,
    count,
    duration,
    flag,
    joined,
    size,
)
from kubejam_apiserver.selectors import format_label_selector
from kubejam_wire.kube.objects import Object, condition, dig


def _quota_usage(*, of_limits: bool) -> Cell:
    def cell(quota: Object) -> str:
        used = quota["status"].get("used", {})
        hard = sorted(quota["status"].get("hard", {}).items())
        return ", ".join(
            f"{name}: {used.get(name, 0)}/{most}"
            for name, most in hard
            if name.startswith("limits.") == of_limits
        )

    return cell


def _api_backend(api: Object) -> str:
    service = api["spec"].get("service")
    return f"{service.get('namespace', '')}/{service.get('name', '')}" if service else "Local"


def _availability(api: Object) -> str:
    found = condition(api, "Available") or {"status": "Unknown"}
    return str(found["status"]) + (
        f" ({found['reason']})" if found["status"] != "True" and "reason" in found else ""
    )


def _requested_duration(request: Object) -> str:
    seconds = request["spec"].get("expirationSeconds")
    return NONE if seconds is None else duration(seconds)


def _request_state(request: Object) -> str:
    decision = next((kind for kind in ("Denied", "Approved") if condition(request, kind)), "Pending")
    outcomes = {"Failed": condition(request, "Failed"), "Issued": "certificate" in request["status"]}
    return joined([decision, *(name for name, reached in outcomes.items() if reached)])


def _parameter_kind(policy: Object) -> str:
    given = policy["spec"].get("paramKind")
    return f"{given.get('apiVersion', '')}/{given.get('kind', '')}" if given else UNSET


def _parameter_reference(binding: Object) -> str:
    given = binding["spec"].get("paramRef", {})
    if "name" in given:
        return f"{given.get('namespace', '*')}/{given['name']}"
    return format_label_selector(given["selector"]) if "selector" in given else UNSET


def _claim_state(claim: Object) -> str:
    states = {
        "deleted": "deletionTimestamp" in claim["metadata"],
        "allocated": "allocation" in claim["status"],
        "reserved": "reservedFor" in claim["status"],
    }
    return joined((name for name, holds in states.items() if holds), "pending")


_WEBHOOKS = (NAME, Column("Webhooks", size("webhooks"), "integer"), AGE)
_QUEUING = "spec.limited.limitResponse.queuing"

POLICIES: dict[str, tuple[Column, ...]] = {
    "resourcequotas": (
        NAME,
        Column("Request", _quota_usage(of_limits=False)),
        Column("Limit", _quota_usage(of_limits=True)),
        AGE,
    ),
    "apiservices.apiregistration.k8s.io": (
        NAME,
        Column("Service", _api_backend),
        Column("Available", _availability),
        AGE,
    ),
    "certificatesigningrequests.certificates.k8s.io": (
        NAME,
        AGE,
        Column("SignerName", at("spec.signerName", NONE)),
        Column("Requestor", at("spec.username")),
        Column("RequestedDuration", _requested_duration),
        Column("Condition", _request_state),
    ),
    "mutatingwebhookconfigurations.admissionregistration.k8s.io": _WEBHOOKS,
    "validatingwebhookconfigurations.admissionregistration.k8s.io": _WEBHOOKS,
    "validatingadmissionpolicies.admissionregistration.k8s.io": (
        NAME,
        Column("Validations", size("spec.validations"), "integer"),
        Column("ParamKind", _parameter_kind),
        AGE,
    ),
    "validatingadmissionpolicybindings.admissionregistration.k8s.io": (
        NAME,
        Column("PolicyName", at("spec.policyName")),
        Column("ParamRef", _parameter_reference),
        AGE,
    ),
    "priorityclasses.scheduling.k8s.io": (
        NAME,
        count("Value", "value"),
        flag("Global-Default", "globalDefault"),
        AGE,
        Column("PreemptionPolicy", at("preemptionPolicy")),
    ),
    "runtimeclasses.node.k8s.io": (NAME, Column("Handler", at("handler")), AGE),
    "flowschemas.flowcontrol.apiserver.k8s.io": (
        NAME,
        Column("PriorityLevel", at("spec.priorityLevelConfiguration.name")),
        Column("MatchingPrecedence", at("spec.matchingPrecedence")),
        Column("DistinguisherMethod", at("spec.distinguisherMethod.type", NONE)),
        AGE,
        Column("MissingPL", lambda obj: dig(condition(obj, "Dangling"), "status") or "?"),
    ),
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io": (
        NAME,
        Column("Type", at("spec.type")),
        Column("NominalConcurrencyShares", at("spec.limited.nominalConcurrencyShares", NONE)),
        Column("Queues", at(f"{_QUEUING}.queues", NONE)),
        Column("HandSize", at(f"{_QUEUING}.handSize", NONE)),
        Column("QueueLengthLimit", at(f"{_QUEUING}.queueLengthLimit", NONE)),
        AGE,
    ),
    "deviceclasses.resource.k8s.io": (NAME, AGE),
    "resourceclaims.resource.k8s.io": (NAME, Column("State", _claim_state), AGE),
    "resourceclaimtemplates.resource.k8s.io": (NAME, AGE),
    "resourceslices.resource.k8s.io": (
        NAME,
        Column("Node", at("spec.nodeName")),
        Column("Driver", at("spec.driver")),
        Column("Pool", at("spec.pool.name")),
        AGE,
    ),
}
