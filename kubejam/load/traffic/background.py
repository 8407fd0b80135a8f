"""Measures the requests that kubelets and reflectors make by themselves, by observing their pools."""

import time

from kubejam.load.measure.call import Call
from kubejam.load.measure.meter import Meter
from kubejam.load.measure.tally import Operation
from kubejam.load.measure.watching import WatchCall
from kubejam_wire.client.stream import Request, Stream

_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class BackgroundCall(Call):
    """Looking for what is not there, and losing a race, are part of a client's ordinary work."""

    __slots__ = ()

    background = True
    tolerated = (404, 409)


class BackgroundWatch(WatchCall):
    __slots__ = ()

    background = True


def operation_of(source: str, request: Request, path_prefix: str, variant: str = "") -> Operation:
    """Return the verb and the resource of a request to the API."""
    path, _, query = request.target.removeprefix(path_prefix).partition("?")
    parts = path.split("/")
    group, parts = ("", parts[3:]) if parts[1] == "api" else ("." + parts[2], parts[4:])
    plural, *rest = parts[2:] if parts[0] == "namespaces" and len(parts) > 2 else parts
    read = "watch" if "watch=true" in query else "get" if rest else "list"
    verb = "deletecollection" if request.method == "DELETE" and not rest else _VERBS.get(request.method, read)
    return Operation(source, verb, "/".join((plural + group, *rest[1:])), variant)


def observe(meter: Meter, operation: Operation, stream: Stream) -> Call:
    kind = BackgroundWatch if operation.verb == "watch" else BackgroundCall
    call = kind(meter, operation, time.monotonic())
    call.attach(stream)
    return call
