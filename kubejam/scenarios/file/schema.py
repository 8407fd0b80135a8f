"""The JSON Schema of scenario files, made from the types that `reading` checks them with.

It lets an editor complete keys and mark wrong ones. How keys go together is left to `reading`.
"""

import enum
import types
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from kubejam.scenarios.file.measures import EVENT_STATISTICS, JOURNAL_KEYS, LEVEL_STATISTICS, read_match
from kubejam.scenarios.file.parts import read_release
from kubejam.scenarios.file.plan import Header, Plan
from kubejam.scenarios.file.reading import WHOLE_VALUE
from kubejam.scenarios.file.steps import read_rule_keys
from kubejam.scenarios.file.values import read_amount, read_time
from kubejam_apiserver.front.faults.table import KINDS
from kubejam_base.checking.sections import declared, keys
from kubejam_kubelet.releases import RELEASES

Schema = dict[str, Any]

_SETTING = {"$ref": "#/$defs/setting"}
_PLAIN: dict[Any, Schema] = {
    Any: {},
    bool: {"type": "boolean"},
    dict: {"type": "object"},
    float: {"type": "number"},
    int: {"type": "integer"},
    str: {"type": "string"},
    type(None): {"type": "null"},
}


def scenario_schema() -> bytes:
    sections: Schema = {"setting": {"type": "string", "pattern": f"^{WHOLE_VALUE.pattern}$"}}
    header, plan = (_section(each, sections) for each in (Header, Plan))
    sections["Measure"]["properties"]["statistic"] = _or_setting(
        {"enum": list(dict.fromkeys((*EVENT_STATISTICS, *LEVEL_STATISTICS)))}
    )
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A kubejam scenario, format 1",
        **_mapping(header["properties"] | plan["properties"], header["required"] + plan["required"]),
        "$defs": sections,
    }
    return msgspec.json.format(msgspec.json.encode(whole), indent=1) + b"\n"


def _schema(kind: Any, sections: Schema) -> Schema:
    origin = get_origin(kind)
    parts = get_args(kind)
    if origin is Annotated:
        note = parts[1]
        if not isinstance(note, msgspec.Meta):
            return _of_reader(note)
        bounds = {"minimum": note.ge, "maximum": note.le}
        return _PLAIN[parts[0]] | {key: bound for key, bound in bounds.items() if bound is not None}
    if origin in (Union, types.UnionType):
        return {"anyOf": [_schema(part, sections) for part in parts]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (tuple, list):
        return {"type": "array", "items": _or_setting(_schema(parts[0], sections))}
    if origin is dict:
        return {"type": "object", "additionalProperties": _or_setting(_schema(parts[1], sections))}
    if kind in _PLAIN:
        return _PLAIN[kind]
    if issubclass(kind, enum.Enum):
        return {"enum": [member.value for member in kind]}
    if kind.__name__ not in sections:
        sections[kind.__name__] = _section(kind, sections)
    return {"$ref": f"#/$defs/{kind.__name__}"}


def _section(kind: type, sections: Schema) -> Schema:
    fields = declared(kind)
    properties = {key: _or_setting(_schema(each, sections)) for key, (each, _) in fields.items()}
    return _mapping(properties, [key for key, (_, required) in fields.items() if required])


def _of_reader(reader: Any) -> Schema:
    """A reader is a function, so what it takes is stated here. Any other reader accepts every value."""
    match = _mapping({key: {} for key in (*JOURNAL_KEYS, "query")}, [])
    rules = [
        _mapping({"fault": {"const": name}, "format": {"const": 1}} | {k: {} for k in keys(kind)}, ["fault"])
        for name, kind in KINDS.items()
    ]
    numbers = [float(name) for name in RELEASES if name.count(".") == 1]
    known: dict[Any, Schema] = {
        read_time: {"type": ["string", "number", "array"]},
        read_amount: {"type": ["string", "number"]},
        read_release: {"enum": [*RELEASES, *(f"v{name}" for name in RELEASES), *numbers]},
        read_match: match,
        read_rule_keys: {"anyOf": rules},
    }
    return known.get(reader, {})


def _mapping(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _or_setting(schema: Schema) -> Schema:
    if schema in ({}, _PLAIN[str]):
        return schema
    return {"anyOf": [*schema.get("anyOf", [schema]), _SETTING]}
