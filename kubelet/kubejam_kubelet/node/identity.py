"""Who a node is, and the Node object that it registers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubejam_wire.kube.objects import Object, condition, timestamp

_USUAL_PORT = 10250
_CAPACITY = {"cpu": "32", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"}
_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
)


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    address: str
    labels: Mapping[str, str] = field(default_factory=dict)
    """For everything that the node creates."""
    node_labels: Mapping[str, str] = field(default_factory=dict)
    taint: str | None = None
    """Keeps other pods off the node. Only pods that tolerate it by key are run."""
    may_adopt: bool = False
    """Whether a Node that already has the name is taken over, as after a kubelet's restart."""
    embedded: bool = False
    """Whether the node runs in the server's process. It then leaves out the requests that are only load."""
    port: int = 0
    """The port that serves logs and exec. A node that has none reports the kubelet's usual port."""

    @property
    def path(self) -> str:
        return f"/api/v1/nodes/{self.name}"


def manifest(identity: Identity, version: str) -> Object:
    labels = {
        "kubernetes.io/hostname": identity.name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        **identity.labels,
        **identity.node_labels,
    }
    taints = [{"key": identity.taint, "effect": "NoSchedule"}] if identity.taint else []
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": identity.name, "labels": labels},
        "spec": {"taints": taints},
        "status": {
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "conditions": conditions({}),
            "addresses": [
                {"type": "InternalIP", "address": identity.address},
                {"type": "Hostname", "address": identity.name},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": identity.port or _USUAL_PORT}},
            "nodeInfo": {
                "kubeletVersion": version,
                "containerRuntimeVersion": "kubejam://emulated",
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": "kubejam",
            },
        },
    }


def conditions(node: Object) -> list[Object]:
    """A healthy node's conditions as of now, keeping the transition times that `node` has."""
    now, fresh = timestamp(), []
    for kind, status, reason, message in _CONDITIONS:
        old = condition(node, kind) or {}
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        times = {"lastHeartbeatTime": now, "lastTransitionTime": since or now}
        fresh.append({"type": kind, "status": status, "reason": reason, "message": message, **times})
    return fresh


def reports_healthy(node: Object) -> bool:
    return all((condition(node, kind) or {}).get("status") == status for kind, status, *_ in _CONDITIONS)
