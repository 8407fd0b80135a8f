"""The controllers by name, in the order that they start."""

from collections.abc import Sequence

from kubejam_apiserver.controllers.accounts import RootCaPublisher, ServiceAccounts
from kubejam_apiserver.controllers.environment import Controller
from kubejam_apiserver.controllers.garbage import GarbageCollector
from kubejam_apiserver.controllers.namespaces import NamespaceDeletion
from kubejam_apiserver.controllers.nodes.evictions import OrphanedPods, TaintEviction
from kubejam_apiserver.controllers.nodes.lifecycle import NodeLifecycle
from kubejam_apiserver.controllers.nodes.scheduler import Scheduler
from kubejam_apiserver.controllers.nodes.ttl import NodeTtl
from kubejam_apiserver.controllers.workloads.daemonsets import DaemonSets
from kubejam_apiserver.controllers.workloads.deployments import Deployments
from kubejam_apiserver.controllers.workloads.disruption import DisruptionBudgets
from kubejam_apiserver.controllers.workloads.jobs import Jobs
from kubejam_apiserver.controllers.workloads.replicasets import ReplicaSets
from kubejam_apiserver.controllers.workloads.statefulsets import StatefulSets
from kubejam_base.errors import BadInput

CONTROLLERS: dict[str, type[Controller]] = {
    "daemonset": DaemonSets,
    "deployment": Deployments,
    "disruption": DisruptionBudgets,
    "garbagecollector": GarbageCollector,
    "job": Jobs,
    "namespace": NamespaceDeletion,
    "nodelifecycle": NodeLifecycle,
    "podgc": OrphanedPods,
    "replicaset": ReplicaSets,
    "root-ca-cert-publisher": RootCaPublisher,
    "scheduler": Scheduler,
    "serviceaccount": ServiceAccounts,
    "statefulset": StatefulSets,
    "taint-eviction": TaintEviction,
    "ttl": NodeTtl,
}


def select(choices: Sequence[str]) -> list[type[Controller]]:
    """`*` is all, `name` one, `-name` all but that one, and `none` or nothing at all is none."""
    choices = [choice for choice in choices if choice not in ("", "none", "-*")]
    for choice in choices:
        if choice != "*" and choice.removeprefix("-") not in CONTROLLERS:
            known = ", ".join(CONTROLLERS)
            raise BadInput(f'there is no controller "{choice}"; choose from: *, none, {known}')
    everything = "*" in choices or (bool(choices) and all(c.startswith("-") for c in choices))
    return [
        controller
        for name, controller in CONTROLLERS.items()
        if (everything or name in choices) and f"-{name}" not in choices
    ]
