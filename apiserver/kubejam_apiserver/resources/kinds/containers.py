"""Validation of the containers in a pod or a pod template."""

import re
from collections.abc import Collection

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object

PROTOCOLS = ("SCTP", "TCP", "UDP")

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")
_ENV_SOURCES = ("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")
_PORT_NAME = re.compile(r"(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_ENV_NAME = re.compile(r"[ -<>-~]+")
_POD_FIELD = re.compile(
    r"metadata\.(name|namespace|uid|(labels|annotations)\['.+'\])"
    r"|spec\.(nodeName|serviceAccountName)|status\.(hostIP|podIP)s?"
)
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def validate_container(path: str, container: Object, volumes: Collection[str]) -> Causes:
    yield from check_label(f"{path}.name", container["name"])
    if not container.get("image"):
        yield causes.required(f"{path}.image")
    yield from validate_security(f"{path}.securityContext", container.get("securityContext", {}))
    for field, choices in (
        ("imagePullPolicy", ("Always", "IfNotPresent", "Never")),
        ("terminationMessagePolicy", ("File", "FallbackToLogsOnError")),
    ):
        yield from causes.check_choice(f"{path}.{field}", container.get(field), choices)
    yield from _validate_ports(f"{path}.ports", container.get("ports", ()))
    for index, variable in enumerate(container.get("env", ())):
        yield from _validate_variable(f"{path}.env[{index}]", variable)
    for index, source in enumerate(container.get("envFrom", ())):
        yield from _validate_env_from(f"{path}.envFrom", index, source)
    yield from _validate_mounts(f"{path}.volumeMounts", container.get("volumeMounts", ()), volumes)
    yield from _validate_resources(f"{path}.resources", container["resources"])
    for field in _PROBES:
        if field in container:
            yield from _validate_probe(f"{path}.{field}", container[field])
    for hook in container.get("lifecycle", {}).keys() & {"postStart", "preStop"}:
        yield from _validate_handler(f"{path}.lifecycle.{hook}", container["lifecycle"][hook])


def validate_security(path: str, context: Object) -> Causes:
    for field in context.keys() & {"runAsUser", "runAsGroup", "fsGroup"}:
        if not 0 <= context[field] < 2**31:
            yield causes.invalid(
                f"{path}.{field}", context[field], "must be between 0 and 2147483647, inclusive"
            )
    if profile := context.get("seccompProfile"):
        choices = ("Localhost", "RuntimeDefault", "Unconfined")
        yield from causes.check_choice(f"{path}.seccompProfile.type", profile["type"], choices)
        if profile["type"] == "Localhost" and "localhostProfile" not in profile:
            yield causes.required(
                f"{path}.seccompProfile.localhostProfile", "must be set when type is Localhost"
            )


def check_label(field: str, value: str | None) -> Causes:
    if value:
        yield from check_syntax(field, value, names.dns_label)
    else:
        yield causes.required(field)


def check_port(field: str, port: int | str) -> Causes:
    if isinstance(port, str):
        if len(port) > 15 or not _PORT_NAME.fullmatch(port):
            problem = "must be no more than 15 characters of a-z, 0-9 and inner hyphens, with a letter"
            yield causes.invalid(field, port, problem)
    elif not 0 < port < 65536:
        yield causes.invalid(field, port, "must be between 1 and 65535, inclusive")


def _validate_ports(path: str, ports: list[Object]) -> Causes:
    seen = set()
    for index, port in enumerate(ports):
        at = f"{path}[{index}]"
        if name := port.get("name"):
            yield from check_port(f"{at}.name", name)
            if name in seen:
                yield causes.duplicate(f"{at}.name", name)
            seen.add(name)
        if not port["containerPort"]:
            yield causes.required(f"{at}.containerPort")
        for field in ("containerPort", "hostPort"):
            if port.get(field):
                yield from check_port(f"{at}.{field}", port[field])
        yield from causes.check_choice(f"{at}.protocol", port["protocol"], PROTOCOLS)


def _validate_variable(path: str, variable: Object) -> Causes:
    if not variable["name"]:
        yield causes.required(f"{path}.name")
    elif not _ENV_NAME.fullmatch(variable["name"]):
        problem = "must consist only of printable ASCII characters other than '='"
        yield causes.invalid(f"{path}.name", variable["name"], problem)
    if (source := variable.get("valueFrom")) is None:
        return
    path += ".valueFrom"
    if "fieldRef" in source and not _POD_FIELD.fullmatch(field := source["fieldRef"]["fieldPath"]):
        yield causes.invalid(f"{path}.fieldRef.fieldPath", field, "field label not supported")
    for kind in source.keys() & {"configMapKeyRef", "secretKeyRef"}:
        yield from check_syntax(f"{path}.{kind}.name", source[kind].get("name", ""), names.dns_subdomain)
        if not source[kind]["key"]:
            yield causes.required(f"{path}.{kind}.key")
    if not source:
        yield causes.invalid(path, "", f"must specify one of: {', '.join(_ENV_SOURCES)}")
    elif variable.get("value"):
        yield causes.invalid(path, "", "may not be specified when `value` is not empty")
    elif len(source) > 1:
        yield causes.invalid(path, "", "may not have more than one field specified at a time")


def _validate_env_from(path: str, index: int, source: Object) -> Causes:
    kinds = source.keys() & {"configMapRef", "secretRef"}
    for kind in kinds:
        if not source[kind].get("name"):
            yield causes.required(f"{path}[{index}].{kind}.name")
        else:
            yield from check_syntax(f"{path}[{index}].{kind}.name", source[kind]["name"], names.dns_subdomain)
    if len(kinds) != 1:
        yield causes.invalid(path, "", "must specify one of: `configMapRef` or `secretRef`")


def _validate_mounts(path: str, mounts: list[Object], volumes: Collection[str]) -> Causes:
    seen = set()
    for index, mount in enumerate(mounts):
        at = f"{path}[{index}]"
        if not mount["name"]:
            yield causes.required(f"{at}.name")
        if mount["name"] not in volumes:
            yield causes.not_found(f"{at}.name", mount["name"])
        if not mount["mountPath"]:
            yield causes.required(f"{at}.mountPath")
        if mount["mountPath"] in seen:
            yield causes.invalid(f"{at}.mountPath", mount["mountPath"], "must be unique")
        seen.add(mount["mountPath"])
        yield from check_relative_path(f"{path}.subPath", mount.get("subPath", ""))


def check_relative_path(field: str, path: str) -> Causes:
    if path.startswith("/"):
        yield causes.invalid(field, path, "must be a relative path")
    if ".." in path.split("/"):
        yield causes.invalid(field, path, "must not contain '..'")


def _validate_resources(path: str, resources: Object) -> Causes:
    for side in ("limits", "requests"):
        for name, amount in resources.get(side, {}).items():
            at = f"{path}.{side}[{name}]"
            if "/" not in name and name not in _STANDARD_RESOURCES and not name.startswith("hugepages-"):
                yield causes.invalid(at, name, "must be a standard resource for containers")
            if _is_extended(name) and parse_quantity(amount).denominator != 1:
                yield causes.invalid(at, amount, "must be an integer")
            if amount.startswith("-"):
                yield causes.invalid(at, amount, "must be greater than or equal to 0")
    for name, amount in resources.get("requests", {}).items():
        if _is_extended(name) and name not in resources.get("limits", {}):
            yield causes.required(f"{path}.limits", "Limit must be set for non overcommitable resources")
        limit = resources.get("limits", {}).get(name, amount)
        if limit != amount and parse_quantity(amount) > parse_quantity(limit):
            problem = f"must be less than or equal to {name} limit of {limit}"
            yield causes.invalid(f"{path}.requests", amount, problem)


def _is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def _validate_probe(path: str, probe: Object) -> Causes:
    yield from _validate_handler(path, probe)
    for field, value in probe.items():
        if isinstance(value, int):
            yield from causes.check_not_negative(f"{path}.{field}", value)
    if not path.endswith("readinessProbe") and probe["successThreshold"] != 1:
        yield causes.invalid(f"{path}.successThreshold", probe["successThreshold"], "must be 1")


def _validate_handler(path: str, owner: Object) -> Causes:
    handlers = [name for name in _HANDLERS if name in owner]
    if not handlers:
        yield causes.required(path, "must specify a handler type")
        return
    for extra in handlers[1:]:
        yield causes.forbidden(f"{path}.{extra}", "may not specify more than 1 handler type")
    handler = owner[handlers[0]]
    if "port" in handler:
        yield from check_port(f"{path}.{handlers[0]}.port", handler["port"])
    yield from causes.check_choice(f"{path}.httpGet.scheme", handler.get("scheme"), ("HTTP", "HTTPS"))
    if handlers[0] == "exec" and not handler:
        yield causes.required(f"{path}.exec.command")
