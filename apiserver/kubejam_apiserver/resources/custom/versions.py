"""Checks the versions of a definition: their schemas, columns, selectable fields and subresources."""

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.custom.places import resolve_field_path
from kubejam_apiserver.resources.custom.structural import validate_schema
from kubejam_apiserver.resources.kinds.metadata import check_syntax
from kubejam_wire.kube.objects import Object, dig

_COLUMN_TYPES = ("boolean", "date", "integer", "number", "string")
_COLUMN_FORMATS = ("byte", "date", "date-time", "double", "float", "int32", "int64", "password")
_MOST_SELECTABLE = 8
_LONGEST_WARNING = 256


def validate_versions(versions: list[Object]) -> Causes:
    listed = [version["name"] for version in versions]
    for index in range(len(versions)):
        yield from _validate_version(versions, index)
    if len(set(listed)) < len(listed):
        yield causes.invalid("spec.versions", listed, "must contain unique version names")
    if sum(version["storage"] for version in versions) != 1:
        yield causes.invalid(
            "spec.versions", listed, "must have exactly one version marked as storage version"
        )


def _validate_version(versions: list[Object], index: int) -> Causes:
    version = versions[index]
    own = f"spec.versions[{index}]"

    def path(field: str, shared_name: str = "") -> str | None:
        """The real server checks what all versions have alike only once, as a field of the spec."""
        if any(other.get(field) != version.get(field) for other in versions):
            return f"{own}.{field}"
        return None if index else f"spec.{shared_name or field}"

    yield from check_syntax(f"{own}.name", version["name"], names.dns_1035_label)
    yield from _validate_warning(f"{own}.deprecationWarning", version)
    schema = dig(version, "schema", "openAPIV3Schema")
    if schema is None:
        yield causes.required(f"{own}.schema.openAPIV3Schema")
        return
    if field := path("schema", "validation"):
        has_status = "status" in version.get("subresources", {})
        yield from validate_schema(f"{field}.openAPIV3Schema", schema, has_status=has_status)
    if (field := path("subresources")) and (scale := dig(version, "subresources", "scale")):
        yield from _validate_scale(f"{field}.scale", scale)
    if field := path("additionalPrinterColumns"):
        for position, column in enumerate(version.get("additionalPrinterColumns", ())):
            yield from _validate_column(f"{field}[{position}]", column)
    yield from _validate_selectable(path("selectableFields") or "spec.selectableFields", version, schema)


def _validate_warning(field: str, version: Object) -> Causes:
    if (warning := version.get("deprecationWarning")) is None:
        return
    if not version.get("deprecated"):
        yield causes.invalid(field, warning, "can only be set for deprecated versions")
    elif len(warning.encode()) > _LONGEST_WARNING:
        yield causes.invalid(field, warning, f"must be <= {_LONGEST_WARNING} characters long")
    elif not warning:
        yield causes.invalid(field, warning, "must not be an empty string")
    elif not warning.isprintable():
        yield causes.invalid(field, warning, "must only contain printable UTF-8 characters")


def _validate_column(path: str, column: Object) -> Causes:
    if not column["name"]:
        yield causes.required(f"{path}.name")
    if not column["type"]:
        yield causes.required(f"{path}.type", f"must be one of {','.join(_COLUMN_TYPES)}")
    for field, choices in (("type", _COLUMN_TYPES), ("format", _COLUMN_FORMATS)):
        if column.get(field) and column[field] not in choices:
            yield causes.invalid(f"{path}.{field}", column[field], f"must be one of {','.join(choices)}")
    if not column["jsonPath"]:
        yield causes.required(f"{path}.JSONPath")
    elif not column["jsonPath"].startswith("."):
        yield causes.invalid(
            f"{path}.JSONPath", column["jsonPath"], "must be a simple json path starting with ."
        )


def _validate_selectable(path: str, version: Object, schema: Object) -> Causes:
    seen = set()
    for index, selectable in enumerate(version.get("selectableFields", ())):
        field = f"{path}[{index}].jsonPath"
        if not (text := selectable["jsonPath"]):
            yield causes.required(field)
            continue
        try:
            if "[" in text:
                raise ValueError("array notation is not allowed")
            described, _ = resolve_field_path(schema, text)
        except ValueError as error:
            yield causes.invalid(field, text, f"is an invalid path: {error}")
            continue
        if text.split(".")[1] == "metadata":
            yield causes.invalid(field, text, "must not point to fields in metadata")
        if described.get("type") not in ("string", "boolean", "integer"):
            problem = "Enum string fields and strings with formats are allowed."
            yield causes.invalid(
                field, text, f"must point to a field of type string, boolean or integer. {problem}"
            )
        if text in seen:
            yield causes.duplicate(field, text)
        seen.add(text)
    if len(seen) > _MOST_SELECTABLE:
        yield causes.too_many(path, len(seen), _MOST_SELECTABLE)


def _validate_scale(path: str, scale: Object) -> Causes:
    for field, roots, wording in (
        ("specReplicasPath", (".spec.",), ".spec"),
        ("statusReplicasPath", (".status.",), ".status"),
        ("labelSelectorPath", (".spec.", ".status."), "either .spec or .status"),
    ):
        if not (text := scale.get(field)):
            if len(roots) == 1:
                yield causes.required(f"{path}.{field}")
        elif not text.startswith("."):
            yield causes.invalid(f"{path}.{field}", text, "must be a simple json path starting with .")
        elif not text.startswith(roots):
            yield causes.invalid(f"{path}.{field}", text, f"should be a json path under {wording}")
