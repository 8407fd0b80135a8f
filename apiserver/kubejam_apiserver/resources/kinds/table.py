"""Which rules each built-in resource has. One that is not listed has the generic ones."""

from kubejam_apiserver import names
from kubejam_apiserver.resources.kinds import (
    autoscaler,
    cluster,
    config,
    cronjob,
    definition,
    event,
    job,
    pod,
    service,
    workloads,
)
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.resource import Conversion

_GENERIC = Kind()
_VERSIONED = Kind(has_generation=True)
_STRICT = Kind(has_generation=True, needs_version_to_update=True)
_RETURNED = Kind(returns_deleted=True)
_RETURNED_STRICT = Kind(returns_deleted=True, needs_version_to_update=True)
_RBAC = Kind(created_by_update=True, name_rule=names.path_segment)

_RULES: dict[str, dict[str, Kind]] = {
    "": {
        "configmaps": config.ConfigMap(),
        "endpoints": Kind(created_by_update=True),
        "events": event.Event(),
        "limitranges": Kind(created_by_update=True),
        "namespaces": cluster.Namespace(),
        "nodes": cluster.Node(),
        "persistentvolumeclaims": _RETURNED,
        "persistentvolumes": _RETURNED,
        "pods": pod.Pod(),
        "podtemplates": Kind(has_generation=True, returns_deleted=True),
        "replicationcontrollers": Kind(has_generation=True, orphans_by_default=True),
        "resourcequotas": _RETURNED,
        "secrets": config.Secret(),
        "serviceaccounts": _RETURNED,
        "services": service.Service(),
    },
    "admissionregistration.k8s.io": {"*": _STRICT},
    "apiextensions.k8s.io": {"*": definition.Definition()},
    "apiregistration.k8s.io": {"*": Kind(needs_version_to_update=True, name_rule=names.path_segment)},
    "apps": {
        "daemonsets": workloads.DaemonSet(),
        "deployments": workloads.Deployment(),
        "replicasets": workloads.ReplicaSet(),
        "statefulsets": workloads.StatefulSet(),
    },
    "autoscaling": {"*": autoscaler.Autoscaler()},
    "batch": {"cronjobs": cronjob.CronJob(), "jobs": job.Job()},
    "certificates.k8s.io": {
        "*": Kind(
            name_rule=names.path_segment,
            fields={"spec.signerName": ""},
            subresource_paths={"approval": ("status", "conditions")},
        )
    },
    "coordination.k8s.io": {"leases": cluster.Lease()},
    "discovery.k8s.io": {"*": _VERSIONED},
    "events.k8s.io": {"*": event.GroupEvent()},
    "flowcontrol.apiserver.k8s.io": {"*": _VERSIONED},
    "networking.k8s.io": {
        "ipaddresses": Kind(name_rule=names.path_segment),
        "servicecidrs": _GENERIC,
        "*": _VERSIONED,
    },
    "node.k8s.io": {"*": Kind(created_by_update=True, needs_version_to_update=True)},
    "policy": {"*": Kind(has_generation=True, needs_version_to_update=True, name_rule=names.path_segment)},
    "rbac.authorization.k8s.io": {"*": _RBAC},
    "resource.k8s.io": {
        "deviceclasses": Kind(has_generation=True, returns_deleted=True),
        "resourceslices": Kind(
            has_generation=True, returns_deleted=True, fields={"spec.nodeName": "", "spec.driver": ""}
        ),
        "*": _RETURNED,
    },
    "scheduling.k8s.io": {"*": _VERSIONED},
    "storage.k8s.io": {
        "csistoragecapacities": Kind(needs_version_to_update=True),
        "storageclasses": _RETURNED,
        "volumeattributesclasses": _RETURNED,
        "*": _RETURNED_STRICT,
    },
}

VIEWS = {
    ("events.k8s.io/v1", "events"): ("v1", Conversion(event.from_events_group, event.to_events_group)),
    ("autoscaling/v1", "horizontalpodautoscalers"): (
        "autoscaling/v2",
        Conversion(autoscaler.from_version_1, autoscaler.to_version_1),
    ),
}
"""Resources that show the objects of another version."""


def rules_for(group: str, plural: str) -> Kind:
    in_group = _RULES.get(group, {})
    return in_group.get(plural) or in_group.get("*") or _GENERIC
