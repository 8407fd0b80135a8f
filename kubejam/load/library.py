"""Profiles from files, and the ready ones by name."""

import re
import sys
from pathlib import Path
from typing import Any, get_args

import msgspec

from kubejam.load.profile import FORMAT, Profile
from kubejam.load.units import Bytes, Seconds
from kubejam_base.documents import decode_text, parse_documents, read_text
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object

READY = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.yaml"))}


def read_profile(source: str) -> Profile:
    """`source` is a file, the name of a ready profile, or `-` for standard input."""
    if source == "-":
        source = "standard input"
        text = decode_text(sys.stdin.buffer.read(), source)
    elif source in READY and not Path(source).is_file():
        text = read_text(READY[source])
    elif Path(source).exists():
        text = read_text(Path(source))
    else:
        raise BadInput(f'there is no file or profile "{source}"; the ready ones are: {", ".join(READY)}')
    documents = parse_documents(text, source)
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        raise BadInput(f"{source}: a profile is one mapping that starts with `format: {FORMAT}`")
    return parse_profile(documents[0].value, source)


def parse_profile(document: Object, source: str) -> Profile:
    if "format" not in document:
        raise BadInput(f"{source}: the profile names no format; add `format: {FORMAT}`")
    if document["format"] != FORMAT:
        raise BadInput(
            f"{source}: this kubejam reads profiles of format {FORMAT}, not {document['format']!r}"
        )
    try:
        return msgspec.convert(document, Profile, dec_hook=_parse_unit)
    except msgspec.ValidationError as error:
        raise BadInput(f"{source}: {_explain(str(error))}") from None


def write_profile(profile: Profile) -> Object:
    """With its defaults filled in. `parse_profile` reads it back."""
    document: Object = msgspec.to_builtins(profile, enc_hook=lambda unit: unit.written())
    return document


def _parse_unit(unit: type[Seconds | Bytes], value: object) -> Seconds | Bytes:
    return unit.parse(value)


def _explain(message: str) -> str:
    problem, _, place = message.partition(" - at `$")
    place = place.strip(".`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        problem = f'there is no key "{unknown[1]}"; the keys are: {", ".join(_keys(place))}'
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        problem = f'the key "{missing[1]}" is missing'
    return f"{place}: {problem}" if place else problem


def _keys(place: str) -> list[str]:
    """Of the section at a place such as `requests[0]`."""
    section: Any = Profile
    for name in re.findall(r"[a-z_]+", place):
        declared = next(field.type for field in msgspec.structs.fields(section) if field.name == name)
        section = (*get_args(declared), declared)[0]
    return [field.encode_name for field in msgspec.structs.fields(section)]
