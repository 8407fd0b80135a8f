"""Random edits of an object. They follow from its OpenAPI schema alone, not from any server's rules."""

from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from kubejam_apiserver.resources import builtin

DROP = "<dropped>"

PLAUSIBLE = [
    "a",
    "web",
    "other",
    "example.com",
    "example.com/name",
    "/data",
    "192.0.2.77",
    "10.2.0.0/16",
    "5",
]
MALFORMED = [
    *[
        "Not Valid!",
        "UPPER",
        "under_score",
        "-dash",
        "dot.",
        "a.b",
        " padded ",
        "*",
        ".",
        "..",
        "../up",
        "a//b",
    ],
    *["a/b/c", "100%", "150%", "1.5", "9lives", "naïve", "a=b", "0.0.0.0", "127.0.0.1", "300.1.1.1"],
    *["2001:db8::1", "010.1.1.1", "10.2.0.9/16", "http://a.invalid/?q", "None"],
]
NUMBERS = [0, 1, 2, 7, 80, 101, 600, 30080, 70000]
QUANTITIES = ["0", "1", "3", "250m", "1500m", "0.0001", "1Mi", "3Gi", "1e3"]
TIMES = ["2020-01-02T03:04:05", "2040-01-02T03:04:05"]
SPECIAL_TYPES = ("Quantity", "IntOrString", "Time", "MicroTime", "RawExtension", "FieldsV1")
# These fields address the request or belong to the server, and other tests cover them.
SKIPPED = {("apiVersion",), ("kind",)} | {
    ("metadata", name)
    for name in ("namespace", "uid", "resourceVersion", "creationTimestamp", "managedFields", "selfLink")
}


class Edit(NamedTuple):
    operator: str
    path: tuple
    value: Any

    def __repr__(self):
        return f"{self.operator} {'.'.join(map(str, self.path))} = {str(self.value)[-150:]}"


class Node(NamedTuple):
    path: tuple
    value: Any
    schema: dict


@cache
def named_schema(type_name):
    short = type_name.rpartition(".")[2]
    return {"type": short} if short in SPECIAL_TYPES else builtin.schema(type_name)


def resolve(schema):
    type_name = builtin.referenced_type(schema)
    return named_schema(type_name) if type_name else schema


def walk(value, schema, path=()):
    """Yield every value in an object, the object itself first."""
    yield Node(path, value, schema)
    if schema["type"] == "array":
        children = [(index, item, schema["items"]) for index, item in enumerate(value)]
    elif schema["type"] == "object":
        described = schema.get("properties", {})
        children = [
            (k, v, described.get(k) or schema["additionalProperties"]) for k, v in sorted(value.items())
        ]
    else:
        return
    for key, item, item_schema in children:
        if item is not None and (*path, key) not in SKIPPED:
            yield from walk(item, resolve(item_schema), (*path, key))


def invent(rng, schema, depth=0):
    """Return a well-typed value that a user might have written."""
    schema = resolve(schema)
    match schema["type"]:
        case "object" if "properties" in schema:
            chance = min(0.5, 2 / len(schema["properties"])) if depth < 3 else 0
            return {
                name: invent(rng, field, depth + 1)
                for name, field in schema["properties"].items()
                if rng.random() < (0.9 if name in schema.get("required", ()) else chance)
            }
        case "object":
            key = rng.choice(["cpu", "memory", "storage", "app", "example.com/name"])
            return {key: invent(rng, schema["additionalProperties"], depth + 1)}
        case "array":
            return [invent(rng, schema["items"], depth + 1) for _ in range(rng.choice([1, 1, 2]))]
        case "string":
            return "AAEC" if schema.get("format") == "byte" else rng.choice(schema.get("enum", PLAUSIBLE))
    choices = {
        "boolean": [True, False],
        "integer": NUMBERS,
        "Quantity": QUANTITIES,
        "IntOrString": [0, 1, 80, "0%", "50%", "http"],
        "Time": [f"{time}Z" for time in TIMES],
        "MicroTime": [f"{time}.000000Z" for time in TIMES],
    }
    return rng.choice(choices.get(schema["type"], [{"a": 1}]))


def drop(rng, node, nodes):
    return node.path, DROP


def empty(rng, node, nodes):
    return node.path, type(node.value)()


def negative(rng, node, nodes):
    if node.schema["type"] in ("integer", "IntOrString", "Quantity"):
        return node.path, -1
    return None


def huge(rng, node, nodes):
    if node.schema["type"] == "string":
        return node.path, "a" * rng.choice([16, 64, 254, 1100])
    if node.schema["type"] == "array" and node.value:
        return node.path, node.value[:1] * rng.choice([9, 40])
    if node.schema["type"] in ("integer", "IntOrString", "Quantity"):
        return node.path, rng.choice([65536, 200_000, 2**31 - 1, 2**33])
    return None


def malformed(rng, node, nodes):
    if isinstance(node.value, str):
        return node.path, rng.choice(MALFORMED)
    if "additionalProperties" in node.schema:
        return (*node.path, rng.choice(MALFORMED)), invent(rng, node.schema["additionalProperties"])
    return None


def duplicated(rng, node, nodes):
    if node.schema["type"] == "array" and node.value:
        return node.path, [*node.value, rng.choice(node.value)]
    return None


def wrong_enum(rng, node, nodes):
    if "enum" in node.schema:
        return node.path, rng.choice([*node.schema["enum"], node.value.swapcase(), "Other"])
    return None


def swapped(rng, node, nodes):
    """Take the value of another field of the same type, or reverse a list."""
    if node.schema["type"] == "array":
        return (node.path, node.value[::-1]) if len(node.value) > 1 else None
    same_type = [n for n in nodes if n.schema["type"] == node.schema["type"] and n.path != node.path]
    others = [n for n in same_type if n.schema.get("properties") == node.schema.get("properties")]
    return (node.path, rng.choice(others).value) if others else None


def replaced(rng, node, nodes):
    return node.path, invent(rng, node.schema)


def added(rng, node, nodes):
    if "properties" in node.schema:
        absent = [
            n for n in node.schema["properties"] if not node.value.get(n) and (*node.path, n) not in SKIPPED
        ]
        if absent:
            name = rng.choice(absent)
            return (*node.path, name), invent(rng, node.schema["properties"][name])
    elif "additionalProperties" in node.schema:
        return node.path, node.value | invent(rng, node.schema)
    elif node.schema["type"] == "array":
        return node.path, node.value + invent(rng, node.schema)
    return None


OPERATORS = [
    drop,
    empty,
    negative,
    huge,
    malformed,
    duplicated,
    wrong_enum,
    swapped,
    replaced,
    added,
    added,
    added,
]


def choose_edit(rng, obj, type_name, *, in_status):
    """Return one edit. Nine in ten fall into the part of the object that the request is meant to write."""
    nodes = list(walk(obj, named_schema(type_name)))
    meant = [node for node in nodes if (node.path[:1] == ("status",)) == in_status]
    while True:
        operator = rng.choice(OPERATORS)
        candidates = meant if meant and rng.random() < 0.9 else nodes
        for node in rng.sample(candidates, len(candidates)):
            found = operator(rng, node, nodes)
            if found and found[0] not in ((), ("metadata",)):
                return Edit(operator.__name__, *found)


def apply_edits(obj, edits):
    """Return a copy of the object with the edits made."""
    obj = deepcopy(obj)
    for edit in edits:
        owner = obj
        for key in edit.path[:-1]:
            owner = owner[key]
        if edit.value == DROP:
            del owner[edit.path[-1]]
        else:
            owner[edit.path[-1]] = deepcopy(edit.value)
    return obj
