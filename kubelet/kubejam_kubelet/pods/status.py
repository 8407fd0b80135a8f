"""Turns the state of a pod into the status that the API holds, and reads it back after a restart."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache

from kubejam_kubelet.behaviour.matching import repository
from kubejam_kubelet.pods.run import KILLED, Run
from kubejam_kubelet.pods.spec import FIELDS, Role
from kubejam_kubelet.pods.state import DEADLINE_EXCEEDED, DEADLINE_MESSAGE, ContainerState, PodState, Waiting
from kubejam_wire.kube.objects import Object, condition, containers, dig, parse_timestamp, timestamp

_NEVER_STARTED = {
    "exitCode": KILLED,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}

_Verdict = tuple[bool, str | None, str | None]
"""A condition's status, reason and message."""


def phase_of(state: PodState, members: Sequence[ContainerState]) -> str:
    if state.final_phase:
        return state.final_phase
    return "Running" if all(c.run for c in members if c.spec.role is Role.REGULAR) else "Pending"


def status_of(state: PodState, members: Sequence[ContainerState], pod: Object) -> Object:
    """Return the kubelet's part of the status. `pod` is the API's copy, whose transition times stay."""
    host_ip = state.context.host_ip
    status: Object = {
        "phase": phase_of(state, members),
        "startTime": pod["status"].get("startTime") or timestamp(state.started),
        "hostIP": host_ip,
        "hostIPs": [{"ip": host_ip}],
        "conditions": list(_conditions(state, members, pod)),
    }
    if state.generation:
        status["observedGeneration"] = state.generation
    if state.missed_deadline:
        status |= {"reason": DEADLINE_EXCEEDED, "message": DEADLINE_MESSAGE}
    if state.pod_ip:
        status |= {"podIP": state.pod_ip, "podIPs": [{"ip": state.pod_ip}]}
    specs = {spec["name"]: spec for spec in containers(pod["spec"])}
    for member in members:
        entry = _container_status(member, specs.get(member.spec.name, {}))
        status.setdefault(FIELDS[member.spec.role][1], []).append(entry)
    for field in ("containerStatuses", "ephemeralContainerStatuses"):
        status.get(field, []).sort(key=lambda entry: entry["name"])
    return status


def closed_gates(pod: Object) -> list[str]:
    """Return the kubelet's message for each readiness gate that keeps the pod from being Ready."""
    messages = []
    for gate in pod["spec"].get("readinessGates") or ():
        kind = gate["conditionType"]
        if (found := condition(pod, kind)) is None:
            messages.append(f'corresponding condition of pod readiness gate "{kind}" does not exist.')
        elif (value := found.get("status")) != "True":
            messages.append(f'the status of pod readiness gate "{kind}" is not "True", but {value}')
    return messages


def unready(members: Sequence[ContainerState]) -> list[str]:
    """Return the names of the containers that keep the pod from being Ready."""
    return [c.spec.name for c in members if c.spec.role in (Role.SIDECAR, Role.REGULAR) and not c.ready]


def recover(member: ContainerState, pod: Object) -> None:
    """A kubelet that restarts finds a container as the API last heard of it."""
    statuses = pod["status"].get(FIELDS[member.spec.role][1]) or ()
    status: Object = next((entry for entry in statuses if entry["name"] == member.spec.name), {})
    image = member.spec.image
    number = status.get("restartCount", 0)
    if run := _recovered_run(status.get("state"), image, number):
        member.run = run
        member.earlier_run = _recovered_run(status.get("lastState"), image, number - 1)
        member.waiting = None
        member.ready = member.running and status.get("ready", False)
    elif waiting := dig(status, "state", "waiting"):
        member.run = _recovered_run(status.get("lastState"), image, number)
        member.waiting = Waiting(waiting.get("reason", ""), waiting.get("message"))


def _recovered_run(state: Object | None, image: str, number: int) -> Run | None:
    details = dig(state, "running") or dig(state, "terminated")
    if not details:
        return None
    run = Run(image, number)
    if details.get("startedAt"):
        run.started = parse_timestamp(details["startedAt"])
    if dig(state, "terminated"):
        run.finish(details.get("exitCode", 0), details.get("reason"), details.get("message"))
        if details.get("finishedAt"):
            run.finished = parse_timestamp(details["finishedAt"])
    return run


