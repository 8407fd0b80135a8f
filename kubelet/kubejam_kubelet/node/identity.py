"""A node's name, address and labels, and the Node object that it registers."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from kubejam_wire.kube.kubelet_api import USUAL_PORT
from kubejam_wire.kube.objects import Object, condition, timestamp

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
    """The labels of everything that the node creates."""
    node_labels: Mapping[str, str] = field(default_factory=dict)
    taint: str | None = None
    """The key of a taint that keeps other pods off the node. Only pods that tolerate it by key are run."""
    may_adopt: bool = False
    """Whether a Node that already has the name is taken over, as after a kubelet's restart."""
    embedded: bool = False
    """Whether the node runs in the server's process. It then leaves out the requests that are only load."""
    protobuf: bool = False
    """Whether the node speaks protobuf and accepts gzip, so that a real server has its usual work."""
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
    machine = uuid.uuid5(uuid.NAMESPACE_DNS, identity.name)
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
            "daemonEndpoints": {"kubeletEndpoint": {"Port": identity.port or USUAL_PORT}},
            "nodeInfo": {
                "kubeletVersion": version,
                "containerRuntimeVersion": "kubejam://emulated",
                "operatingSystem": "linux",
                "architecture": "amd64",
                "osImage": "kubejam",
                "kernelVersion": "emulated",
                "machineID": machine.hex,
                "systemUUID": str(machine),
                "bootID": str(uuid.uuid4()),
            },
        },
    }


def owned_by_node(identity: Identity, node: Object) -> Object:
    """Return the metadata of an object that has the Node's name, and is deleted with it."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": identity.name, "uid": node["metadata"]["uid"]}
    return {"name": identity.name, "labels": dict(identity.labels), "ownerReferences": [owner]}


def conditions(node: Object) -> list[Object]:
    """Return the conditions of a healthy node. Those that `node` has already keep their transition times."""
    now = timestamp()
    fresh = []
    for kind, status, reason, message in _CONDITIONS:
        old = condition(node, kind) or {}
        since = old.get("lastTransitionTime") if old.get("status") == status else None
        times = {"lastHeartbeatTime": now, "lastTransitionTime": since or now}
        fresh.append({"type": kind, "status": status, "reason": reason, "message": message, **times})
    return fresh


def reports_healthy(node: Object) -> bool:
    return all((condition(node, kind) or {}).get("status") == status for kind, status, *_ in _CONDITIONS)
