"""Checks the schema of a definition: its keywords, that it is structural, its defaults and its rules."""

from functools import partial

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.formats import compile_pattern
from kubejam_apiserver.resources.custom.keywords import (
    EMBEDDED,
    INT_OR_STRING,
    KEEPS_UNKNOWN,
    LIST_KEYS,
    LIST_TYPE,
    MAP_TYPE,
    RULES,
    children,
    constraints,
    walk,
)
from kubejam_apiserver.resources.custom.shapes import shape_of
from kubejam_apiserver.resources.custom.validation import SchemaValidator
from kubejam_apiserver.resources.shapes import Reading, ShapeError
from kubejam_wire.kube.objects import Object, dig

_MOST_RULES = 5000
_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_UNSUPPORTED = (
    "id",
    "additionalItems",
    "patternProperties",
    "definitions",
    "dependencies",
    "$ref",
    "$schema",
)
_NOT_IN_CONSTRAINTS = {
    **dict.fromkeys(("type", "title", "description", LIST_KEYS, RULES), "empty"),
    **dict.fromkeys(("additionalProperties", "default", LIST_TYPE, MAP_TYPE), "undefined"),
    **dict.fromkeys(("nullable", KEEPS_UNKNOWN, EMBEDDED, INT_OR_STRING), "false"),
}
_AT_ROOT_WITH_STATUS = {
    *("description", "type", "format", "title", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum"),
    *("maxLength", "minLength", "pattern", "maxItems", "minItems", "uniqueItems", "multipleOf", "required"),
    *("items", "properties", "externalDocs", "example", KEEPS_UNKNOWN, RULES),
}
_INT_OR_STRING_OPTIONS = [{"type": "integer"}, {"type": "string"}]


def validate_schema(path: str, schema: Object, *, has_status: bool) -> Causes:
    """Each step needs what the one before it has checked, so the first step that fails is the last."""
    found = [*_check_root(path, schema, has_status), *_check_keywords(path, schema)]
    if not any(cause.field.endswith(_UNSUPPORTED) for cause in found):
        found += sorted(_check_structure(path, schema, "at the root"), key=lambda cause: cause[1:])
    yield from (found or list(_check_rules(path, schema)) or list(_check_defaults(path, schema)))


def _check_root(path: str, schema: Object, has_status: bool) -> Causes:
    if has_status and schema.keys() - _AT_ROOT_WITH_STATUS:
        allowed = " ".join(sorted(_AT_ROOT_WITH_STATUS))
        problem = f"only [{allowed}] fields are allowed at the root of the schema "
        problem += "if the status subresource is enabled"
        yield causes.invalid(path, sorted(schema), problem)
    if schema.get("nullable"):
        yield causes.forbidden(f"{path}.nullable", "nullable cannot be true at the root")
    if schema.get("type", "object") != "object":
        yield causes.invalid(f"{path}.type", schema["type"], "must be object at the root")
    if "additionalProperties" in schema:
        yield causes.forbidden(f"{path}.additionalProperties", "must not be used at the root")
    meta = dig(schema, "properties", "metadata") or {}
    if meta.keys() - {"type", "default", "properties"} or meta.get("properties", {}).keys() - {
        "name",
        "generateName",
    }:
        problem = (
            "must not specify anything other than name and generateName, but metadata is implicitly specified"
        )
        yield causes.forbidden(f"{path}.properties[metadata]", problem)
    for name in ("apiVersion", "kind", "metadata"):
        for field, described in walk(f"{path}.properties[{name}]", dig(schema, "properties", name) or {}):
            if "default" in described:
                yield causes.forbidden(f"{field}.default", f"must not be set in top-level {name}")


def _check_keywords(path: str, schema: Object) -> Causes:
    yield from causes.check_choice(f"{path}.type", schema.get("type"), _TYPES)
    if schema.get("type") == "null":
        yield causes.forbidden(f"{path}.type", "type cannot be set to null, use nullable as an alternative")
    for keyword in _UNSUPPORTED:
        if keyword in schema:
            yield causes.forbidden(f"{path}.{keyword}", f"{keyword} is not supported")
    if isinstance(schema.get("items"), list):
        yield causes.forbidden(f"{path}.items", "items must be a schema object and not an array")
    if schema.get("uniqueItems"):
        problem = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        yield causes.forbidden(f"{path}.uniqueItems", problem)
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        problem = "additionalProperties and properties are mutual exclusive"
        yield causes.forbidden(f"{path}.additionalProperties", problem)
    if schema.get(KEEPS_UNKNOWN) is False:
        yield causes.invalid(f"{path}.{KEEPS_UNKNOWN}", False, "must be true or undefined")
    try:
        compile_pattern(schema.get("pattern", ""))
    except ValueError as error:
        problem = f"must be a valid regular expression, but isn't: {error}"
        yield causes.invalid(f"{path}.pattern", schema["pattern"], problem)
    for step, child in (*children(schema), *constraints(schema)):
        yield from _check_keywords(f"{path}.{step}", child)
    yield from _check_merging(path, schema)
    if RULES in schema:
        from kubejam_apiserver.resources.custom.rule_checks import check_rule_fields

        yield from check_rule_fields(path, schema)


def _must_be(field: str, value: object, wanted: str, condition: str) -> Causes:
    if value is None:
        yield causes.required(field, f"must be {wanted} if {condition}")
    elif value != wanted:
        yield causes.invalid(field, value, f"must be {wanted} if {condition}")


def _check_merging(path: str, schema: Object) -> Causes:
    """Check the keywords that say how server-side apply merges a map or a list."""
    for keyword, kind, choices in (
        (MAP_TYPE, "object", ("atomic", "granular")),
        (LIST_TYPE, "array", ("atomic", "set", "map")),
    ):
        if keyword in schema:
            yield from _must_be(f"{path}.type", schema.get("type"), kind, f"{keyword} is specified")
            yield from causes.check_choice(f"{path}.{keyword}", schema[keyword], choices)
    list_type = schema.get(LIST_TYPE)
    if LIST_KEYS in schema:
        yield from _must_be(f"{path}.{LIST_TYPE}", list_type, "map", f"{LIST_KEYS} is non-empty")
    items = schema.get("items")
    if list_type not in ("set", "map") or not isinstance(items, dict):
        return
    if list_type == "map":
        yield from _check_list_keys(path, schema.get(LIST_KEYS, []), items)
    elif items.get("type") == "object" and items.get(MAP_TYPE) != "atomic":
        yield causes.invalid(
            f"{path}.items.{MAP_TYPE}", None, f"must be atomic as item of a list with {LIST_TYPE}=set"
        )
    elif items.get(LIST_TYPE, "atomic") != "atomic":
        problem = f"must be atomic as item of a list with {LIST_TYPE}=set"
        yield causes.invalid(f"{path}.items.{LIST_TYPE}", items[LIST_TYPE], problem)
    if items.get("nullable"):
        yield causes.forbidden(
            f"{path}.items.nullable", f"cannot be nullable when {LIST_TYPE} is {list_type}"
        )


def _check_list_keys(path: str, keys: list[str], items: Object) -> Causes:
    if not keys:
        yield causes.required(f"{path}.{LIST_KEYS}", f"must not be empty if {LIST_TYPE} is map")
    if items.get("type") != "object":
        yield causes.invalid(
            f"{path}.items.type",
            items.get("type", ""),
            f"must be object if parent array's {LIST_TYPE} is map",
        )
        return
    if len(set(keys)) < len(keys):
        yield causes.invalid(f"{path}.{LIST_KEYS}", keys, "must not contain duplicate entries")
    for key in keys:
        field = f"{path}.items.properties[{key}]"
        if (described := dig(items, "properties", key)) is None:
            yield causes.invalid(f"{path}.{LIST_KEYS}", keys, "entries must all be names of item properties")
            continue
        if described.get("type") in ("array", "object"):
            yield causes.invalid(
                f"{field}.type", "object", f"must be a scalar type if parent array's {LIST_TYPE} is map"
            )
        if "default" not in described and key not in items.get("required", ()):
            problem = f"this property is in {LIST_KEYS}, so it must have a default or be a required property"
            yield causes.required(f"{field}.default", problem)
        if described.get("nullable"):
            yield causes.forbidden(
                f"{field}.nullable", f"this property is in {LIST_KEYS}, so it cannot be nullable"
            )


def _check_structure(path: str, schema: Object, position: str) -> Causes:
    kind = schema.get("type")
    is_root = position == "at the root"
    if schema.get(EMBEDDED):
        yield from _must_be(f"{path}.type", kind, "object", f"{EMBEDDED} is true")
        if "additionalProperties" in schema:
            yield causes.forbidden(f"{path}.additionalProperties", f"must not be used if {EMBEDDED} is set")
        if not schema.get(KEEPS_UNKNOWN) and "properties" not in schema:
            yield causes.required(
                f"{path}.properties", f"must not be empty if {EMBEDDED} is true without {KEEPS_UNKNOWN}"
            )
    elif kind is None and not schema.get(INT_OR_STRING) and not schema.get(KEEPS_UNKNOWN):
        yield causes.required(f"{path}.type", f"must not be empty {position}")
    if kind == "array" and "items" not in schema:
        yield causes.required(f"{path}.items", "must be specified")
    for keyword in (KEEPS_UNKNOWN, EMBEDDED) if schema.get(INT_OR_STRING) else ():
        if schema.get(keyword):
            yield causes.invalid(f"{path}.{keyword}", True, f"must be false if {INT_OR_STRING} is true")
    for name, wanted in (("apiVersion", "string"), ("kind", "string"), ("metadata", "object")):
        described = dig(schema, "properties", name) if is_root or schema.get(EMBEDDED) else None
        if described is not None and described.get("type") != wanted:
            yield causes.invalid(
                f"{path}.properties[{name}].type", described.get("type", ""), f"must be {wanted}"
            )
    for step, child in children(schema):
        inside = "array items" if step == "items" else "object fields"
        yield from _check_structure(f"{path}.{step}", child, f"for specified {inside}")
    for step, constraint in constraints(_without_type_options(schema)):
        yield from _check_constraint(f"{path}.{step}", constraint)
        if is_root:
            yield from _check_declared(path, schema, f"{path}.{step}", constraint)


def _without_type_options(schema: Object) -> Object:
    """Leave out the one use of `type` that a constraint may make: the choice of integer or string."""
    rest = {key: value for key, value in schema.items() if (key, value) != ("anyOf", _INT_OR_STRING_OPTIONS)}
    if first := rest.get("allOf", [])[:1]:
        rest["allOf"] = [_without_type_options(first[0]), *rest["allOf"][1:]]
    return rest


def _check_constraint(path: str, schema: Object) -> Causes:
    for keyword, wanted in _NOT_IN_CONSTRAINTS.items():
        if keyword in schema:
            yield causes.forbidden(f"{path}.{keyword}", f"must be {wanted} to be structural")
    if "metadata" in schema.get("properties", {}):
        yield causes.forbidden(f"{path}.properties[metadata]", "must not be specified in a nested context")
    for step, child in (*children(schema), *constraints(schema)):
        if step != "additionalProperties":
            yield from _check_constraint(f"{path}.{step}", child)


def _check_declared(path: str, schema: Object, constraint_path: str, constraint: Object) -> Causes:
    """Check that a constraint names only fields that the schema declares."""
    declared = dict(children(schema))
    for step, child in children(constraint):
        if step in declared:
            yield from _check_declared(f"{path}.{step}", declared[step], f"{constraint_path}.{step}", child)
        else:
            yield causes.required(f"{path}.{step}", f"because it is defined in {constraint_path}.{step}")
    for step, child in constraints(constraint):
        yield from _check_declared(path, schema, f"{constraint_path}.{step}", child)


def _check_rules(path: str, schema: Object) -> Causes:
    count = sum(len(each.get(RULES, ())) for _, each in walk(path, schema))
    if count > _MOST_RULES:
        yield causes.forbidden(path, f"it has {count} rules, and kubejam compiles at most {_MOST_RULES}")
    elif count:
        from kubejam_apiserver.resources.custom.rule_checks import check_rule_expressions

        yield from check_rule_expressions(path, schema | {EMBEDDED: True})


def _check_defaults(path: str, schema: Object) -> Causes:
    if (default := schema.get("default")) is not None:
        reading = Reading(partial=True)
        try:
            read = shape_of(schema).read(default, None, reading)
        except ShapeError as error:
            yield causes.invalid(f"{path}.default", default, str(error))
            return
        if reading.unknown:
            yield causes.invalid(f"{path}.default", default, "must not have unknown fields")
        check = partial(SchemaValidator(schema).check, read, path=f"{path}.default")
        found = check().causes or check(old=read).causes
        yield from (
            cause for cause in found if cause.field != "<nil>" and cause.reason != "FieldValueDuplicate"
        )
    for step, child in children(schema):
        if step != "additionalProperties":
            yield from _check_defaults(f"{path}.{step}", child)
