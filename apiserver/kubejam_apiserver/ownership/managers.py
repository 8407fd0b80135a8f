"""Maintains `metadata.managedFields` through updates and applies.

- An update takes whatever it adds or changes away from every other manager.
- An apply owns exactly what it states. Changing a field that another manager owns is a conflict,
  unless it is forced. Stating the value that is there shares the field.
- What a manager applied last time and leaves out now is removed, unless someone else owns it too.

    one applies {a: 1, b: 1}    two applies {b: 1, c: 1}    one applies {}    →    {b: 1, c: 1}
"""

import json
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import msgspec

from kubejam_apiserver import status
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.ownership import sets
from kubejam_apiserver.ownership.sets import FieldSet
from kubejam_apiserver.ownership.structure import Comparison, Unmergeable, compare, field_set, merge, prune
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object, dig, timestamp

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

_MOST_UPDATERS = 10
_NEVER_OWNED = frozenset(
    ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink")
) | {"managedFields"}


class _Manager(NamedTuple):
    operation: str
    name: str
    subresource: str
    api_version: str
    """Updates through different versions count as different managers. Applies do not."""


class _Entry(msgspec.Struct):
    fields: FieldSet
    api_version: str
    time: str | None


_Entries = dict[_Manager, _Entry]


def track_update(resource: Resource, old: Object | None, obj: Object, name: str, part: str) -> None:
    """Set the managedFields of `obj`, which `name` writes to the subresource `part`, if any."""
    stored = dig(old, "metadata", "managedFields") or []
    given = stored if part else obj["metadata"].get("managedFields", stored)
    if given in ([], [{}]):  # This is how a client clears them.
        given = []
    elif given != stored and not all(map(_is_well_formed, given)):
        given = stored
    entries = _read(given)
    if entries or old is None:  # Tracking stays off for an object whose managers were cleared.
        manager = _Manager("Update", name, part, resource.api_version)
        _update(entries, manager, _compare(resource, old, obj, part))
    _write(obj, entries)


def apply(
    resource: Resource, live: Object | None, config: Object, name: str, part: str, *, force: bool
) -> Object:
    """Return the object that an apply produces, without defaults. Raise 409 if there are conflicts."""
    entries = _read(dig(live, "metadata", "managedFields") or [])
    if live is not None and not entries:
        first = _Manager("Update", "before-first-apply", part, resource.api_version)
        _update(entries, first, _compare(resource, None, live, part))
    manager = _Manager("Apply", name, part, "")
    shape = resource.shape
    previous = entries.pop(manager, _Entry({}, "", None))
    stated = field_set(_ownable(resource, config, part), shape)
    owned = reduce(sets.union, (entry.fields for entry in entries.values()), stated)
    base = shape.zero() if live is None else live
    obj: Object = prune(merge(base, config, shape), shape, previous.fields, {"f:metadata": {}} | owned)
    obj["metadata"] = dict(obj["metadata"])
    comparison = _compare(resource, base, obj, part)
    if not force:
        taken = comparison.changed
        if name == "kubectl":
            taken = sets.difference(taken, _from_client_side_apply(resource, base))
        _refuse_conflicts(entries, taken)
    _take_from_all(entries, comparison)
    time = timestamp() if obj != base else previous.time
    entries[manager] = _Entry(_without_metadata_itself(stated), resource.api_version, time)
    _write(obj, entries)
    if name == "kubectl" and dig(obj, "metadata", "annotations", LAST_APPLIED):
        _record_last_applied(obj, config)
    return obj


def track_scale(resource: Resource, obj: Object, name: str, replicas: int) -> None:
    """Record that `name` has changed the replica count through the `scale` subresource.

    The real server tracks this on the Scale, where zero is an absent field, and a count that nobody
    owned leaves no managers to add to.
    """
    count: FieldSet = {}
    for key in reversed(resource.rules.scale.wanted):
        count = {f"f:{key}": count}
    entries = _read(obj["metadata"].get("managedFields", []))
    was_owned = any(sets.intersection(entry.fields, count) for entry in entries.values())
    _take_from_all(entries, Comparison(count, {}))
    if was_owned and replicas:
        version = resource.api_version
        entries[_Manager("Update", name, "scale", version)] = _Entry(count, version, None)
    _write(obj, entries)


def same_but_for_times(obj: Object, old: Object) -> bool:
    """Return whether two objects differ at most in their managers' timestamps."""
    return obj | {"metadata": None} == old | {"metadata": None} and _timeless(obj) == _timeless(old)


def _timeless(obj: Object) -> Object:
    entries = [entry | {"time": None} for entry in obj["metadata"].get("managedFields", ())]
    entries.sort(key=lambda e: [e.get(k, "") for k in ("manager", "operation", "subresource")])
    return {**obj["metadata"], "managedFields": entries}


def _ownable(resource: Resource, obj: Object, part: str) -> Object:
    """Return the object without its identity, and without what this subresource cannot change."""
    meta = {key: value for key, value in (obj.get("metadata") or {}).items() if key not in _NEVER_OWNED}
    if part == "status":
        fixed = () if resource.custom else resource.rules.metadata_fixed_in_status
        meta = {key: value for key, value in meta.items() if key not in fixed}
        return {"metadata": meta} | ({"status": obj["status"]} if "status" in obj else {})
    usual = ("status",) if not part and "status" in resource.subresources else ()
    ignored = ("apiVersion", "kind", *resource.rules.unowned.get(part, usual))
    return {key: value for key, value in obj.items() if key not in ignored} | {"metadata": meta}


