"""Lists the columns of each resource. A resource that is not listed shows its name and creation time."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kubejam_apiserver.resources.columns.column import (
    AGE,
    NAME,
    NONE,
    Cell,
    Column,
    at,
    count,
    joined,
    since,
    size,
    wide,
)
from kubejam_apiserver.resources.columns.network import NETWORK
from kubejam_apiserver.resources.columns.pods import POD
from kubejam_apiserver.resources.columns.policies import POLICIES
from kubejam_apiserver.resources.columns.storage import STORAGE
from kubejam_apiserver.resources.columns.workloads import WORKLOADS
from kubejam_apiserver.resources.jsonpath import JsonPath
from kubejam_apiserver.resources.kinds.base import field_text
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object, condition, dig

_ROLE_LABEL = "node-role.kubernetes.io/"


def _node_status(node: Object) -> str:
    ready = condition(node, "Ready")
    state = "Unknown" if ready is None else "Ready" if ready["status"] == "True" else "NotReady"
    return state + (",SchedulingDisabled" if node["spec"].get("unschedulable") else "")


def _node_roles(node: Object) -> str:
    labels = node["metadata"].get("labels", {})
    roles = {key.removeprefix(_ROLE_LABEL) for key in labels if key.startswith(_ROLE_LABEL)}
    return joined(sorted(filter(None, roles | {labels.get("kubernetes.io/role")})))


def _node_address(kind: str) -> Cell:
    def cell(node: Object) -> object:
        return next((a["address"] for a in node["status"].get("addresses", ()) if a["type"] == kind), NONE)

    return cell


def _first_seen(event: Object) -> str:
    return since(event["firstTimestamp"] or event["eventTime"])


def _last_seen(event: Object) -> str:
    moment = dig(event, "series", "lastObservedTime") or event["lastTimestamp"]
    return since(moment) if moment else _first_seen(event)


def _event_object(event: Object) -> str:
    about = event["involvedObject"]
    return "/".join(filter(None, (about.get("kind", "").lower(), about.get("name"))))


def _event_source(event: Object) -> str:
    component = event["source"].get("component") or event["reportingComponent"]
    instance = event["source"].get("host") or event["reportingInstance"]
    return f"{component}, {instance}" if instance else component


def _subjects(kind: str) -> Cell:
    def cell(binding: Object) -> str:
        chosen = (s for s in binding.get("subjects", ()) if s["kind"] == kind)
        return ", ".join(
            f"{s.get('namespace', '')}/{s['name']}" if kind == "ServiceAccount" else s["name"] for s in chosen
        )

    return cell


_EVENT = (
    Column("Last Seen", _last_seen),
    Column("Type", at("type")),
    Column("Reason", at("reason")),
    Column("Object", _event_object),
    wide("Subobject", at("involvedObject.fieldPath")),
    wide("Source", _event_source),
    Column("Message", lambda event: event.get("message", "").strip()),
    wide("First Seen", _first_seen),
    wide("Count", lambda event: dig(event, "series", "count") or event.get("count", 1)),
    NAME._replace(priority=1),
)
_BINDING = (
    NAME,
    Column("Role", lambda obj: f"{obj['roleRef']['kind']}/{obj['roleRef']['name']}"),
    AGE,
    *(wide(f"{kind}s", _subjects(kind)) for kind in ("User", "Group", "ServiceAccount")),
)
_DEFAULT = (NAME, Column("Created At", at("metadata.creationTimestamp"), "date"))

_COLUMNS: dict[str, Sequence[Column]] = {
    **WORKLOADS,
    **NETWORK,
    **STORAGE,
    **POLICIES,
    "pods": POD,
    "events": _EVENT,
    "configmaps": (NAME, Column("Data", size("data", "binaryData")), AGE),
    "secrets": (NAME, Column("Type", at("type")), Column("Data", size("data")), AGE),
    "serviceaccounts": (NAME, Column("Secrets", size("secrets")), AGE),
    "namespaces": (NAME, Column("Status", at("status.phase")), AGE),
    "nodes": (
        NAME,
        Column("Status", _node_status),
        Column("Roles", _node_roles),
        AGE,
        Column("Version", at("status.nodeInfo.kubeletVersion")),
        wide("Internal-IP", _node_address("InternalIP")),
        wide("External-IP", _node_address("ExternalIP")),
        wide("OS-Image", at("status.nodeInfo.osImage", "<unknown>")),
        wide("Kernel-Version", at("status.nodeInfo.kernelVersion", "<unknown>")),
        wide("Container-Runtime", at("status.nodeInfo.containerRuntimeVersion", "<unknown>")),
    ),
    "leases.coordination.k8s.io": (NAME, Column("Holder", at("spec.holderIdentity")), AGE),
    "poddisruptionbudgets.policy": (
        NAME,
        Column("Min Available", lambda obj: str(obj["spec"].get("minAvailable", "N/A"))),
        Column("Max Unavailable", lambda obj: str(obj["spec"].get("maxUnavailable", "N/A"))),
        count("Allowed Disruptions", "status.disruptionsAllowed"),
        AGE,
    ),
    "rolebindings.rbac.authorization.k8s.io": _BINDING,
    "clusterrolebindings.rbac.authorization.k8s.io": _BINDING,
}


def columns_of(resource: Resource) -> Sequence[Column]:
    """Return the columns, whose cells read a built-in object as stored and a custom one as served."""
    if resource.custom is None:
        return _COLUMNS.get((resource.stored_as or resource).name, _DEFAULT)
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    return (NAME, *map(_printer_column, resource.custom.get("additionalPrinterColumns", [age])))


def _printer_column(column: Object) -> Column:
    path = JsonPath(column["jsonPath"])
    kind = column["type"]
    about = {key: column[key] for key in ("priority", "format", "description") if key in column}
    return Column(column["name"], lambda obj: _typed(path.first(obj), kind), kind, **about)


def _typed(value: Any, kind: str) -> Any:
    """Return the value as the column's type, or None if it does not fit that type."""
    match kind, value:
        case _, None:
            return None
        case "string", dict() | list():
            return msgspec.json.encode(value).decode()
        case "string", _:
            return field_text(value)
        case "date", str():
            try:
                return since(value)
            except (ValueError, OverflowError):
                return "<invalid>"
        case _, bool():
            return value if kind == "boolean" else None
        case "integer" | "number", int() | float():
            return int(value) if kind == "integer" else value
    return None
