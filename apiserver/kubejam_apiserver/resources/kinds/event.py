"""Event. Events are numerous and expire, so they have no watch cache, as on a real server.

The group `events.k8s.io` shows the same objects under other field names.
"""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import QUALIFIED_NAME, fields, must, required
from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_apiserver.resources.kinds.metadata import validate_finalizer_domains
from kubejam_wire.kube.objects import Object

_REFERENCE = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_NEWER_NAMES = {
    "involvedObject": "regarding",
    "message": "note",
    "reportingComponent": "reportingController",
    "source": "deprecatedSource",
    "firstTimestamp": "deprecatedFirstTimestamp",
    "lastTimestamp": "deprecatedLastTimestamp",
    "count": "deprecatedCount",
}
_OLDER_NAMES = {newer: older for older, newer in _NEWER_NAMES.items()}
_ALWAYS_IN_CORE = {"reportingComponent": "", "reportingInstance": ""}
_SHORT_TEXT = required(must(lambda text: len(text.encode()) <= 128, "can have at most 128 characters"))
_WITH_EVENT_TIME = fields(
    reportingInstance=_SHORT_TEXT,
    action=_SHORT_TEXT,
    reason=_SHORT_TEXT,
    message=must(lambda text: len(text.encode()) <= 1024, "can have at most 1024 characters"),
)
_SERIES = fields(
    series=fields(count=must(lambda count: count >= 2, "should be at least 2"), lastObservedTime=required())
)


def to_events_group(event: Object) -> Object:
    renamed = {_NEWER_NAMES.get(name, name): value for name, value in event.items() if value != ""}
    return renamed | {"apiVersion": "events.k8s.io/v1"}


def from_events_group(event: Object) -> Object:
    renamed = {_OLDER_NAMES.get(name, name): value for name, value in event.items()}
    return _ALWAYS_IN_CORE | renamed | {"apiVersion": "v1"}


class Event(BuiltinKind):
    fields = dict.fromkeys(
        (*(f"involvedObject.{f}" for f in _REFERENCE), "reason", "reportingComponent", "source", "type"), ""
    )
    cached = False
    time_to_live = 3600
    created_by_update = True
    finalizers_need_domain = False
    reporter_field = "reportingComponent"
    name_rule: names.NameRule = staticmethod(names.path_segment)

    def validate(self, obj: Object) -> Causes:
        own = obj["metadata"]["namespace"]
        about = obj["involvedObject"].get("namespace", "")
        allowed = [about] if about else ["default"]
        if obj["eventTime"] is not None:
            allowed = [own] if about else ["default", "kube-system"]
            yield from required()(self.reporter_field, obj["reportingComponent"])
            yield from QUALIFIED_NAME(self.reporter_field, obj["reportingComponent"])
            yield from _WITH_EVENT_TIME("", obj)
        if own not in allowed:
            yield causes.invalid("involvedObject.namespace", about, "does not match event.namespace")

    def field_values(self, obj: Object) -> dict[str, str]:
        """Return the values under the names of both groups, because one stored object serves both."""
        about = obj["involvedObject"]
        reporter = obj["reportingComponent"]
        values = {f"{p}.{f}": about.get(f, "") for p in ("involvedObject", "regarding") for f in _REFERENCE}
        values |= {"reportingComponent": reporter, "reportingController": reporter}
        values |= {field: obj.get(field, "") for field in ("reason", "type")}
        return values | {"source": obj["source"].get("component") or reporter}


class GroupEvent(Event):
    fields = dict.fromkeys(
        (*(f"regarding.{f}" for f in _REFERENCE), "reason", "reportingController", "type"), ""
    )
    name_rule = staticmethod(names.dns_subdomain)
    reporter_field = "reportingController"

    def validate(self, obj: Object) -> Causes:
        yield from validate_finalizer_domains(obj["metadata"])
        yield from super().validate(from_events_group(obj))
        yield from _SERIES("", obj)

    def validate_create(self, obj: Object) -> Causes:
        if obj["eventTime"] is None:
            yield causes.required("eventTime")
        if (kind := obj.get("type", "")) not in ("Normal", "Warning"):
            yield causes.invalid("type", "", f"has invalid value: {kind}")
        for newer, older in _OLDER_NAMES.items():
            if newer.startswith("deprecated") and obj.get(newer):
                yield causes.invalid(older, "", "needs to be unset")

    def validate_update(self, obj: Object, old: Object) -> Causes:
        for name in sorted((obj.keys() | old.keys()) - {"metadata", "series"}):
            field = name if name == "reportingController" else _OLDER_NAMES.get(name, name)
            yield from causes.check_unchanged(field, obj.get(name), old.get(name))


KINDS = {"events": Event(), "events.events.k8s.io": GroupEvent()}
