"""Checks a value against a declared type, and builds that type from it.

| Declared as                        | Takes                                                    |
|------------------------------------|----------------------------------------------------------|
| `int`, `float`, `str`, `bool`      | that type; a `float` takes whole numbers too             |
| `Annotated[int, Meta(ge=1, le=9)]` | a number within the bounds                               |
| `Annotated[T, reader]`             | whatever the reader takes (see `values`)                 |
| `Literal[...]`, an Enum            | one of its values                                        |
| `tuple[T, ...]`, `list[T]`         | a list                                                   |
| `dict[str, T]`                     | a mapping with any keys                                  |
| a Struct, a dataclass              | a mapping of its fields; a null counts as a key left out |
| `A | B`                            | the first alternative that fits                          |

A `__post_init__` checks how the fields of a section go together. It raises ValueError or BadInput,
or `Invalid.at(("key",), ...)` to point at one of its keys.
"""

import dataclasses
import enum
import types
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec

from kubejam_base.checking import values
from kubejam_base.checking.errors import Invalid, Place, WrongType, place_name, shown, unknown
from kubejam_base.errors import BadInput

_READERS: dict[Any, values.Reader] = {
    Any: lambda value: value,
    bool: values.truth,
    dict: values.mapping,
    float: values.number(),
    int: values.whole(None, None),
    str: values.text,
}


class _Field(NamedTuple):
    attribute: str
    kind: Any
    required: bool


def read(kind: Any, value: Any, *place: str | int) -> Any:
    """Return `value` as a `kind`, which is a type or a reader. Errors start with the name of `place`."""
    try:
        return _read(kind, value, place)
    except ValueError as wanted:
        message = f"{place_name(place) or 'it'} must be {wanted}, not {shown(value)}"
        raise Invalid(message, place, wrong_type=isinstance(wanted, WrongType)) from None


def keys(section: type) -> list[str]:
    """Return the keys of a Struct or a dataclass, as users write them."""
    return list(_fields(section))


def declared(section: type) -> dict[str, tuple[Any, bool]]:
    """Return the type or reader of each key of a section, and whether the key is required."""
    return {name: (field.kind, field.required) for name, field in _fields(section).items()}


def _read(kind: Any, value: Any, place: Place) -> Any:
    origin = get_origin(kind)
    parts = get_args(kind)
    if origin is Annotated:
        return _read(_annotated_reader(*parts[:2]), value, place)
    if origin in (Union, types.UnionType):
        return _read_union(parts, value, place)
    if origin is Literal:
        return _choose({choice: choice for choice in parts}, value)
    if origin in (tuple, list):
        if not isinstance(value, list | tuple):
            raise WrongType("a list")
        return origin(read(parts[0], item, *place, index) for index, item in enumerate(value))
    if origin is dict:
        return {name: read(parts[1], item, *place, name) for name, item in values.mapping(value).items()}
    if kind in _READERS:
        return _READERS[kind](value)
    if not isinstance(kind, type):
        return kind(value)
    if issubclass(kind, enum.Enum):
        return _choose({member.value: member for member in kind}, value)
    return _read_section(kind, value, place)


def _annotated_reader(kind: Any, note: Any) -> Any:
    if not isinstance(note, msgspec.Meta):
        return note
    if note.gt is not None or note.lt is not None or kind not in (int, float):
        raise TypeError(f"{note} on {kind} is not supported; use ge and le on numbers, or a reader")
    bounded: Any = values.whole if kind is int else values.number
    return bounded(note.ge, note.le)


def _read_union(alternatives: tuple[Any, ...], value: Any, place: Place) -> Any:
    if value is None and type(None) in alternatives:
        return None
    failures = []
    for alternative in alternatives:
        if alternative is not type(None):
            try:
                return _read(alternative, value, place)
            except ValueError as failure:
                failures.append(failure)
    error = WrongType if all(isinstance(failure, WrongType) for failure in failures) else ValueError
    raise error(", or ".join(map(str, failures)))


def _choose(choices: Mapping[Any, Any], value: Any) -> Any:
    for written, meaning in choices.items():
        if type(written) is type(value) and written == value:
            return meaning
    names = ", ".join(map(str, choices))
    raise ValueError(f"one of {names}" if len(choices) > 1 else names)


def _read_section(section: type, value: Any, place: Place) -> Any:
    fields = _fields(section)
    found = {}
    for name, item in values.mapping(value).items():
        if name not in fields:
            error = Invalid.at(place, str(unknown("key", name, fields)))
            error.place = (*place, name)
            raise error
        if item is not None:
            found[fields[name].attribute] = read(fields[name].kind, item, *place, name)
    for name, field in fields.items():
        if field.required and field.attribute not in found:
            raise Invalid.at(place, f'the key "{name}" is missing')
    try:
        return section(**found)
    except (ValueError, BadInput) as error:
        if isinstance(error, Invalid) and error.place:
            prefix = f"{place_name(place)}." if place else ""
            raise Invalid(f"{prefix}{error}", (*place, *error.place)) from None
        raise Invalid.at(place, str(error)) from None


@cache
def _fields(section: Any) -> dict[str, _Field]:
    if issubclass(section, msgspec.Struct):
        return {f.encode_name: _Field(f.name, f.type, f.required) for f in msgspec.structs.fields(section)}
    return {
        field.name: _Field(
            field.name,
            field.metadata.get("read") or get_type_hints(section, include_extras=True)[field.name],
            field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING,
        )
        for field in dataclasses.fields(section)
        if field.init
    }
