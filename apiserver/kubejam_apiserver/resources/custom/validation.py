"""Checks a value against everything that its schema says, in the real server's order."""

from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Cause, Causes
from kubejam_apiserver.resources.custom.keywords import EMBEDDED, LIST_TYPE, RULES
from kubejam_apiserver.resources.custom.openapi import KeywordValidator
from kubejam_apiserver.resources.custom.places import MISSING, Finder, Place, item_identity, item_key
from kubejam_apiserver.resources.kinds import metadata
from kubejam_wire.kube.objects import Object

if TYPE_CHECKING:
    from kubejam_apiserver.resources.custom.rules import RuleRunner

_MOST_CAUSES = 1000
_BLOCK_RULES = tuple(
    f"FieldValue{kind}" for kind in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")
)
_RULES_SKIPPED = (
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation"
)


class Findings(NamedTuple):
    causes: list[Cause]
    forgiven: list[Cause]
    """The failures of rules on values that the update leaves unchanged."""


class SchemaValidator:
    def __init__(self, schema: Object, *, is_resource: bool = False) -> None:
        self._schema: Object = schema | {EMBEDDED: True} if is_resource else schema
        self._keywords = KeywordValidator(schema)
        self._embedded = Finder(self._schema, lambda each: each.get(EMBEDDED))
        self._lists = Finder(self._schema, lambda each: each.get(LIST_TYPE, "atomic") != "atomic")
        self._ruled = Finder(self._schema, lambda each: each.get(RULES))

    def check(self, value: Any, old: Any = MISSING, *, path: str = "", only_status: bool = False) -> Findings:
        root = Place(self._schema, value, old, path)
        found = list(islice(self._check_without_rules(root, only_status), _MOST_CAUSES))
        forgiven: list[Cause] = []
        if self._ruled.finds_any and any(cause.reason in _BLOCK_RULES for cause in found):
            found.append(causes.invalid("", None, _RULES_SKIPPED))
        elif self._ruled.finds_any:
            for cause, is_forgiven in self._rules.run(list(self._ruled.find(root))):
                (forgiven if is_forgiven else found).append(cause)
        return Findings([cause._replace(field=cause.field or "<nil>") for cause in found], forgiven)

    @cached_property
    def _rules(self) -> "RuleRunner":
        from kubejam_apiserver.resources.custom.rules import RuleRunner

        return RuleRunner()

    @cached_property
    def _status_keywords(self) -> KeywordValidator:
        return KeywordValidator(self._schema.get("properties", {}).get("status", {}))

    def _check_without_rules(self, root: Place, only_status: bool) -> Causes:
        if not only_status:
            yield from self._keywords.causes(root)
            for place in self._embedded.find(root):
                yield from _check_embedded(place)
        elif "status" in root.value:
            yield from self._status_keywords.causes(root.child("status"))
        # An object that already has a duplicate may keep it, and may even get more.
        duplicates = list(self._duplicates(root))
        if duplicates and (root.old is MISSING or not any(self._duplicates(Place(self._schema, root.old)))):
            yield from duplicates

    def _duplicates(self, root: Place) -> Causes:
        for place in self._lists.find(root):
            counts: dict[bytes, int] = {}
            for index, item in enumerate(place.value if isinstance(place.value, list) else ()):
                key = item_key(place.schema, item)
                counts[key] = counts.get(key, 0) + 1
                if counts[key] == 2:
                    yield causes.duplicate(f"{place.path}[{index}]", item_identity(place.schema, item))


def _check_embedded(place: Place) -> Causes:
    if place.parent is None or not isinstance(place.value, dict):
        return
    for name in ("apiVersion", "kind"):
        if name not in place.value:
            yield causes.required(f"{place.path}.{name}")
        elif not place.value[name]:
            yield causes.invalid(f"{place.path}.{name}", "", "must not be empty")
    if (version := place.value.get("apiVersion", "")).count("/") > 1:
        yield causes.invalid(
            f"{place.path}.apiVersion", version, f"unexpected GroupVersion string: {version}"
        )
    if kind := place.value.get("kind"):
        yield from check_kind(f"{place.path}.kind", kind)
    meta = place.value.get("metadata", {})
    named = metadata.validate_name(meta, names.path_segment) if meta.get("name") else ()
    if namespace := meta.get("namespace"):
        yield from metadata.check_syntax(f"{place.path}.metadata.namespace", namespace, names.dns_label)
    for cause in (*named, *metadata.validate_metadata(meta, {})):
        yield cause._replace(field=f"{place.path}.{cause.field}")


def check_kind(field: str, kind: str) -> Causes:
    if problems := names.dns_1035_label(kind.lower()):
        yield causes.invalid(
            field, kind, f"may have mixed case, but should otherwise match: {','.join(problems)}"
        )
