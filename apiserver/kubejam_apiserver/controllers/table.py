"""The controllers by name, and what makes each one start."""

import pkgutil
from collections.abc import Sequence
from typing import NamedTuple

from kubejam_apiserver.controllers.environment import Controller
from kubejam_base.errors import BadInput


class Trigger(NamedTuple):
    """A controller starts once an object of this resource is stored whose JSON contains this text."""

    resource: str
    text: bytes = b""


class Entry(NamedTuple):
    location: str
    """The module within this package and the class, as `module:Class`."""
    triggers: tuple[Trigger, ...] = ()
    """A controller that has none starts with the server."""
    on_by_default: bool = True
    lease: str = "kube-controller-manager"

    def load(self) -> type[Controller]:
        controller: type[Controller] = pkgutil.resolve_name(f"{__package__}.{self.location}")
        return controller


def _on(*resources: str) -> tuple[Trigger, ...]:
    return tuple(map(Trigger, resources))


DEFINITIONS = Entry("definitions:Definitions")
"""This one is part of the API. It cannot be switched off, and runs on every server."""

CONTROLLERS = {
    "cronjob": Entry("jobs.cronjobs:CronJobs", _on("cronjobs.batch")),
    "daemonset": Entry("workloads.daemonsets:DaemonSets", _on("daemonsets.apps")),
    "deployment": Entry("workloads.deployments:Deployments", _on("deployments.apps")),
    "disruption": Entry("workloads.disruption:DisruptionBudgets", _on("poddisruptionbudgets.policy")),
    "garbagecollector": Entry("garbage:GarbageCollector"),
    "job": Entry("jobs.jobs:Jobs", (Trigger("jobs.batch"), Trigger("pods", b"job-tracking"))),
    "namespace": Entry("namespaces:NamespaceDeletion", (Trigger("namespaces", b"deletionTimestamp"),)),
    "nodelifecycle": Entry("nodes.lifecycle:NodeLifecycle", _on("nodes")),
    "podgc": Entry("nodes.evictions:OrphanedPods", _on("pods")),
    "replicaset": Entry("workloads.replicasets:ReplicaSets", _on("replicasets.apps")),
    "replicationcontroller": Entry(
        "workloads.replication_controllers:ReplicationControllers", _on("replicationcontrollers")
    ),
    "root-ca-cert-publisher": Entry("accounts:RootCaPublisher"),
    "scheduler": Entry("scheduler.scheduler:Scheduler", _on("pods"), lease="kube-scheduler"),
    "serviceaccount": Entry("accounts:ServiceAccounts"),
    "statefulset": Entry("workloads.statefulsets:StatefulSets", _on("statefulsets.apps")),
    "taint-eviction": Entry("nodes.evictions:TaintEviction", (Trigger("nodes", b"NoExecute"),)),
    "ttl": Entry("nodes.ttl:NodeTtl", _on("nodes")),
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
