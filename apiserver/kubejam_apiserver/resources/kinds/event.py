"""Event. There are many, they expire, and as on a real server they have no watch cache."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_wire.kube.objects import Object

_REFERENCE_FIELDS = (
    "kind",
    "namespace",
    "name",
    "uid",
    "apiVersion",
    "resourceVersion",
    "fieldPath",
)


class Event(Kind):
    fields = dict.fromkeys(
        (
            *(f"involvedObject.{field}" for field in _REFERENCE_FIELDS),
            "reason",
            "reportingComponent",
            "source",
            "type",
        ),
        "",
    )
    cached = False
    time_to_live = 3600
    created_by_update = True

    def check_name(self, name: str) -> list[str]:
        return names.path_segment(name)

    def validate(self, obj: Object) -> Causes:
        own, about = obj["metadata"]["namespace"], obj["involvedObject"].get("namespace", "")
        allowed = [about] if about else ["default"]
        if obj["eventTime"] is not None:
            allowed = [own] if about else ["default", "kube-system"]
            for field in ("reportingComponent", "reportingInstance", "action", "reason"):
                if not obj.get(field):
                    yield causes.required(field)
        if own not in allowed:
            yield causes.invalid(
                "involvedObject.namespace", about, "does not match event.namespace"
            )

    def field_values(self, obj: Object) -> dict[str, str]:
        source = obj["source"].get("component") or obj["reportingComponent"]
        return super().field_values(obj) | {"source": source}
