"""The fields that controllers keep in memory. A whole pod would cost twenty times as much."""

import msgspec

from kubejam_apiserver.resources.kinds.scheduling import REQUIRED
from kubejam_wire.kube.objects import Object, dig

Key = tuple[str, str]
"""Namespace and name."""


class _Part(msgspec.Struct, rename="camel", frozen=True, gc=False):
    pass


class Owner(_Part, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool = False
    block_owner_deletion: bool = False


class Meta(_Part, frozen=True):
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
        return next((owner for owner in self.owner_references if owner.controller), None)


class Summary(_Part, frozen=True):
    """Of any object."""

    metadata: Meta


class Condition(_Part, frozen=True):
    type: str
    status: str


class _PodSpec(_Part, frozen=True):
    node_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: tuple[Object, ...] = ()
    affinity: Object | None = None


class _ContainerStatus(_Part, frozen=True):
    restart_count: int


class _PodStatus(_Part, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()


class Pod(Summary, frozen=True):
    spec: _PodSpec
    status: _PodStatus

    @property
    def node(self) -> str:
        """Where it runs, or the one node that its affinity names, as a DaemonSet's pod has it."""
        match dig(self.spec.affinity, "nodeAffinity", REQUIRED, "nodeSelectorTerms"):
            case [{"matchFields": [{"operator": "In", "values": [str(name)]}]}]:
                return self.spec.node_name or name
        return self.spec.node_name

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.finished and self.metadata.deletion_timestamp is None

    @property
    def ready(self) -> bool:
        return Condition("Ready", "True") in self.status.conditions


class _NodeMeta(Meta, frozen=True):
    annotations: dict[str, str] = {}


class _NodeSpec(_Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Object, ...] = ()


class _NodeCondition(Condition, frozen=True):
    last_heartbeat_time: str | None = None


class _NodeStatus(_Part, frozen=True):
    allocatable: dict[str, str] = {}
    conditions: tuple[_NodeCondition, ...] = ()


class Node(Summary, frozen=True):
    metadata: _NodeMeta
    spec: _NodeSpec
    status: _NodeStatus

    @property
    def readiness(self) -> _NodeCondition | None:
        return next((c for c in self.status.conditions if c.type == "Ready"), None)

    @property
    def ready(self) -> bool:
        return self.readiness is not None and self.readiness.status == "True"
