"""The columns of a Pod."""

from kubejam_apiserver.resources.columns.column import AGE, NAME, NONE, Column, at, since, wide
from kubejam_wire.kube.objects import Object, condition, condition_is_true, dig, pod_is_finished


def _sidecars(pod: Object) -> set[str]:
    inits = pod["spec"].get("initContainers", ())
    return {container["name"] for container in inits if container.get("restartPolicy") == "Always"}


def _lasting(pod: Object) -> list[Object]:
    """Return the statuses of the containers that run for as long as the pod does."""
    inits = pod["status"].get("initContainerStatuses", ())
    sidecars = _sidecars(pod)
    return [*(s for s in inits if s["name"] in sidecars), *pod["status"].get("containerStatuses", ())]


def _ready(pod: Object) -> str:
    ready = sum(status["ready"] and "running" in status["state"] for status in _lasting(pod))
    return f"{ready}/{len(pod['spec']['containers']) + len(_sidecars(pod))}"


def _trouble(state: Object) -> str | None:
    if exited := state.get("terminated"):
        code = f"Signal:{exited['signal']}" if "signal" in exited else f"ExitCode:{exited['exitCode']}"
        return str(exited.get("reason", code))
    reason: str | None = dig(state, "waiting", "reason")
    return reason


def _initializing(pod: Object) -> str | None:
    sidecars = _sidecars(pod)
    total = len(pod["spec"].get("initContainers", ()))
    for index, status in enumerate(pod["status"].get("initContainerStatuses", ())):
        done = dig(status["state"], "terminated", "exitCode") == 0
        if not done and not (status["name"] in sidecars and status.get("started")):
            trouble = _trouble(status["state"])
            return f"Init:{index}/{total}" if trouble in (None, "PodInitializing") else f"Init:{trouble}"
    return None


def _status(pod: Object) -> str:
    status = pod["status"]
    if "deletionTimestamp" in pod["metadata"] and not pod_is_finished(pod):
        return "Unknown" if status.get("reason") == "NodeLost" else "Terminating"
    if dig(condition(pod, "PodScheduled"), "reason") == "SchedulingGated":
        return "SchedulingGated"
    states = [container["state"] for container in status.get("containerStatuses", ())]
    trouble = _initializing(pod) or next(filter(None, map(_trouble, states)), None)
    if trouble == "Completed" and any("running" in state for state in states):
        return "Running" if condition_is_true(pod, "Ready") else "NotReady"
    return trouble or str(status.get("reason") or status.get("phase", ""))


def _restarts(pod: Object) -> str:
    statuses = _lasting(pod)
    total = sum(status["restartCount"] for status in statuses)
    exits = (dig(status, "lastState", "terminated", "finishedAt") for status in statuses)
    last = max(filter(None, exits), default=None)
    return f"{total} ({since(last)} ago)" if total and last else str(total)


def _gates(pod: Object) -> str:
    gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())]
    return f"{sum(condition_is_true(pod, gate) for gate in gates)}/{len(gates)}" if gates else NONE


POD = (
    NAME,
    Column("Ready", _ready),
    Column("Status", _status),
    Column("Restarts", _restarts),
    AGE,
    wide("IP", at("status.podIP", NONE)),
    wide("Node", at("spec.nodeName", NONE)),
    wide("Nominated Node", at("status.nominatedNodeName", NONE)),
    wide("Readiness Gates", _gates),
)
