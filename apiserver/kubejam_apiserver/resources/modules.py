"""Finds the rules of each built-in resource, and imports them when the resource is first used."""

from functools import partial
from importlib import import_module
from typing import Any

from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.resource import Conversion
from kubejam_wire.kube.objects import Object

_PLURALS_BY_MODULE = {
    "custom.definition": "customresourcedefinitions",
    "kinds.apiservices": "apiservices",
    "kinds.autoscaler": "horizontalpodautoscalers",
    "kinds.certificates": "certificatesigningrequests",
    "kinds.claims": "persistentvolumeclaims",
    "kinds.cluster": "leases namespaces nodes priorityclasses runtimeclasses",
    "kinds.config": "configmaps secrets serviceaccounts",
    "kinds.cronjob": "cronjobs",
    "kinds.deviceclaims": "resourceclaims resourceclaimtemplates",
    "kinds.devices": "deviceclasses resourceslices",
    "kinds.endpoints": "endpoints endpointslices",
    "kinds.event": "events",
    "kinds.flowcontrol": "flowschemas prioritylevelconfigurations",
    "kinds.ingress": "ingressclasses ingresses",
    "kinds.job": "jobs",
    "kinds.limits": "limitranges poddisruptionbudgets resourcequotas",
    "kinds.networking": "ipaddresses networkpolicies servicecidrs",
    "kinds.pod": "pods podtemplates",
    "kinds.policies": "validatingadmissionpolicies validatingadmissionpolicybindings",
    "kinds.rbac": "clusterrolebindings clusterroles rolebindings roles",
    "kinds.service": "services",
    "kinds.storage": "csidrivers csinodes csistoragecapacities persistentvolumes storageclasses "
    "volumeattachments volumeattributesclasses",
    "kinds.webhooks": "mutatingwebhookconfigurations validatingwebhookconfigurations",
    "kinds.workloads": "controllerrevisions daemonsets deployments replicasets "
    "replicationcontrollers statefulsets",
}
_MODULES = {plural: module for module, plurals in _PLURALS_BY_MODULE.items() for plural in plurals.split()}


def _load(plural: str, name: str) -> Any:
    return getattr(import_module(f"{__package__}.{_MODULES[plural]}"), name)


def rules_for(group: str, plural: str) -> Kind:
    """Return a resource's rules. A resource that is never stored, such as a review, has none of its own."""
    if plural not in _MODULES:
        return Kind()
    kinds: dict[str, Kind] = _load(plural, "KINDS")
    return kinds.get(f"{plural}.{group}") or kinds[plural]


def _conversion(plural: str, to_stored: str, from_stored: str) -> Conversion:
    def convert(function: str, obj: Object) -> Object:
        converted: Object = _load(plural, function)(obj)
        return converted

    return Conversion(partial(convert, to_stored), partial(convert, from_stored))


VIEWS = {
    ("events.k8s.io/v1", "events"): ("v1", _conversion("events", "from_events_group", "to_events_group")),
    ("autoscaling/v1", "horizontalpodautoscalers"): (
        "autoscaling/v2",
        _conversion("horizontalpodautoscalers", "from_version_1", "to_version_1"),
    ),
}
"""The resources that show the objects of another version, each with that version and its conversion."""
