"""Writes the conditions in an object's status."""

from kubejam_wire.kube.objects import Object, timestamp


def set_condition(status: Object, kind: str, value: str, **fields: str) -> None:
    """Replace or add a condition. Its transition time changes only when its value does."""
    conditions = status["conditions"] = status.get("conditions") or []
    fresh: Object = {"type": kind, "status": value, "lastTransitionTime": timestamp(), **fields}
    for index, old in enumerate(conditions):
        if old["type"] == kind:
            if old["status"] == value:
                fresh["lastTransitionTime"] = old.get("lastTransitionTime")
            conditions[index] = fresh
            return
    conditions.append(fresh)
