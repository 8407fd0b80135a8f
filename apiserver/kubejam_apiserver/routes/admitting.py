"""Runs admission for requests that store no object of their own, such as an eviction or an exec."""

from kubejam_apiserver.registry.admission import Attributes, Operation
from kubejam_apiserver.registry.options import Write
from kubejam_apiserver.routes import query
from kubejam_apiserver.routes.call import Call
from kubejam_wire.kube.objects import Object

CONNECTIONS = ("exec", "attach", "portforward", "proxy")

_STREAMS = ("stdin", "stdout", "stderr", "tty")


async def admit(call: Call, obj: Object, operation: Operation = "CREATE") -> Object:
    """Return the object as mutating admission leaves it, or raise the refusal."""
    request = call.request
    # The parameters of a proxy request are meant for its target.
    is_connect = operation == "CONNECT"
    write = (
        Write(user=request.user, warnings=request.warnings) if is_connect else query.write_options(request)
    )
    subresource = request.subresource.partition("/")[0]
    entry = call.resource.subresources.get(subresource, call.resource.discovery)
    api_version = call.resource.api_version
    if "version" in entry:
        api_version = f"{entry.get('group', '')}/{entry['version']}".removeprefix("/")
    attributes = Attributes(
        operation,
        call.resource,
        subresource,
        request.namespace,
        request.name or obj.get("metadata", {}).get("name", ""),
        obj | {"kind": entry["kind"], "apiVersion": api_version},
        None,
        write.user,
        write.dry_run,
        write.warnings,
        write.options,
        write.annotate,
    )
    await call.registry.admission.admit(attributes)
    return attributes.obj


async def admit_connection(call: Call) -> None:
    """Admit an exec, an attach, a port forward or a proxy request. Its object holds its parameters."""
    request = call.request
    subresource, _, path = request.subresource.partition("/")
    options: Object = {"path": f"/{path}"} if path else {}
    if subresource in ("exec", "attach"):
        options |= {stream: request.flag(stream) for stream in _STREAMS if request.flag(stream)}
        options |= {"container": request.query["container"]} if request.query.get("container") else {}
    if subresource == "exec":
        options["command"] = request.values("command") or None
    if subresource == "portforward" and (ports := ",".join(request.values("ports"))):
        options["ports"] = [int(port) for port in ports.split(",") if port.isdecimal() and len(port) <= 5]
    await admit(call, options, "CONNECT")