def _compare(resource: Resource, old: Object | None, new: Object, part: str) -> Comparison:
    before = _ownable(resource, resource.zero if old is None else old, part)
    return compare(before, _ownable(resource, new, part), resource.shape)


def _without_metadata_itself(fields: FieldSet) -> FieldSet:
    return sets.difference(fields, {"f:metadata": {}})


def _take_from_all(entries: _Entries, comparison: Comparison) -> None:
    lost = sets.union(*comparison)
    for entry in entries.values():
        entry.fields = sets.difference(entry.fields, lost)


def _update(entries: _Entries, manager: _Manager, comparison: Comparison) -> None:
    _take_from_all(entries, comparison)
    if comparison.changed:
        held = entries[manager].fields if manager in entries else {}
        fields = sets.union(held, comparison.changed)
        entries[manager] = _Entry(fields, manager.api_version, timestamp())
    updaters = [m for m, entry in entries.items() if m.operation == "Update" and entry.fields]
    if len(updaters) > _MOST_UPDATERS:
        ancient = _Manager("Update", "ancient-changes", "", manager.api_version)
        updaters.sort(key=lambda m: (m != ancient, entries[m].time or "", m.name))
        oldest = [entries.pop(m) for m in updaters[: len(updaters) - _MOST_UPDATERS + 1]]
        fields = reduce(sets.union, (entry.fields for entry in oldest))
        entries[ancient] = _Entry(fields, manager.api_version, oldest[-1].time)


def _refuse_conflicts(entries: _Entries, changed: FieldSet) -> None:
    causes = [
        Cause("FieldManagerConflict", path, f"conflict with {_describe(manager)}")
        for manager, entry in sorted(entries.items())
        for path in sets.paths(sets.intersection(entry.fields, changed))
    ]
    if not causes:
        return
    message = f"Apply failed with 1 conflict: {causes[0].message}: {causes[0].field}"
    if len(causes) > 1:
        lines = []
        for who, group in groupby(causes, lambda cause: cause.message):
            lines += [who.replace("conflict", "conflicts", 1) + ":", *(f"- {c.field}" for c in group)]
        message = f"Apply failed with {len(causes)} conflicts: " + "\n".join(lines)
    raise status.StatusError(409, "Conflict", message, status.details("", "", "", causes))


def _describe(manager: _Manager) -> str:
    text = json.dumps(manager.name)
    if manager.subresource:
        text += f' with subresource "{manager.subresource}"'
    return f"{text} using {manager.api_version}" if manager.api_version else text


def _from_client_side_apply(resource: Resource, live: Object) -> FieldSet:
    """Return the fields that are still as a client-side `kubectl apply` set them. They never conflict."""
    try:
        last = msgspec.json.decode(dig(live, "metadata", "annotations", LAST_APPLIED) or "", type=Object)
        stated = field_set(last, resource.shape)
    except (msgspec.DecodeError, RecursionError, Unmergeable):
        return {}
    return sets.difference(stated, sets.union(*compare(last, live, resource.shape)))


def _record_last_applied(obj: Object, config: Object) -> None:
    annotations = dict(config["metadata"].get("annotations") or {})
    annotations.pop(LAST_APPLIED, None)
    meta = {key: value for key, value in config["metadata"].items() if key != "annotations"}
    stated = config | {"metadata": meta | ({"annotations": annotations} if annotations else {})}
    text = msgspec.json.encode(stated, order="sorted").decode() + "\n"
    obj["metadata"]["annotations"] = obj["metadata"]["annotations"] | {LAST_APPLIED: text}


def _is_well_formed(item: Object) -> bool:
    return (
        item.get("operation") in ("Apply", "Update")
        and "apiVersion" in item
        and item.get("fieldsType") == "FieldsV1"
        and sets.is_well_formed(item.get("fieldsV1", {}))
    )


def _read(listed: list[Object]) -> _Entries:
    entries = {}
    for item in listed:
        operation = item["operation"]
        version = item["apiVersion"]
        identifying = version if operation == "Update" else ""
        manager = _Manager(operation, item.get("manager", ""), item.get("subresource", ""), identifying)
        entries[manager] = _Entry(item.get("fieldsV1") or {}, version, item.get("time"))
    return entries


def _write(obj: Object, entries: _Entries) -> None:
    listed = [
        {
            "manager": manager.name,
            "operation": manager.operation,
            "apiVersion": entry.api_version,
            "time": entry.time,
            "fieldsType": "FieldsV1",
            "fieldsV1": entry.fields,
            "subresource": manager.subresource,
        }
        for manager, entry in sorted(entries.items(), key=lambda e: (e[0].operation, e[1].time or "", e[0]))
        if entry.fields
    ]
    obj["metadata"]["managedFields"] = [{k: v for k, v in item.items() if v} for item in listed]
    if not listed:
        del obj["metadata"]["managedFields"]
