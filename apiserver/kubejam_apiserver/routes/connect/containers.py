"""A pod's `log`, `exec`, `attach` and `portforward`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.routes import websockets
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.routes.connect.kubelets import Kubelets
from kubejam_apiserver.routes.connect.targets import admit, load_object, node_of, pass_back
from kubejam_wire.kube.objects import Object, containers
from kubejam_wire.streaming.upgrade import requested_upgrade

# The apiserver's name of each stream, and the kubelet's.
_STREAMS = {"stdin": "input", "stdout": "output", "stderr": "error", "tty": "tty"}
_LOG_FLAGS = ("follow", "previous", "timestamps")
_LOG_NUMBERS = ("tailLines", "limitBytes", "sinceSeconds")


async def log(kubelets: Kubelets, call: Call) -> None:
    request = call.request
    options = _log_options(request)
    pod = await load_object(call)
    container = _choose_container(pod, request.query.get("container", ""))
    if not pod["spec"].get("nodeName"):
        request.exchange.start(204, request.headers("text/plain"))
        request.exchange.end()
        return
    async with kubelets.connect(call, node_of(pod)) as kubelet:
        reply = await kubelet.get(
            f"/containerLogs/{request.namespace}/{request.name}/{container}?{urlencode(options)}"
        )
        if reply.status != 200:
            raise _log_error(request, reply.status, await reply.error_text())
        websockets.offer_for_log(request)
        await pass_back(reply, request)


async def run(kubelets: Kubelets, call: Call) -> None:
    """Serve `exec` or `attach`."""
    request = call.request
    options: Object = {name: True for name in _STREAMS if request.flag(name)}
    options["container"] = request.query.get("container")
    if request.subresource == "exec":
        options["command"] = request.values("command")
    await admit(call, f"Pod{request.subresource.title()}Options", options)
    pod = await load_object(call)
    container = _choose_container(pod, options["container"] or "")
    query = {theirs: "1" for ours, theirs in _STREAMS.items() if ours in options}
    text = urlencode(query | {"command": options.get("command", ())}, doseq=True)
    await _upgrade(
        kubelets,
        call,
        pod,
        f"/{request.subresource}/{request.namespace}/{request.name}/{container}?{text}",
    )


async def port_forward(kubelets: Kubelets, call: Call) -> None:
    request = call.request
    texts = [text for value in request.values("ports") for text in value.split(",")]
    if wrong := [text for text in texts if not (text.isascii() and text.isdecimal() and len(text) < 6)]:
        raise status.bad_request(f'cannot convert to []int32: "{wrong[0]}" is not a port')
    await admit(call, "PodPortForwardOptions", {"ports": [*map(int, texts)]})
    query = urlencode({"port": texts}, doseq=True)
    await _upgrade(
        kubelets, call, await load_object(call), f"/portForward/{request.namespace}/{request.name}?{query}"
    )


async def _upgrade(kubelets: Kubelets, call: Call, pod: Object, target: str) -> None:
    request = call.request
    async with kubelets.connect(call, node_of(pod)) as kubelet:
        if not requested_upgrade(request.exchange):
            raise status.bad_request("Upgrade request required")
        await pass_back(await kubelet.relay(request, target), request)


def _choose_container(pod: Object, wanted: str) -> str:
    spec = pod["spec"]
    names = [container["name"] for container in containers(spec)]
    if wanted in names or (not wanted and len(spec["containers"]) == 1):
        return wanted or str(spec["containers"][0]["name"])
    subject = f"pod {pod['metadata']['name']}"
    if wanted:
        raise status.bad_request(f"container {wanted} is not valid for {subject}")
    raise status.bad_request(
        f"a container name must be specified for {subject}, choose one of: [{' '.join(names)}]"
    )


def _log_options(request: Request) -> dict[str, Any]:
    options: dict[str, Any] = {name: "true" for name in _LOG_FLAGS if request.flag(name)}
    options |= {name: number for name in _LOG_NUMBERS if (number := request.integer(name)) is not None}
    options |= {name: text for name in ("sinceTime", "stream") if (text := request.query.get(name))}
    if "sinceTime" in options and not _is_rfc3339(options["sinceTime"]):
        raise status.bad_request(
            f'sinceTime must read like 2025-01-31T12:00:00Z, not "{options["sinceTime"]}"'
        )
    status.refuse_invalid("", "PodLogOptions", request.name, _check_log_options(options))
    return options


def _check_log_options(options: dict[str, Any]) -> Iterator[Cause]:
    yield from causes.check_not_negative("tailLines", options.get("tailLines"))
    if options.get("limitBytes", 1) < 1:
        yield causes.invalid("limitBytes", options["limitBytes"], "must be greater than 0")
    if "sinceSeconds" in options and "sinceTime" in options:
        yield causes.forbidden("[]", "at most one of `sinceTime` or `sinceSeconds` may be specified")
    elif options.get("sinceSeconds", 1) < 1:
        yield causes.invalid("sinceSeconds", options["sinceSeconds"], "must be greater than 0")
    if "stream" in options:
        yield causes.forbidden("stream", "may not be specified")


def _is_rfc3339(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False


def _log_error(request: Request, code: int, text: str) -> status.StatusError:
    if code == 400:
        return status.bad_request(text)
    if code == 404:
        message = f"the server could not find the requested resource ( pods/log {request.name})"
        return status.StatusError(404, "NotFound", message, status.details("", "pods/log", request.name))
    return status.StatusError(500, "InternalError", f"Internal error occurred: {text}")
