"""The audit of one request: an event that is filled in as the request is served."""

from contextlib import suppress

import msgspec

from kubejam_apiserver.codecs.json import parse_json, parse_yaml
from kubejam_apiserver.codecs.media import APPLY
from kubejam_apiserver.front.audit.event import Event, encode
from kubejam_apiserver.front.audit.policy import Rule
from kubejam_apiserver.status import StatusError
from kubejam_wire.kube.objects import Object, micro_timestamp

_STATUS = (b'{"kind":"Status","apiVersion":"v1",', b'{"metadata":{},"status":"Failure",')
_OBJECT = (b'{"kind":', b'{"apiVersion":')
# Bodies that are not of the resource's own type, by verb, subresource or resource.
_TYPES = {
    **dict.fromkeys(("delete", "deletecollection"), ("DeleteOptions", "meta.k8s.io/__internal")),
    **dict.fromkeys(("binding", "bindings"), ("Binding", "v1")),
    "eviction": ("Eviction", "policy/v1"),
    "scale": ("Scale", "autoscaling/v1"),
    "token": ("TokenRequest", "authentication.k8s.io/v1"),
}


class Audited:
    __slots__ = ("_rule", "event")

    def __init__(self, event: Event, rule: Rule) -> None:
        self.event = event
        self._rule = rule

    def at(self, stage: str) -> Event | None:
        """Return the event at a stage, or None if the policy omits that stage."""
        if stage in self._rule.omit_stages:
            return None
        if stage != self.event.stage:
            self.event.stage = stage
            self.event.stage_timestamp = micro_timestamp()
        return self.event

    def received(self, body: bytes, content_type: str) -> None:
        """A patch is logged as it came, if it can be read at all."""
        if self.event.verb == "patch" and self.event.level != "Metadata":
            parse = parse_yaml if content_type == APPLY else parse_json
            with suppress(StatusError):
                self.event.request_object = msgspec.Raw(encode(parse(body)))

    def decoded(self, obj: Object) -> None:
        event = self.event
        reference = self.event.object_ref
        meta = obj.get("metadata") or {}
        if reference is None or event.verb == "patch":  # A patch decodes its result, not what was asked.
            return
        reference.namespace = reference.namespace or meta.get("namespace", "")
        reference.name = reference.name or meta.get("name", "")
        reference.uid = meta.get("uid", "")
        reference.resource_version = meta.get("resourceVersion", "")
        if event.level != "Metadata":
            known = _TYPES.get(event.verb) or _TYPES.get(reference.subresource or reference.resource)
            head = {"kind": known[0], "apiVersion": known[1]} if known else {}
            event.request_object = msgspec.Raw(encode(head | self._trimmed(obj) | head))

    def annotate(self, key: str, value: str) -> None:
        self.event.annotations = self.event.annotations | {key: value}

    def replied(self, code: int, body: bytes) -> None:
        event = self.event
        event.response_status = {"metadata": {}}
        if body.startswith(_STATUS):
            with suppress(msgspec.DecodeError):  # A fault can answer with any text.
                status = msgspec.json.decode(body, type=Object)
                event.response_status = {k: v for k, v in status.items() if k not in ("kind", "apiVersion")}
        event.response_status["code"] = code
        if event.level == "RequestResponse" and (event.object_ref or body.startswith(_OBJECT)):
            with suppress(msgspec.DecodeError):
                if self._rule.omit_managed_fields and b'"managedFields"' in body:
                    body = encode(self._trimmed(msgspec.json.decode(body, type=Object)))
                event.response_object = msgspec.Raw(msgspec.json.format(body, indent=-1))

    @property
    def wants_response_body(self) -> bool:
        return self.event.level == "RequestResponse"

    def _trimmed(self, obj: Object) -> Object:
        return _without_managed_fields(obj) if self._rule.omit_managed_fields else obj


def _without_managed_fields(obj: Object) -> Object:
    """Of an object, a list's items or a Table's rows."""
    trimmed = dict(obj)
    if isinstance(meta := obj.get("metadata"), dict):
        trimmed["metadata"] = {key: value for key, value in meta.items() if key != "managedFields"}
    match obj:
        case {"metadata": {"name": _} | {"generateName": _}}:  # A custom resource may have `items` too.
            pass
        case {"items": list(items)} if all(isinstance(item, dict) for item in items):
            trimmed["items"] = [_without_managed_fields(item) for item in items]
        case {"rows": list(rows), "apiVersion": "meta.k8s.io/v1" | "meta.k8s.io/v1beta1"}:
            trimmed["rows"] = [_row_without_managed_fields(row) for row in rows]
    return trimmed


def _row_without_managed_fields(row: object) -> object:
    """A fault can answer with a Table of any shape."""
    if isinstance(row, dict) and isinstance(row.get("object"), dict):
        return row | {"object": _without_managed_fields(row["object"])}
    return row
