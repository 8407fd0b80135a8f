"""The little that a node keeps of a pod's spec."""

import enum
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from kubejam_kubelet.behaviour.annotations import annotated_behaviour
from kubejam_kubelet.behaviour.rule import Behaviour
from kubejam_kubelet.objects.references import Use, uses
from kubejam_wire.kube.objects import Object, dig

_DEFAULT_GRACE_PERIOD = 30


class Role(enum.Enum):
    INIT = enum.auto()
    SIDECAR = enum.auto()
    REGULAR = enum.auto()
    EPHEMERAL = enum.auto()


FIELDS = {
    Role.INIT: ("initContainers", "initContainerStatuses"),
    Role.SIDECAR: ("initContainers", "initContainerStatuses"),
    Role.REGULAR: ("containers", "containerStatuses"),
    Role.EPHEMERAL: ("ephemeralContainers", "ephemeralContainerStatuses"),
}
"""The lists in a pod's spec and status that hold the containers of each role."""


class ContainerSpec(NamedTuple):
    name: str
    image: str
    role: Role
    restart_policy: str
    pull_policy: str
    pre_stop: Object | None

    @property
    def field_path(self) -> str:
        return f"spec.{FIELDS[self.role][0]}{{{self.name}}}"


class PodSpec(NamedTuple):
    labels: Mapping[str, str]
    uses: tuple[Use, ...]
    grace_period: int
    annotated: Behaviour | None
    annotation_error: str | None


def read_pod(pod: Object) -> PodSpec:
    meta = pod["metadata"]
    annotated = None
    problem = None
    try:
        annotated = annotated_behaviour(meta.get("annotations") or {})
    except ValueError as error:
        problem = str(error)
    labels = _shared_labels(tuple((meta.get("labels") or {}).items()))
    grace_period = pod["spec"].get("terminationGracePeriodSeconds", _DEFAULT_GRACE_PERIOD)
    return PodSpec(labels, tuple(uses(pod)), grace_period, annotated, problem)


def read_containers(spec: Object) -> Iterator[ContainerSpec]:
    """Yield the containers in the order in which they start."""
    policy = sys.intern(spec.get("restartPolicy", "Always"))
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            yield _container(container, Role.SIDECAR, "Always")
        else:
            yield _container(container, Role.INIT, "Never" if policy == "Never" else "OnFailure")
    for container in spec["containers"]:
        yield _container(container, Role.REGULAR, policy)
    for container in spec.get("ephemeralContainers") or ():
        yield _container(container, Role.EPHEMERAL, "Never")


def _container(container: Object, role: Role, restart_policy: str) -> ContainerSpec:
    name, image, pull_policy = (
        sys.intern(container.get(k, "")) for k in ("name", "image", "imagePullPolicy")
    )
    return ContainerSpec(
        name, image, role, restart_policy, pull_policy, dig(container, "lifecycle", "preStop")
    )


@lru_cache(256)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """The replicas of a workload share one mapping, which saves memory."""
    return dict(items)