def _conditions(state: PodState, members: Sequence[ContainerState], pod: Object) -> Iterator[Object]:
    containers_ready = _containers_ready(state, members)
    gates = ", ".join(closed_gates(pod)) if containers_ready[0] else ""
    verdicts: dict[str, _Verdict] = {
        "PodReadyToStartContainers": (bool(state.pod_ip) and not state.final_phase, None, None),
        "Initialized": _initialized(state, members),
        "Ready": (False, "ReadinessGatesNotReady", gates) if gates else containers_ready,
        "ContainersReady": containers_ready,
        "PodScheduled": (True, None, None),
    }
    now = timestamp()
    for kind, (holds, reason, message) in verdicts.items():
        old = condition(pod, kind) or {}
        since = old.get("lastTransitionTime") if old.get("status") == str(holds) else None
        # A null clears the earlier value, since the patch merges conditions by type.
        yield {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": message,
            "lastTransitionTime": since or now,
            "observedGeneration": state.generation or None,
        }


def _initialized(state: PodState, members: Sequence[ContainerState]) -> _Verdict:
    names = [c.spec.name for c in members if not (state.initialized or c.lets_next_start)]
    if names:
        return False, "ContainersNotInitialized", f"containers with incomplete status: [{' '.join(names)}]"
    return True, "PodCompleted" if state.final_phase == "Succeeded" else None, None


def _containers_ready(state: PodState, members: Sequence[ContainerState]) -> _Verdict:
    if state.final_phase:
        return False, "PodCompleted" if state.final_phase == "Succeeded" else "PodFailed", None
    if names := unready(members):
        return False, "ContainersNotReady", f"containers with unready status: [{' '.join(names)}]"
    return True, None, None


def _container_status(member: ContainerState, spec: Object) -> Object:
    run = member.run
    previous = member.previous_run
    status: Object = {
        "name": member.spec.name,
        "image": run.image if run else member.spec.image,
        "imageID": _image_id(run.image) if run else "",
        "state": _state(member),
        "lastState": {"terminated": _termination(member, previous)} if previous else {},
        "ready": member.succeeded if member.spec.role is Role.INIT else member.ready,
        "restartCount": run.number if run else 0,
    }
    if member.spec.role is not Role.EPHEMERAL:
        status["started"] = member.running
    if run:
        status["containerID"] = _container_id(member, run)
        status["resources"] = resources = spec.get("resources") or {}
        if resources.get("requests"):
            status["allocatedResources"] = resources["requests"]
    if mounts := spec.get("volumeMounts"):
        status["volumeMounts"] = [_mount_status(mount) for mount in mounts]
    return status


def _state(member: ContainerState) -> Object:
    if member.run and not member.waiting:
        if member.running:
            return {"running": {"startedAt": timestamp(member.run.started)}}
        return {"terminated": _termination(member, member.run)}
    if member.pod.final_phase and member.pod.initialized:
        return {"terminated": _NEVER_STARTED}
    assert member.waiting is not None
    return {"waiting": {key: value for key, value in member.waiting._asdict().items() if value}}


def _termination(member: ContainerState, run: Run) -> Object:
    return {
        "exitCode": run.exit_code,
        "reason": run.reason,
        "startedAt": timestamp(run.started),
        "finishedAt": timestamp(run.finished),
        "containerID": _container_id(member, run),
        **({"message": run.message} if run.message else {}),
    }


def _container_id(member: ContainerState, run: Run) -> str:
    return f"kubejam://{member.pod.subject.uid}-{member.spec.name}" + (f"-{run.number}" if run.number else "")


def _mount_status(mount: Object) -> Object:
    read_only = {"readOnly": True, "recursiveReadOnly": "Disabled"} if mount.get("readOnly") else {}
    return {"name": mount["name"], "mountPath": mount["mountPath"], **read_only}


@lru_cache(256)
def _image_id(image: str) -> str:
    digest = image.partition("@")[2] or f"sha256:{hashlib.sha256(image.encode()).hexdigest()}"
    return f"{repository(image)}@{digest}"
