"""Reads a scenario file, and makes the plan of each variant from it.

A value of the form `$name` stands for a setting. A wrong value is reported where it came from, which
is the line of its setting or of its variant's `set`, or `--set`.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kubejam.scenarios.file.plan import Header, Plan
from kubejam.scenarios.file.references import IN_TEXT, check_references, located
from kubejam.scenarios.model import setting_text
from kubejam_base.checking import values
from kubejam_base.checking.assignments import assigned, parse_place
from kubejam_base.checking.errors import Invalid, Place, unknown
from kubejam_base.checking.files import naming_lines, only_document
from kubejam_base.checking.sections import keys, read
from kubejam_base.documents import parse_documents
from kubejam_base.errors import BadInput

WHOLE_VALUE = re.compile(r"\$([a-z][a-z0-9_]*)")

_MOST_VALUES = 1_000_000


class ScenarioFile:
    def __init__(self, text: str, source: str) -> None:
        """`source` is the path of the file. It is named in errors, and other paths are relative to it."""
        self.text = text
        self.source = source
        self.folder = Path(source).parent
        document = only_document(parse_documents(text, source, _MOST_VALUES), source)
        self._first_line = document.line
        with naming_lines(text, source, document.line):
            given = read(values.mapping, document.value)
            own = keys(Header)
            self.header: Header = read(Header, {key: given[key] for key in own if key in given})
            self._body = {key: value for key, value in given.items() if key not in own}
            for key in self._body:
                if key not in keys(Plan):
                    raise Invalid(str(unknown("key", key, [*own, *keys(Plan)])), (key,))

    @contextmanager
    def plan(self, variant: str, settings: Mapping[str, Any]) -> Iterator[Plan]:
        """Yield a variant's checked plan. An `Invalid` that is raised in the block gets its line too."""
        index = [each.name for each in self.header.variants].index(variant)
        draft = _Draft(self.header, settings)
        with naming_lines(self.text, self.source, self._first_line), draft.tracing_origins():
            plan: Plan = read(Plan, draft.of_variant(index, self._body))
            check_references(plan, self.folder)
            yield plan


class _Draft:
    """Puts a variant's changes and the settings into the file, and remembers where each came from."""

    def __init__(self, header: Header, settings: Mapping[str, Any]) -> None:
        self._header = header
        self._settings = dict(settings)
        self._from_flag = {name for name in settings if settings[name] != header.settings[name]}
        self._origins: dict[Place, Place] = {}

    def of_variant(self, index: int, body: Any) -> Any:
        for key, value in self._header.variants[index].set.items():
            origin = ("variants", index, "set", key)
            if key in self._settings:
                self._settings[key] = self._fill(value, origin)
                self._origins["settings", key] = origin
                continue
            with located(*origin):
                place = parse_place(key)
                if place[0] not in keys(Plan):
                    raise unknown("setting or section", place[0], [*self._settings, *keys(Plan)])
                body = assigned(body, place, value)
            self._origins[place] = origin
        return self._fill(body, ())

    @contextmanager
    def tracing_origins(self) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            place = error.place
            seen = set()
            while (origin := self._origin(place)) and origin not in seen:
                seen.add(place := origin)
            if place[:1] == ("settings",) and place[1] in self._from_flag:
                raise BadInput(f"--set {place[1]}: {error}") from None
            raise Invalid(str(error), place) from None

    def _origin(self, place: Place) -> Place | None:
        found = (self._origins.get(place[:length]) for length in range(len(place), 0, -1))
        return next(filter(None, found), None)

    def _fill(self, value: Any, place: Place) -> Any:
        settings = self._settings
        if isinstance(value, dict):
            return {key: self._fill(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, (*place, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if not (whole := WHOLE_VALUE.fullmatch(value)):
            return IN_TEXT.sub(lambda at: setting_text(settings.get(at[1], at[0])), value)
        if whole[1] not in settings:
            problem = unknown("setting", whole[1], settings) if settings else "the file has no settings"
            raise Invalid.at(place, str(problem))
        self._origins[place] = ("settings", whole[1])
        return settings[whole[1]]
