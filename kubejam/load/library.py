"""Reads profiles from files or by name, and applies their variants and `--set`."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kubejam.load.profile import FORMAT, Profile
from kubejam_base.checking.assignments import assigned, parse_assignment, parse_place
from kubejam_base.checking.errors import Invalid, Place, shown, unknown
from kubejam_base.checking.files import naming_lines, only_document
from kubejam_base.checking.sections import read
from kubejam_base.documents import decode_text, parse_documents, read_text
from kubejam_base.errors import BadInput
from kubejam_wire.kube.objects import Object

READY = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.yaml"))}

_VARIANT_NAME = re.compile(r"[A-Za-z0-9][-_A-Za-z0-9.]{0,62}")
_MOST_VARIANTS = 20


class _Change(NamedTuple):
    place: Place
    value: Any
    origin: Place
    """Where a variant in the file makes the change. It is empty for `--set`."""


def read_profiles(
    source: str, assignments: Sequence[str] = (), chosen: Sequence[str] = ()
) -> dict[str, Profile]:
    """Return each chosen variant of a profile by its name. A profile without variants has the name "".

    `source` is a file, the name of a ready profile, or `-` for standard input.
    """
    with _blaming(()):
        from_flags = [_Change(*parse_assignment(assignment), ()) for assignment in assignments]
    text, source = _read_source(source)
    document = only_document(parse_documents(text, source), source)
    with naming_lines(text, source, document.line):
        base = dict(read(dict, document.value, "a profile"))
        _check_format(base)
        variants = _variants(base.pop("variants", None))
    for name in chosen:
        if name not in variants:
            raise unknown("variant", name, variants) if variants else BadInput(f"{source} has no variants")
    with naming_lines(text, source, document.line):
        return {
            name: _changed(base, [*variants.get(name, ()), *from_flags])
            for name in chosen or variants or [""]
        }


def read_profile(source: str) -> Profile:
    """Return a profile, or its first variant."""
    return next(iter(read_profiles(source).values()))


def parse_profile(document: Object, source: str) -> Profile:
    try:
        _check_format(document)
        return _changed(document, [])
    except Invalid as error:
        raise BadInput(f"{source}: {error}") from None


def write_profile(profile: Profile) -> Object:
    """Return the profile as JSON values, with its defaults filled in. `parse_profile` reads it back."""
    document: Object = msgspec.to_builtins(profile, enc_hook=lambda unit: unit.written())
    return document


def _read_source(source: str) -> tuple[str, str]:
    """Return the text, and the name for it in errors."""
    if source == "-":
        return decode_text(sys.stdin.buffer.read(), "standard input"), "standard input"
    if source in READY and not Path(source).is_file():
        return read_text(READY[source]), source
    if Path(source).exists():
        return read_text(Path(source)), source
    raise BadInput(f'there is no file or profile "{source}"; the ready ones are: {", ".join(READY)}')


def _check_format(document: Object) -> None:
    if "format" not in document:
        raise Invalid(f"the profile names no format; add `format: {FORMAT}`")
    if document["format"] != FORMAT:
        problem = f"this kubejam reads profiles of format {FORMAT}, not {shown(document['format'])}"
        raise Invalid(problem, ("format",))


def _variants(given: Any) -> dict[str, list[_Change]]:
    variants = read(dict[str, dict[str, Any] | None] | None, given, "variants") or {}
    if len(variants) > _MOST_VARIANTS:
        raise Invalid.at(("variants",), f"a profile can have at most {_MOST_VARIANTS}")
    changes: dict[str, list[_Change]] = {name: [] for name in variants}
    for name, keys in variants.items():
        twin = sum(other.lower() == name.lower() for other in variants) > 1
        if not _VARIANT_NAME.fullmatch(name) or twin or name.endswith((".json", ".html")):
            problem = "the name must suit a folder of its own; use letters, digits, - and _"
            raise Invalid.at(("variants", name), problem)
        for key, value in (keys or {}).items():
            with _blaming(origin := ("variants", name, key)):
                changes[name].append(_Change(parse_place(key), value, origin))
    return changes


def _changed(document: Object, changes: list[_Change]) -> Profile:
    for change in changes:
        with _blaming(change.origin):
            document = assigned(document, change.place, change.value)
    try:
        profile: Profile = read(Profile, document)
    except Invalid as error:
        for change in reversed(changes):
            if error.place and all(a == b for a, b in zip(error.place, change.place, strict=False)):
                with _blaming(change.origin):
                    raise
        raise
    return profile


@contextmanager
def _blaming(origin: Place) -> Iterator[None]:
    """Make an error point at the variant or the `--set` that caused it."""
    try:
        yield
    except Invalid as error:
        if not origin:
            raise BadInput(f"--set: {error}") from None
        raise Invalid(f"variant {origin[1]}: {error}", origin) from None
