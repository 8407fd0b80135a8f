"""The checks on `metadata` and on label selectors, which every kind shares."""

from collections.abc import Mapping

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_wire.kube.objects import Object

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"

_ANNOTATION_BYTES = 256 << 10
_SELECTOR_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


def check_syntax(field: str, value: str, rule: names.NameRule) -> Causes:
    for problem in rule(value):
        yield causes.invalid(field, value, problem)


def validate_name(meta: Object, rule: names.NameRule) -> Causes:
    if prefix := meta.get("generateName"):
        for problem in rule(prefix[:-1] + "a" if prefix.endswith("-") else prefix):
            yield causes.invalid("metadata.generateName", prefix, problem)
    if name := meta.get("name"):
        yield from check_syntax("metadata.name", name, lambda n: rule(n) or names.path_segment(n))
    else:
        yield causes.required("metadata.name", "name or generateName is required")


def validate_metadata(meta: Object, old: Object) -> Causes:
    """What has not changed since `old` is known to be valid."""
    if meta.get("labels") != old.get("labels"):
        yield from validate_labels("metadata.labels", meta.get("labels"))
    if meta.get("annotations") != old.get("annotations"):
        yield from validate_annotations("metadata.annotations", meta.get("annotations"))
    yield from _validate_owners(meta.get("ownerReferences") or [])
    finalizers = meta.get("finalizers") or ()
    for finalizer in finalizers:
        yield from check_syntax("metadata.finalizers", finalizer, names.qualified_name)
    if ORPHAN in finalizers and FOREGROUND in finalizers:
        problem = f"finalizer {ORPHAN} and {FOREGROUND} cannot be both set"
        yield causes.invalid("metadata.finalizers", finalizers, problem)


def validate_metadata_update(meta: Object, old: Object) -> Causes:
    for name in ("uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        yield from causes.check_unchanged(f"metadata.{name}", meta.get(name), old.get(name))
    if old.get("deletionTimestamp"):
        added = sorted(set(meta.get("finalizers") or ()) - set(old.get("finalizers") or ()))
        if added:
            problem = "no new finalizers can be added if the object is being deleted, found new "
            yield causes.forbidden("metadata.finalizers", f"{problem}finalizers {added}")


def validate_finalizer_domains(meta: Object) -> Causes:
    """The core kinds take a finalizer without a domain only if it is one of Kubernetes' own."""
    for index, finalizer in enumerate(meta.get("finalizers") or ()):
        if "/" not in finalizer and finalizer not in (ORPHAN, FOREGROUND, "kubernetes"):
            problem = "name is neither a standard finalizer name nor is it fully qualified"
            yield causes.invalid(f"metadata.finalizers[{index}]", finalizer, problem)


def validate_labels(field: str, labels: Mapping[str, str] | None) -> Causes:
    for key, value in (labels or {}).items():
        yield from check_syntax(field, key, names.qualified_name)
        yield from check_syntax(field, value, names.label_value)


def validate_annotations(field: str, annotations: Mapping[str, str] | None) -> Causes:
    size = 0
    for key, value in (annotations or {}).items():
        yield from check_syntax(field, key, lambda k: names.qualified_name(k.lower()))
        size += len(key) + len(value.encode())
    if size > _ANNOTATION_BYTES:
        yield causes.too_long(field, _ANNOTATION_BYTES)


def validate_label_selector(field: str, selector: Object) -> Causes:
    yield from validate_labels(f"{field}.matchLabels", selector.get("matchLabels"))
    for index, expression in enumerate(selector.get("matchExpressions") or ()):
        path, operator = f"{field}.matchExpressions[{index}]", expression["operator"]
        values = expression.get("values") or ()
        if operator not in _SELECTOR_OPERATORS:
            yield causes.invalid(f"{path}.operator", operator, "not a valid selector operator")
        elif operator in ("In", "NotIn") and not values:
            yield causes.required(f"{path}.values", "must be specified when `operator` is 'In' or 'NotIn'")
        elif operator in ("Exists", "DoesNotExist") and values:
            problem = "may not be specified when `operator` is 'Exists' or 'DoesNotExist'"
            yield causes.forbidden(f"{path}.values", problem)
        yield from check_syntax(f"{path}.key", expression["key"], names.qualified_name)
        for position, value in enumerate(values):
            yield from check_syntax(f"{path}.values[{position}]", value, names.label_value)


def _validate_owners(owners: list[Object]) -> Causes:
    field = "metadata.ownerReferences"
    for owner in owners:
        for name in ("apiVersion", "kind", "name", "uid"):
            if not owner[name]:
                yield causes.invalid(f"{field}.{name}", "", "must not be empty")
    if sum(1 for owner in owners if owner.get("controller")) > 1:
        yield causes.invalid(field, owners, "Only one reference can have Controller set to true")
