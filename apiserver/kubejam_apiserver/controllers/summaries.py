"""The few fields of an object that controllers keep in memory. A whole pod would cost twenty times as much.

These are the summaries that several controllers share. One that needs other fields declares its own.
"""

import msgspec

from kubejam_wire.kube.objects import Object, dig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

Key = tuple[str, str]
"""A namespace and a name. The namespace of a cluster-scoped object is empty."""


class Part(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The base class of summaries and their parts. Decoding skips the fields that are not declared."""


class Owner(Part, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class Meta(Part, frozen=True):
    name: str
    uid: str
    creation_timestamp: str
    namespace: str = ""
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class AnnotatedMeta(Meta, frozen=True):
    annotations: dict[str, str] = {}


class Summary(Part, frozen=True):
    """The summary of an object of any kind."""

    metadata: Meta


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


class _PodAnnotations(Part, frozen=True):
    deletion_cost: str = msgspec.field(default="0", name="controller.kubernetes.io/pod-deletion-cost")
    completion_index: str = msgspec.field(default="", name="batch.kubernetes.io/job-completion-index")


class _PodMeta(Meta, frozen=True):
    annotations: _PodAnnotations = _PodAnnotations()


class _PodSpec(Part, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: tuple[Object, ...] = ()
    affinity: Object | None = None


class _ContainerStatus(Part, frozen=True):
    restart_count: int = 0


class PodStatus(Part, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class BasePod(Summary, frozen=True):
    """What every summary of a pod has."""

    status: PodStatus

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.finished and self.metadata.deletion_timestamp is None

    @property
    def ready(self) -> bool:
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)


class Pod(BasePod, frozen=True):
    metadata: _PodMeta
    spec: _PodSpec

    @property
    def node(self) -> str:
        """The node that it is bound to, or else the only one that its affinity allows."""
        return self.spec.node_name or pinned_node(self.spec.affinity)

    @property
    def restarts(self) -> int:
        statuses = (*self.status.init_container_statuses, *self.status.container_statuses)
        return sum(status.restart_count for status in statuses)


def pinned_node(affinity: Object | None) -> str:
    """Return the one node that an affinity names, in the form that a DaemonSet's pods have."""
    match dig(affinity, "nodeAffinity", REQUIRED, "nodeSelectorTerms"):
        case [{"matchFields": [{"operator": "In", "values": [str(name)]}]}]:
            return name
    return ""


def by_node(pod: Pod) -> tuple[str, ...]:
    """Index pods by the node that they are bound to."""
    return (pod.spec.node_name,) if pod.spec.node_name else ()


class _NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Object, ...] = ()


class _NodeCondition(Condition, frozen=True):
    last_heartbeat_time: str | None = None


class _NodeStatus(Part, frozen=True):
    allocatable: dict[str, str] = {}
    conditions: tuple[_NodeCondition, ...] = ()


class Node(Summary, frozen=True):
    metadata: AnnotatedMeta
    spec: _NodeSpec
    status: _NodeStatus

    @property
    def readiness(self) -> _NodeCondition | None:
        return next((c for c in self.status.conditions if c.type == "Ready"), None)

    @property
    def ready(self) -> bool:
        return self.readiness is not None and self.readiness.status == "True"
