"""An audit.k8s.io/v1 Event, and the forms in which backends take it."""

import json
from collections.abc import Iterable

import msgspec

from kubejam_apiserver.front.audit.settings import API_VERSION
from kubejam_wire.kube.objects import Object

encode = msgspec.json.Encoder().encode

_EVENT_HEAD = b'{"kind":"Event","apiVersion":"%s",' % API_VERSION.encode()
_LIST = b'{"kind":"EventList","apiVersion":"%s","metadata":{},"items":[%%s]}\n' % API_VERSION.encode()


class _Part(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class UserInfo(_Part):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = {}


class ObjectRef(_Part):
    resource: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    api_group: str = ""
    api_version: str = ""
    resource_version: str = ""
    subresource: str = ""


class Event(_Part, kw_only=True):
    level: str
    audit_id: str = msgspec.field(name="auditID")
    stage: str
    request_uri: str = msgspec.field(name="requestURI")
    verb: str
    user: UserInfo
    impersonated_user: UserInfo | None = None
    source_ips: list[str] = msgspec.field(name="sourceIPs")
    user_agent: str = ""
    object_ref: ObjectRef | None = None
    response_status: Object | None = None
    request_object: msgspec.Raw | None = None
    response_object: msgspec.Raw | None = None
    request_received_timestamp: str
    stage_timestamp: str
    annotations: dict[str, str] = {}


def truncated(event: Event) -> Event:
    annotations = event.annotations | {"audit.k8s.io/truncated": "true"}
    return msgspec.structs.replace(event, request_object=None, response_object=None, annotations=annotations)


def event_list(items: Iterable[bytes]) -> bytes:
    """Return an EventList of events that `encode` has encoded."""
    return _LIST % b",".join(items)


def json_line(event: Event) -> bytes:
    return b"".join((_EVENT_HEAD, memoryview(encode(event))[1:], b"\n"))


def legacy_line(event: Event) -> bytes:
    user = event.user
    other = event.impersonated_user
    fields = {
        "id": event.audit_id,
        "stage": event.stage,
        "ip": event.source_ips[0],
        "method": event.verb,
        "user": user.username or "<none>",
        "groups": _quoted(user.groups) or "<none>",
        "as": other.username if other else "<self>",
        "asgroups": _quoted(other.groups) if other else "<lookup>",
        "user-agent": event.user_agent,
        "namespace": (event.object_ref and event.object_ref.namespace) or "<none>",
        "uri": event.request_uri,
        "response": str(event.response_status["code"]) if event.response_status else "<deferred>",
    }
    pairs = " ".join(f"{key}={json.dumps(value)}" for key, value in fields.items())
    return f"{event.request_received_timestamp} AUDIT: {pairs}\n".encode()


def _quoted(names: Iterable[str]) -> str:
    return ",".join(map(json.dumps, names))
