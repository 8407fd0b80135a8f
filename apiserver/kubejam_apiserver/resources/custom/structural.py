"""Whether one version of a definition is sound: its schema, columns and subresources."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.custom.shapes import EMBEDDED, KEEPS_UNKNOWN, shape_of
from kubejam_apiserver.resources.custom.validation import INT_OR_STRING, SchemaValidator, compile_pattern
from kubejam_apiserver.resources.jsonpath import JsonPath
from kubejam_apiserver.resources.shapes import Reading, ShapeError
from kubejam_wire.kube.objects import Object, dig

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_UNSUPPORTED = ("$ref", "id", "definitions", "dependencies", "patternProperties", "additionalItems")
_MOST_SELECTABLE = 8


def validate_version(versions: list[Object], index: int) -> Causes:
    version = versions[index]

    def path(field: str, shared_name: str = "") -> str:
        """The real server speaks of what all versions have alike as belonging to the spec."""
        if all(other.get(field) == version.get(field) for other in versions):
            return f"spec.{shared_name or field}"
        return f"spec.versions[{index}].{field}"

    schema = dig(version, "schema", "openAPIV3Schema")
    if schema is None:
        yield causes.required(f"spec.versions[{index}].schema.openAPIV3Schema")
        return
    root = path("schema", "validation") + ".openAPIV3Schema"
    if schema.get("type", "object") != "object":
        yield causes.invalid(f"{root}.type", schema["type"], "must be object at the root")
    if dig(schema, "properties", "metadata", "properties") and (
        schema["properties"]["metadata"]["properties"].keys() - {"name", "generateName"}
    ):
        problem = "must not specify anything other than name and generateName"
        yield causes.forbidden(f"{root}.properties[metadata]", problem)
    yield from _validate_schema(root, schema)
    for position, column in enumerate(version.get("additionalPrinterColumns", ())):
        yield from _validate_column(f"{path('additionalPrinterColumns')}[{position}]", column)
    yield from _validate_selectable(path("selectableFields"), version, schema)
    if scale := dig(version, "subresources", "scale"):
        yield from _validate_scale(f"{path('subresources')}.scale", scale)


def _validate_schema(path: str, schema: Object, *, structural: bool = True) -> Causes:
    """Under allOf and its kin, a schema only constrains values and need not give a type."""
    problems = list(_validate_keywords(path, schema))
    if structural:
        problems += _validate_structure(path, schema)
    for name, child in schema.get("properties", {}).items():
        problems += _validate_schema(f"{path}.properties[{name}]", child, structural=structural)
    for key in ("items", "additionalProperties", "not"):
        if isinstance(child := schema.get(key), dict):
            problems += _validate_schema(f"{path}.{key}", child, structural=structural and key != "not")
    for key in ("allOf", "anyOf", "oneOf"):
        for index, child in enumerate(schema.get(key, ())):
            if "type" in child and structural and not schema.get(INT_OR_STRING):
                problems.append(
                    causes.forbidden(f"{path}.{key}[{index}].type", "must be empty to be structural")
                )
            problems += _validate_schema(f"{path}.{key}[{index}]", child, structural=False)
    yield from problems
    if structural and not problems and "default" in schema:
        yield from _validate_default(f"{path}.default", schema)


def _validate_keywords(path: str, schema: Object) -> Causes:
    yield from causes.check_choice(f"{path}.type", schema.get("type"), _TYPES)
    for keyword in schema.keys() & _UNSUPPORTED:
        yield causes.forbidden(f"{path}.{keyword}", f"{keyword} is not supported")
    if schema.get(KEEPS_UNKNOWN) is False:
        yield causes.invalid(f"{path}.{KEEPS_UNKNOWN}", False, "must be true or undefined")
    if schema.get("uniqueItems"):
        problem = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"
        yield causes.forbidden(f"{path}.uniqueItems", problem)
    if isinstance(schema.get("items"), list):
        yield causes.forbidden(f"{path}.items", "items must be a schema object and not an array")
    if "properties" in schema and schema.get("additionalProperties", True) is not True:
        problem = "additionalProperties and properties are mutual exclusive"
        yield causes.forbidden(f"{path}.additionalProperties", problem)
    try:
        compile_pattern(schema.get("pattern", ""))
    except ValueError as error:
        problem = f"must be a valid regular expression, but isn't: {error}"
        yield causes.invalid(f"{path}.pattern", schema["pattern"], problem)


def _validate_structure(path: str, schema: Object) -> Causes:
    kind, list_type = schema.get("type"), schema.get("x-kubernetes-list-type")
    if kind is None and not schema.get(INT_OR_STRING) and not schema.get(KEEPS_UNKNOWN):
        yield causes.required(f"{path}.type", "must not be empty for specified object fields")
    if kind == "array" and "items" not in schema:
        yield causes.required(f"{path}.items", "must be specified")
    if schema.get(EMBEDDED) and kind not in (None, "object"):
        yield causes.invalid(f"{path}.type", kind, f"must be object if {EMBEDDED} is true")
    yield from causes.check_choice(f"{path}.x-kubernetes-list-type", list_type, ("atomic", "set", "map"))
    keys, field = schema.get("x-kubernetes-list-map-keys", ()), f"{path}.x-kubernetes-list-map-keys"
    if list_type == "map" and not keys:
        yield causes.required(field, "must not be empty if x-kubernetes-list-type is map")
    for key in keys:
        described = dig(schema, "items", "properties", key)
        if described is None:
            yield causes.invalid(field, keys, "entries must all be names of item properties")
        elif "default" not in described and key not in schema["items"].get("required", ()):
            problem = "a key of x-kubernetes-list-map-keys must have a default or be required"
            yield causes.required(f"{path}.items.properties[{key}].default", problem)


def _validate_default(path: str, schema: Object) -> Causes:
    reading = Reading(partial=True)
    try:
        shape_of(schema).read(schema["default"], None, reading)
    except ShapeError as error:
        yield causes.invalid(path, schema["default"], str(error))
    if reading.unknown:
        yield causes.invalid(path, schema["default"], "must not have unknown fields")
    yield from SchemaValidator(schema).causes(schema["default"], root=path)


def _validate_column(path: str, column: Object) -> Causes:
    for field, given in (("name", "name"), ("type", "type"), ("JSONPath", "jsonPath")):
        if not column[given]:
            yield causes.required(f"{path}.{field}")
    if column["type"] and column["type"] not in _COLUMN_TYPES:
        yield causes.invalid(f"{path}.type", column["type"], f"must be one of {','.join(_COLUMN_TYPES)}")
    if column["jsonPath"] and not column["jsonPath"].startswith("."):
        yield causes.invalid(
            f"{path}.JSONPath", column["jsonPath"], "must be a simple json path starting with ."
        )


def _validate_selectable(path: str, version: Object, schema: Object) -> Causes:
    paths = [field["jsonPath"] for field in version.get("selectableFields", ())]
    if len(paths) > _MOST_SELECTABLE:
        yield causes.too_many(path, len(paths), _MOST_SELECTABLE)
    for index, text in enumerate(paths):
        field, steps = f"{path}[{index}].jsonPath", JsonPath(text).keys
        described = dig(schema, *(part for step in steps or () for part in ("properties", step)))
        if not steps or steps[0] == "metadata" or described is None:
            yield causes.invalid(field, text, "is an invalid path: it must name a field of the schema")
        elif described.get("type") not in ("string", "boolean", "integer"):
            yield causes.invalid(field, text, "must point to a field of type string, boolean or integer")
        elif text in paths[:index]:
            yield causes.duplicate(field, text)


def _validate_scale(path: str, scale: Object) -> Causes:
    for field, roots in (
        ("specReplicasPath", (".spec.",)),
        ("statusReplicasPath", (".status.",)),
        ("labelSelectorPath", (".spec.", ".status.")),
    ):
        if scale.get(field) == "" and len(roots) == 1:
            yield causes.required(f"{path}.{field}")
        elif scale.get(field) and not scale[field].startswith(roots):
            under = " or ".join(root.rstrip(".") for root in roots)
            yield causes.invalid(f"{path}.{field}", scale[field], f"should be a json path under {under}")
