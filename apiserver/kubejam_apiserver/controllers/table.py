"""The controllers by name, the user that each one acts as, and what makes it start."""

import pkgutil
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from kubejam_apiserver import users
from kubejam_apiserver.controllers.actions import SCHEDULER_USER
from kubejam_apiserver.controllers.environment import Controller
from kubejam_base.errors import BadInput


class Trigger(NamedTuple):
    """A controller starts once an object of this resource is stored whose JSON contains this text."""

    resource: str
    text: bytes = b""


class Entry(msgspec.Struct, frozen=True, eq=False):
    location: str
    """The module within this package and the class, as `module:Class`."""
    user: users.User
    triggers: tuple[Trigger, ...] = ()
    """A controller that has none starts with the server."""
    on_by_default: bool = True
    lease: str = "kube-controller-manager"

    def load(self) -> type[Controller]:
        controller: type[Controller] = pkgutil.resolve_name(f"{__package__}.{self.location}")
        return controller


def _entry(location: str, account: str, *triggers: str | Trigger, on_by_default: bool = True) -> Entry:
    """Describe a controller that acts as a ServiceAccount in kube-system, as it does on a real cluster."""
    listed = tuple(Trigger(each) if isinstance(each, str) else each for each in triggers)
    return Entry(location, users.service_account("kube-system", account), listed, on_by_default)


_CLAIMS = "persistentvolumeclaims"
_VOLUMES = "persistentvolumes"
_REQUESTS = "certificatesigningrequests.certificates.k8s.io"
_SELECTING_SERVICE = Trigger("services", b'"selector"')

DEFINITIONS = Entry("definitions:Definitions", users.APISERVER)
"""This one is part of the API. It cannot be switched off, and runs on every server."""

CONTROLLERS = {
    "clusterrole-aggregation": _entry(
        "aggregation:RoleAggregation",
        "clusterrole-aggregation-controller",
        Trigger("clusterroles.rbac.authorization.k8s.io", b"aggregationRule"),
    ),
    "csrapproving": _entry("certificates.approval:CertificateApproval", "certificate-controller", _REQUESTS),
    "csrcleaner": _entry("certificates.cleaner:CertificateCleaner", "certificate-controller", _REQUESTS),
    "csrsigning": _entry("certificates.signing:CertificateSigning", "certificate-controller", _REQUESTS),
    "cronjob": _entry("jobs.cronjobs:CronJobs", "cronjob-controller", "cronjobs.batch"),
    "daemonset": _entry("workloads.daemonsets:DaemonSets", "daemon-set-controller", "daemonsets.apps"),
    "deployment": _entry("workloads.deployments:Deployments", "deployment-controller", "deployments.apps"),
    "disruption": _entry(
        "workloads.disruption:DisruptionBudgets", "disruption-controller", "poddisruptionbudgets.policy"
    ),
    "endpoint": _entry(
        "services.endpoints:Endpoints", "endpoint-controller", _SELECTING_SERVICE, "endpoints"
    ),
    "endpointslice": _entry(
        "services.endpoint_slices:EndpointSlices", "endpointslice-controller", _SELECTING_SERVICE
    ),
    "endpointslicemirroring": _entry(
        "services.mirroring:EndpointSliceMirroring", "endpointslicemirroring-controller", "endpoints"
    ),
    "ephemeral-volume": _entry(
        "volumes.ephemeral:EphemeralVolumes",
        "ephemeral-volume-controller",
        Trigger("pods", b"volumeClaimTemplate"),
    ),
    "garbagecollector": _entry("garbage:GarbageCollector", "generic-garbage-collector"),
    "job": _entry("jobs.jobs:Jobs", "job-controller", "jobs.batch", Trigger("pods", b"job-tracking")),
    "loadbalancer": _entry(
        "services.load_balancers:LoadBalancers",
        "service-controller",
        Trigger("services", b"LoadBalancer"),
        on_by_default=False,
    ),
    "namespace": _entry(
        "namespaces.deletion:NamespaceDeletion",
        "namespace-controller",
        Trigger("namespaces", b"deletionTimestamp"),
    ),
    "nodelifecycle": _entry("nodes.lifecycle:NodeLifecycle", "node-controller", "nodes"),
    "persistentvolume-binder": _entry(
        "volumes.binder:VolumeBinder", "persistent-volume-binder", _CLAIMS, _VOLUMES
    ),
    "podgc": _entry("nodes.orphaned_pods:OrphanedPods", "pod-garbage-collector", "pods"),
    "provisioner": _entry(
        "volumes.provisioner:Provisioner",
        "local-path-provisioner",
        Trigger(_CLAIMS, b"local-path"),
        Trigger(_VOLUMES, b"local-path"),
    ),
    "pv-protection": _entry("volumes.protection:VolumeProtection", "pv-protection-controller", _VOLUMES),
    "pvc-protection": _entry("volumes.protection:ClaimProtection", "pvc-protection-controller", _CLAIMS),
    "replicaset": _entry("workloads.replicasets:ReplicaSets", "replicaset-controller", "replicasets.apps"),
    "replicationcontroller": _entry(
        "workloads.replication_controllers:ReplicationControllers",
        "replication-controller",
        "replicationcontrollers",
    ),
    "resourcequota": _entry("quota:ResourceQuotas", "resourcequota-controller", "resourcequotas"),
    "root-ca-cert-publisher": _entry("namespaces.root_ca:RootCaPublisher", "root-ca-cert-publisher"),
    "scheduler": Entry(
        "scheduler.scheduler:Scheduler",
        users.User(SCHEDULER_USER, (users.AUTHENTICATED,)),
        (Trigger("pods"),),
        lease="kube-scheduler",
    ),
    "serviceaccount": _entry("namespaces.service_accounts:ServiceAccounts", "service-account-controller"),
    "serviceaccount-token": _entry(
        "tokens:TokenSecrets",
        "service-account-controller",
        Trigger("secrets", b"kubernetes.io/service-account-token"),
    ),
    "statefulset": _entry(
        "workloads.statefulsets:StatefulSets", "statefulset-controller", "statefulsets.apps"
    ),
    "taint-eviction": _entry(
        "nodes.taint_eviction:TaintEviction", "node-controller", Trigger("nodes", b"NoExecute")
    ),
    "ttl": _entry("nodes.ttl:NodeTtl", "ttl-controller", "nodes"),
    "volumeattributesclass-protection": _entry(
        "volumes.protection:AttributesClassProtection",
        "volumeattributesclass-protection-controller",
        "volumeattributesclasses.storage.k8s.io",
    ),
}


def select(choices: Sequence[str]) -> list[Entry]:
    """Return the controllers that a list of choices switches on.

    `*` stands for all that are on by default, `NAME` adds one, and `-NAME` leaves one out. A list
    that only leaves some out starts from `*`. `none` and the empty list choose none.
    """
    choices = [choice for choice in choices if choice not in ("", "none", "-*")]
    for choice in choices:
        if choice != "*" and choice.removeprefix("-") not in CONTROLLERS:
            known = ", ".join(CONTROLLERS)
            raise BadInput(f'there is no controller "{choice}"; choose from: *, none, {known}')
    defaults = "*" in choices or (bool(choices) and all(choice.startswith("-") for choice in choices))
    return [
        entry
        for name, entry in CONTROLLERS.items()
        if ((defaults and entry.on_by_default) or name in choices) and f"-{name}" not in choices
    ]
