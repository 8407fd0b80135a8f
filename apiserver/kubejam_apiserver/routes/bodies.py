"""Request bodies, from bytes to well-typed objects."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kubejam_apiserver import causes, status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.codecs.json import parse_json, parse_yaml
from kubejam_apiserver.codecs.media import JSON, PROTOBUF, YAML
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.resources.shapes import (
    MAX_VALUES,
    Path,
    Reading,
    ShapeError,
    Struct,
    check_size,
    format_path,
)
from kubejam_apiserver.routes.call import Call
from kubejam_wire.kube.objects import Object, dig


def _repeated_fields(data: bytes, value: Any) -> list[str]:
    """Return a complaint for each repeated key. Counting the keys first spares most bodies the search."""
    if data.count(b'":') <= msgspec.json.encode(value).count(b'":'):
        return []
    return list(_repeats(json.loads(data, object_pairs_hook=tuple), None))


def _repeats(value: Any, path: Path) -> Iterator[str]:
    seen = set()
    for step, item in value if type(value) is tuple else enumerate(value) if type(value) is list else ():
        if step in seen:
            yield f'duplicate field "{format_path((path, step))}"'
        seen.add(step)
        yield from _repeats(item, (path, step))


def _parse_protobuf(data: bytes, shape: Struct) -> Object:
    from kubejam_wire.kube.protobuf.decoding import decode
    from kubejam_wire.kube.protobuf.messages import ProtobufError

    try:
        value = decode(data, message=shape.message, max_fields=2 * MAX_VALUES)
        check_size(value)
    except (ProtobufError, ShapeError) as error:
        raise status.bad_request(f"the body cannot be read as protobuf: {error}") from None
    return value


async def _read_value(request: Request, shape: Struct, *, protobuf: bool = True) -> Object:
    """Return the body as a JSON object, in whichever encoding it came."""
    data = await request.body()
    content_type = request.content_type or JSON
    if content_type == JSON:
        value = {} if data == b"null" else parse_json(data)
        _complain(request, shape.name, _repeated_fields(data, value))
    elif content_type == YAML:
        value = read_yaml(request, data)
    elif content_type == PROTOBUF and protobuf:
        value = _parse_protobuf(data, shape)
    else:
        raise status.unsupported_media_type((JSON, YAML, PROTOBUF) if protobuf else (JSON, YAML))
    if not isinstance(value, dict):
        raise status.bad_request(f"the object provided is unrecognized (must be of type {shape.name})")
    return value


def read_yaml(request: Request, data: bytes) -> Any:
    """Parse a YAML body. A repeated key is refused, warned of or ignored, as `fieldValidation` asks."""
    repeated: list[str] = []
    value = parse_yaml(data, repeated)
    if repeated and request.query.get("fieldValidation") == "Strict":
        raise status.bad_request(
            "\n  ".join(("error strict decoding YAML: yaml: unmarshal errors:", *repeated))
        )
    _complain(request, "", repeated)
    return value


async def read_object(call: Call) -> Object:
    """Return the body as an object of the call's resource."""
    resource = call.resource
    value = await _read_value(call.request, resource.shape, protobuf=resource.custom is None)
    if resource.custom is not None:
        _check_custom_type(value, resource)
    check_type(value, resource.api_version, resource.kind)
    return decode(call.request, resource.kind, lambda r: call.collection.decode(value, r))


async def read_struct(request: Request, shape: Struct) -> Object:
    """Return the body as an object that is not stored, such as a Binding."""
    value = await _read_value(request, shape)
    check_type(value, None, shape.name)
    return decode(request, shape.name, lambda reading: shape.read(value, None, reading))


def check_type(value: Object, api_version: str | None, kind: str) -> None:
    """Refuse a body that states another apiVersion or kind. It may leave both out."""
    given_version = value.get("apiVersion") or api_version
    given_kind = value.get("kind") or kind
    if given_kind != kind or (api_version and given_version != api_version):
        raise status.bad_request(
            f'{given_kind} in version "{given_version}" cannot be handled as a {kind}'
            + (f' in version "{api_version}"' if api_version else "")
        )


def _check_custom_type(value: Object, resource: Resource) -> None:
    kind = value.get("kind")
    if not kind or value.get("apiVersion") != resource.api_version:
        raise status.bad_request(
            f"a {resource.kind} must state its kind, and the apiVersion {resource.api_version}"
        )
    if kind != resource.kind:
        cause = causes.invalid("kind", kind, f"must be {resource.kind}")
        status.refuse_invalid(resource.group, str(kind), str(dig(value, "metadata", "name") or ""), [cause])


def decode(request: Request, kind: str, read: Callable[[Reading], Object]) -> Object:
    reading = Reading()
    try:
        obj = read(reading)
    except ShapeError as error:
        raise _unreadable(request, kind, str(error)) from None
    _complain(request, kind, [f'unknown field "{path}"' for path in reading.unknown])
    request.decoded(obj)
    return obj


def _complain(request: Request, kind: str, complaints: list[str]) -> None:
    """Refuse, warn or say nothing, as `fieldValidation` asks."""
    validation = request.query.get("fieldValidation") or "Warn"
    if complaints and validation == "Strict":
        raise _unreadable(request, kind, "strict decoding error: " + ", ".join(complaints))
    if validation == "Warn":
        request.warnings += complaints


def _unreadable(request: Request, kind: str, problem: str) -> status.StatusError:
    if request.verb == "patch":
        cause = Cause("FieldValueInvalid", "patch", f"Invalid value: {problem}")
        details = status.details("", "", "", [cause])
        return status.StatusError(422, "Invalid", f"the patched {kind} is invalid: {problem}", details)
    return status.bad_request(f"the body cannot be handled as a {kind}: {problem}")
