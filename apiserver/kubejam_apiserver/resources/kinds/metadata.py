"""The checks that all kinds share: those of `metadata`, label selectors and conditions."""

from collections.abc import Iterable, Mapping

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.checks import (
    LABEL_VALUE,
    NOT_NEGATIVE,
    QUALIFIED_NAME,
    all_of,
    by_value,
    each,
    entries,
    fields,
    forbidden,
    invalid,
    max_bytes,
    must,
    one_of,
    required,
    syntax,
    unique,
)
from kubejam_wire.kube.objects import Object

ORPHAN = "orphan"
FOREGROUND = "foregroundDeletion"
USER_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
"""The fields of an existing object's metadata that a client can change."""

_ANNOTATION_BYTES = 256 << 10
_NEEDS_VALUES = fields(values=required(detail="must be specified when `operator` is 'In' or 'NotIn'"))
_TAKES_NO_VALUES = fields(
    values=forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
)
_condition_reason = names.matching(
    "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?",
    "a condition reason must start with alphabetic character, optionally followed by a string of "
    "alphanumeric characters or '_,:', and must end with an alphanumeric character or '_'",
    *("my_name", "MY_NAME", "MyName", "ReasonA,ReasonB", "ReasonA:ReasonB"),
)

SET_OPERATORS = {
    "In": _NEEDS_VALUES,
    "NotIn": _NEEDS_VALUES,
    "Exists": _TAKES_NO_VALUES,
    "DoesNotExist": _TAKES_NO_VALUES,
}
UNKNOWN_OPERATOR = fields(operator=invalid("not a valid selector operator"))
LABELS = entries(QUALIFIED_NAME, LABEL_VALUE, indexed=False)
LABEL_SELECTOR = fields(
    matchLabels=LABELS,
    matchExpressions=each(
        by_value("operator", SET_OPERATORS, UNKNOWN_OPERATOR),
        fields(key=QUALIFIED_NAME, values=each(LABEL_VALUE)),
    ),
)
CONDITION_STATUS = one_of("False", "True", "Unknown")
CONDITIONS = all_of(
    unique("type"),
    each(
        fields(
            type=QUALIFIED_NAME,
            status=CONDITION_STATUS,
            observedGeneration=NOT_NEGATIVE,
            lastTransitionTime=required(),
            reason=required(syntax(_condition_reason), max_bytes(1024)),
            message=max_bytes(32768),
        )
    ),
)
_OWNER = fields(
    must(
        lambda owner: (owner["apiVersion"], owner["kind"]) != ("v1", "Event"),
        "/v1, Kind=Event is disallowed from being an owner",
    ),
    apiVersion=must(
        lambda text: text.count("/") < 2 and text.rpartition("/")[2], "version must not be empty"
    ),
    kind=must(bool, "must not be empty"),
    name=must(bool, "must not be empty"),
    uid=must(bool, "must not be empty"),
)


def check_syntax(field: str, value: str, rule: names.NameRule) -> Causes:
    for problem in rule(value):
        yield causes.invalid(field, value, problem)


def validate_name(meta: Object, rule: names.NameRule) -> Causes:
    if prefix := meta.get("generateName"):
        for problem in rule(names.as_prefix(prefix)):
            yield causes.invalid("metadata.generateName", prefix, problem)
    if name := meta.get("name"):
        yield from check_syntax("metadata.name", name, lambda n: rule(n) or names.path_segment(n))
    else:
        yield causes.required("metadata.name", "name or generateName is required")


def validate_metadata(meta: Object, old: Object) -> Causes:
    """Check an object's metadata. Labels and annotations that are the same in `old` are known to be valid."""
    if meta.get("labels") != old.get("labels"):
        yield from validate_labels("metadata.labels", meta.get("labels"))
    if meta.get("annotations") != old.get("annotations"):
        yield from validate_annotations("metadata.annotations", meta.get("annotations"))
    if meta.get("ownerReferences") != old.get("ownerReferences"):
        yield from _validate_owners("metadata.ownerReferences", meta.get("ownerReferences") or [])
    if not old:
        yield from causes.check_not_negative("metadata.generation", meta.get("generation"))
    finalizers = meta.get("finalizers") or ()
    for finalizer in finalizers:
        yield from QUALIFIED_NAME("metadata.finalizers", finalizer)
    if ORPHAN in finalizers and FOREGROUND in finalizers:
        problem = f"finalizer {ORPHAN} and {FOREGROUND} cannot be both set"
        yield causes.invalid("metadata.finalizers", finalizers, problem)


def validate_metadata_update(meta: Object, old: Object) -> Causes:
    for name in ("uid", "deletionTimestamp", "deletionGracePeriodSeconds"):
        yield from causes.check_unchanged(f"metadata.{name}", meta.get(name), old.get(name))
    if old.get("deletionTimestamp"):
        added = sorted(set(meta.get("finalizers") or ()) - set(old.get("finalizers") or ()))
        if added:
            problem = "no new finalizers can be added if the object is being deleted, found new finalizers"
            yield causes.forbidden("metadata.finalizers", f"{problem} []string{{{causes.show(added)[1:-1]}}}")


def check_finalizer_domain(path: str, finalizer: str) -> Causes:
    """Refuse a finalizer without a domain, unless it is one of Kubernetes' own."""
    if "/" not in finalizer and finalizer not in (ORPHAN, FOREGROUND, "kubernetes"):
        problem = "name is neither a standard finalizer name nor is it fully qualified"
        yield causes.invalid(path, finalizer, problem)


def validate_finalizer_domains(meta: Object) -> Causes:
    for index, finalizer in enumerate(meta.get("finalizers") or ()):
        yield from check_finalizer_domain(f"metadata.finalizers[{index}]", finalizer)


def validate_labels(field: str, labels: Mapping[str, str] | None) -> Iterable[Cause]:
    return LABELS(field, labels or {})


def validate_annotations(field: str, annotations: Mapping[str, str] | None) -> Causes:
    size = 0
    for key, value in (annotations or {}).items():
        yield from check_syntax(field, key, lambda k: names.qualified_name(k.lower()))
        size += len(key) + len(value.encode())
    if size > _ANNOTATION_BYTES:
        yield causes.too_long(field, _ANNOTATION_BYTES)


def check_template_metadata(path: str, meta: Object) -> Causes:
    """Check the metadata of a claim's template, which may hold only labels and annotations."""
    yield from validate_labels(f"{path}.labels", meta.get("labels"))
    yield from validate_annotations(f"{path}.annotations", meta.get("annotations"))
    for name in meta:
        if name not in ("labels", "annotations"):
            yield causes.forbidden(f"{path}.{name}", "cannot be set")


def _validate_owners(path: str, owners: list[Object]) -> Causes:
    for owner in owners:
        yield from _OWNER(path, owner)
    controllers = [f"{owner['kind']}/{owner['name']}" for owner in owners if owner.get("controller")]
    for other in controllers[1:]:
        found = f'Found "true" in references for {controllers[0]} and {other}'
        yield causes.invalid(path, owners, f"Only one reference can have Controller set to true. {found}")
