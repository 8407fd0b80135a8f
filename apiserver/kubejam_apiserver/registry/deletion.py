"""What a DELETE does to an object: it removes the object, or marks it for finalizers and the kubelet."""

from kubejam_apiserver import status
from kubejam_apiserver.registry.options import Deletion
from kubejam_apiserver.resources.kinds.base import Kind
from kubejam_apiserver.resources.kinds.metadata import FOREGROUND, ORPHAN
from kubejam_apiserver.resources.resource import Resource
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, parse_timestamp, timestamp

_FINALIZERS = {"Orphan": ORPHAN, "Foreground": FOREGROUND, "Background": None}
_LONGEST_GRACE = 100 * 365 * 86400  # Keeps the deletion time within four-digit years.
PROPAGATION_POLICIES = tuple(_FINALIZERS)


def as_options(deletion: Deletion) -> Object:
    """Return the fields of the DeleteOptions that ask for this deletion."""
    preconditions = {"uid": deletion.uid, "resourceVersion": deletion.resource_version}
    options = {
        "gracePeriodSeconds": deletion.grace_period,
        "preconditions": {key: value for key, value in preconditions.items() if value is not None} or None,
        "propagationPolicy": deletion.propagation,
        "dryRun": ["All"] if deletion.dry_run else None,
    }
    return {key: value for key, value in options.items() if value is not None}


def check_preconditions(resource: Resource, meta: Object, deletion: Deletion) -> None:
    for label, wanted, actual, hint in (
        ("UID", deletion.uid, meta["uid"], "deleted and then recreated"),
        ("ResourceVersion", deletion.resource_version, meta["resourceVersion"], "modified"),
    ):
        if wanted is not None and wanted != actual:
            raise status.conflict(
                resource,
                meta["name"],
                f"the {label} in the precondition ({wanted}) does not match the {label} in record "
                f"({actual}). The object might have been {hint}",
            )


def mark(rules: Kind, obj: Object, deletion: Deletion) -> None:
    """Set the deletion time and finalizers, unless nothing stands in the way of removal."""
    meta = obj["metadata"]

    lingering = meta.get("deletionGracePeriodSeconds")
    if lingering and (deletion.grace_period is None or deletion.grace_period >= lingering):
        return
    if "deletionTimestamp" not in meta:
        rules.prepare_delete(obj)
    _set_collector_finalizer(meta, deletion.propagation, rules.orphans_by_default)
    if lingering:  # A later request can only shorten the wait.
        began = parse_timestamp(meta["deletionTimestamp"]) - min(lingering, _LONGEST_GRACE)
        _set_deadline(meta, began, deletion.grace_period or 0)
    elif "deletionTimestamp" not in meta:
        grace = rules.grace_period(obj, deletion.grace_period)
        if grace is not None or rules.holds_deletion(obj):
            _set_deadline(meta, realtime.time(), grace or 0)
            if meta.get("generation"):
                meta["generation"] += 1


def may_go(rules: Kind, obj: Object) -> bool:
    return not obj["metadata"].get("deletionGracePeriodSeconds") and not rules.holds_deletion(obj)


def _set_deadline(meta: Object, began: float, grace: int) -> None:
    grace = 1 if grace < 0 else grace
    meta["deletionTimestamp"] = timestamp(began + min(grace, _LONGEST_GRACE))
    meta["deletionGracePeriodSeconds"] = grace


def _set_collector_finalizer(meta: Object, policy: str | None, orphans_by_default: bool) -> None:
    finalizers = meta.get("finalizers") or []
    if policy is None:
        if not orphans_by_default or ORPHAN in finalizers or FOREGROUND in finalizers:
            return
        policy = "Orphan"
    wanted = _FINALIZERS[policy]
    kept = [name for name in finalizers if name == wanted or name not in (ORPHAN, FOREGROUND)]
    if wanted and wanted not in kept:
        kept.append(wanted)
    meta["finalizers"] = kept
    if not kept:
        del meta["finalizers"]
