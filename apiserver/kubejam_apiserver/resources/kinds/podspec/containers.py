"""Checks each container of a pod on its own. What relates it to the rest of the pod is in `spec`."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    CONFIG_KEY,
    DNS_LABEL,
    DNS_SUBDOMAIN,
    NOT_NEGATIVE,
    PORT_NUMBER,
    PROTOCOL,
    Check,
    all_of,
    by_value,
    check_port,
    each,
    fields,
    forbidden,
    invalid,
    must,
    one_of,
    or_else,
    required,
    syntax,
    unique,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.compute import CONTAINER_REQUIREMENTS
from kubejam_apiserver.resources.kinds.podspec.downward import FIELD_IN_VARIABLE, check_resource_reference
from kubejam_apiserver.resources.kinds.podspec.security import CONTAINER_SECURITY
from kubejam_wire.kube.objects import Object

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
TRIMMED_IMAGE = fields(
    image=must(lambda image: image == image.strip(), "must not have leading or trailing whitespace")
)

_header_name = names.matching(
    "[-A-Za-z0-9]+", "a valid HTTP header must consist of alphanumeric characters or '-'", "X-Header-Name"
)
_HANDLERS: dict[str, Check] = {
    "exec": fields(command=required()),
    "httpGet": fields(
        port=check_port,
        scheme=one_of("HTTP", "HTTPS"),
        httpHeaders=each(lambda path, header: syntax(_header_name)(path, header["name"]), indexed=False),
    ),
    "tcpSocket": fields(port=check_port),
    "grpc": fields(port=PORT_NUMBER),
    "sleep": fields(),
}


def _check_handler(path: str, owner: Object) -> Causes:
    given = [name for name in _HANDLERS if name in owner]
    if not given:
        yield causes.required(path, "must specify a handler type")
        return
    yield from _HANDLERS[given[0]](f"{path}.{given[0]}", owner[given[0]])
    for extra in given[1:]:
        yield causes.forbidden(f"{path}.{extra}", "may not specify more than 1 handler type")


_PROBE = all_of(
    _check_handler,
    fields(
        initialDelaySeconds=NOT_NEGATIVE,
        timeoutSeconds=NOT_NEGATIVE,
        periodSeconds=NOT_NEGATIVE,
        successThreshold=NOT_NEGATIVE,
        failureThreshold=NOT_NEGATIVE,
        terminationGracePeriodSeconds=must(lambda seconds: seconds > 0, "must be greater than 0"),
    ),
)
_SUCCEEDS_AT_ONCE = fields(successThreshold=must(lambda count: count == 1, "must be 1"))
_PROBES_AND_HOOKS = fields(
    lifecycle=fields(postStart=_check_handler, preStop=_check_handler),
    livenessProbe=(_PROBE, _SUCCEEDS_AT_ONCE),
    readinessProbe=(
        _PROBE,
        fields(terminationGracePeriodSeconds=invalid("must not be set for readinessProbes")),
    ),
    startupProbe=(_PROBE, _SUCCEEDS_AT_ONCE),
)
_VARIABLE_NAME = must(
    lambda name: name.isascii() and name.isprintable() and "=" not in name,
    "a valid environment variable name must consist only of printable ASCII characters other than '='",
)
_KEY_REFERENCE = fields(name=or_else("", DNS_SUBDOMAIN), key=required(CONFIG_KEY))


def _check_variable_source(path: str, variable: Object) -> Causes:
    if (source := variable.get("valueFrom")) is None:
        return
    at = f"{path}.valueFrom"
    if not source:
        choices = "`fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"
        yield causes.invalid(at, "", f"must specify one of: {choices}")
    elif "value" in variable:
        yield causes.invalid(at, "", "may not be specified when `value` is not empty")
    elif len(source) > 1:
        yield causes.invalid(at, "", "may not have more than one field specified at a time")


def _check_one_reference(path: str, source: Object) -> Causes:
    if "configMapRef" in source and "secretRef" in source:
        yield causes.invalid(path, "", "may not have more than one field specified at a time")
    elif "configMapRef" not in source and "secretRef" not in source:
        yield causes.invalid(path, "", "must specify one of: `configMapRef` or `secretRef`")


def _check_port_names(path: str, ports: list[Object]) -> Causes:
    seen = set()
    for index, port in enumerate(ports):
        if name := port.get("name"):
            if name in seen:
                yield causes.duplicate(f"{path}[{index}].name", name)
            elif not (problems := list(check_port(f"{path}[{index}].name", name))):
                seen.add(name)
            else:
                yield from problems


def _check_resize_policies(path: str, policies: list[Object]) -> Causes:
    yield from unique("resourceName", blame_item=True)(path, policies)
    for policy in policies:
        yield from required(one_of("cpu", "memory"))(path, policy["resourceName"])
        yield from required(one_of("NotRequired", "RestartContainer"))(path, policy["restartPolicy"])


# A name here may end in a dash, since the real server checks it as a prefix.
_SOURCE_NAME = fields(name=required(syntax(lambda name: names.dns_subdomain(names.as_prefix(name)))))
_ANY_CONTAINER = fields(
    name=required(DNS_LABEL),
    image=required(),
    terminationMessagePolicy=one_of("File", "FallbackToLogsOnError"),
    ports=(
        _check_port_names,
        each(fields(containerPort=required(PORT_NUMBER), hostPort=PORT_NUMBER, protocol=PROTOCOL)),
    ),
    env=each(
        fields(
            _check_variable_source,
            name=required(_VARIABLE_NAME),
            valueFrom=fields(
                fieldRef=FIELD_IN_VARIABLE,
                resourceFieldRef=check_resource_reference,
                configMapKeyRef=_KEY_REFERENCE,
                secretKeyRef=_KEY_REFERENCE,
            ),
        )
    ),
    envFrom=(
        each(fields(prefix=_VARIABLE_NAME, configMapRef=_SOURCE_NAME, secretRef=_SOURCE_NAME)),
        each(_check_one_reference, indexed=False),
    ),
    imagePullPolicy=one_of("Always", "IfNotPresent", "Never"),
    resources=unless_empty(CONTAINER_REQUIREMENTS),
    resizePolicy=_check_resize_policies,
    securityContext=CONTAINER_SECURITY,
)
_ONLY_FOR_SIDECARS = forbidden("may not be set for init containers without restartPolicy=Always")
_NOT_EPHEMERAL = forbidden("cannot be set for an Ephemeral Container")

CONTAINER = all_of(_ANY_CONTAINER, _PROBES_AND_HOOKS)
INIT_CONTAINER = all_of(
    _ANY_CONTAINER,
    by_value(
        "restartPolicy",
        {"Always": _PROBES_AND_HOOKS},
        fields(**dict.fromkeys(("lifecycle", *PROBES), _ONLY_FOR_SIDECARS)),
    ),
)
EPHEMERAL_CONTAINER = all_of(
    _ANY_CONTAINER,
    TRIMMED_IMAGE,
    fields(
        **dict.fromkeys(("ports", "resizePolicy", "lifecycle", *PROBES), _NOT_EPHEMERAL),
        resources=unless_empty(_NOT_EPHEMERAL),
        volumeMounts=each(fields(subPath=_NOT_EPHEMERAL, subPathExpr=_NOT_EPHEMERAL)),
    ),
)
