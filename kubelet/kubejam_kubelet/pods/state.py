"""Where a pod is in its life, and that as the status that the API holds."""

from dataclasses import dataclass, field

from kubejam_wire.kube.objects import Object, condition, condition_is_true, timestamp


@dataclass(slots=True)
class PodState:
    """A pod's containers all move together."""

    host_ip: str
    phase: str = "Pending"
    reason: str | None = None
    pod_ip: str | None = None
    start_time: str = field(default_factory=timestamp)
    container: Object = field(default_factory=lambda: {"waiting": {"reason": "ContainerCreating"}})
    last_exit: Object | None = None
    ready: bool = False
    restart_count: int = 0


def status_of(state: PodState, pod: Object) -> Object:
    """The kubelet's part of the status. `pod` is the API's copy, whose transition times stay."""
    spec = pod["spec"]
    status: Object = {
        "phase": state.phase,
        "startTime": pod["status"].get("startTime") or state.start_time,
        "hostIP": state.host_ip,
        "conditions": _conditions(state, pod),
        "containerStatuses": [_container(state, pod, c) for c in spec["containers"]],
    }
    if state.reason:
        status["reason"] = state.reason
    if state.pod_ip:
        status |= {"podIP": state.pod_ip, "podIPs": [{"ip": state.pod_ip}]}
    if spec.get("initContainers"):
        status["initContainerStatuses"] = [_init(state, pod, c) for c in spec["initContainers"]]
    return status


def gates_open(pod: Object) -> bool:
    gates = pod["spec"].get("readinessGates") or ()
    return all(condition_is_true(pod, gate["conditionType"]) for gate in gates)


def _conditions(state: PodState, pod: Object) -> list[Object]:
    names = " ".join(container["name"] for container in pod["spec"]["containers"])
    not_ready = {"reason": "ContainersNotReady", "message": f"containers with unready status: [{names}]"}
    if state.phase in ("Succeeded", "Failed"):
        not_ready = {"reason": "PodCompleted" if state.phase == "Succeeded" else "PodFailed"}
    initialized = state.phase != "Pending" or not pod["spec"].get("initContainers")
    conditions = []
    for kind, holds, why in (
        ("Initialized", initialized, {"reason": "ContainersNotInitialized"}),
        (
            "Ready",
            state.ready and gates_open(pod),
            {"reason": "ReadinessGatesNotReady"} if state.ready else not_ready,
        ),
        ("ContainersReady", state.ready, not_ready),
        ("PodScheduled", True, {}),
    ):
        old = condition(pod, kind) or {}
        since = old.get("lastTransitionTime") if old.get("status") == str(holds) else None
        # Nulls clear an earlier reason, since the patch merges conditions by type.
        entry = {"type": kind, "status": str(holds), "reason": None, "message": None}
        conditions.append(entry | {"lastTransitionTime": since or timestamp()} | ({} if holds else why))
    return conditions


def _container(state: PodState, pod: Object, container: Object) -> Object:
    status = {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "state": state.container,
        "lastState": {"terminated": state.last_exit} if state.last_exit else {},
        "ready": state.ready,
        "started": "running" in state.container,
        "restartCount": state.restart_count,
    }
    if state.phase != "Pending":
        status["containerID"] = f"kubejam://{pod['metadata']['uid']}-{container['name']}"
    return status


def _init(state: PodState, pod: Object, container: Object) -> Object:
    status = _container(state, pod, container)
    if state.phase == "Pending" or container.get("restartPolicy") == "Always":
        return status
    done = termination(0, state.start_time, state.start_time)
    fixed = {"state": {"terminated": done}, "lastState": {}, "restartCount": 0}
    return status | fixed | {"ready": True, "started": False}


def termination(exit_code: int, started: str, finished: str) -> Object:
    reason = "Error" if exit_code else "Completed"
    return {"exitCode": exit_code, "reason": reason, "startedAt": started, "finishedAt": finished}


def already_holds(actual: object, wanted: object) -> bool:
    """Whether patching `wanted` into `actual` would change nothing."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        return all(already_holds(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return all(any(already_holds(have, want) for have in actual) for want in wanted)
    return actual == wanted or (wanted == {} and actual is None)
