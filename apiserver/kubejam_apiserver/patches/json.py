"""Applies a JSON merge patch (RFC 7386) or a JSON Patch (RFC 6902)."""

from typing import Any

import msgspec

from kubejam_apiserver import status
from kubejam_wire.kube.objects import Object

MAX_OPERATIONS = 10_000
_MAX_COPIED_BYTES = 3 << 20


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def json_patch(target: Object, operations: list[Object]) -> Any:
    """Return the patched object. This may change `target` in place."""
    import jsonpatch
    import jsonpointer

    if len(operations) > MAX_OPERATIONS:
        raise status.too_large(
            f"The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {len(operations)}"
        )
    copied = 0
    result = target
    for number, operation in enumerate(operations):
        try:
            if operation.get("op") == "copy":  # Each copy could double the object.
                source = jsonpointer.resolve_pointer(result, operation["from"])
                copied += len(msgspec.json.encode(source))
                if copied > _MAX_COPIED_BYTES:
                    raise status.too_large(f"a JSON patch may copy {_MAX_COPIED_BYTES} bytes")
            if operation.get("op") in ("replace", "test") and operation["path"]:
                # Go's library reads a key that is absent from an object as null.
                parent, key = jsonpointer.JsonPointer(operation["path"]).to_last(result)
                if isinstance(parent, dict) and key not in parent:
                    if operation["op"] == "replace":
                        parent[key] = None
                    elif operation.get("value") is None:
                        continue
            result = jsonpatch.apply_patch(result, [operation], in_place=True)
        except (
            jsonpatch.JsonPatchException,
            jsonpointer.JsonPointerException,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            RecursionError,
        ) as error:
            problem = f"operation {number} of the JSON patch does not apply: {str(error)[:200]}"
            raise status.StatusError(422, "Invalid", problem, {}) from None
    return result
