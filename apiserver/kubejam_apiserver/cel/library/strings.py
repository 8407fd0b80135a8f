"""Functions that search a string with a regular expression, or check it against a named format."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from kubejam_apiserver import formats, names
from kubejam_apiserver.cel.cost import spend
from kubejam_apiserver.cel.library.signatures import Functions
from kubejam_apiserver.cel.standard import pattern_for
from kubejam_apiserver.cel.values import NONE, Opaque, Optional


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    end = -1
    for match in islice(pattern_for(text, pattern).finditer(text), None if limit < 0 else limit):
        spend(1)
        # Go skips an empty match that touches the match before it.
        if match.end() > end:
            found.append(match.group())
        end = match.end()
    return found


def _prefix(rule: names.NameRule) -> names.NameRule:
    """Make the rule for a `generateName`, which may end with a dash."""
    return lambda text: rule(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _schema_format(name: str, problem: str) -> names.NameRule:
    return lambda text: [] if formats.has_format(text, name) else [problem]


def _check_uri(text: str) -> list[str]:
    try:
        formats.parse_request_uri(text)
    except ValueError as error:
        return [f'parse "{text}": {error}']
    return []


_RULES: dict[str, names.NameRule] = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
    "dns1123LabelPrefix": _prefix(names.dns_label),
    "dns1123SubdomainPrefix": _prefix(names.dns_subdomain),
    "dns1035LabelPrefix": _prefix(names.dns_1035_label),
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
    "uri": _check_uri,
    "uuid": _schema_format("uuid", "does not match the UUID format"),
    "byte": _schema_format("byte", "invalid base64"),
    "date": _schema_format("date", "invalid date"),
    "datetime": _schema_format("datetime", "invalid datetime"),
}


@dataclass(frozen=True, slots=True)
class _Format(Opaque):
    type_name = "kubernetes.NamedFormat"
    name: str

    def validate(self, text: str) -> Optional:
        problems = _RULES[self.name](text)
        return Optional(problems) if problems else NONE


def _constructor(name: str) -> Callable[[], _Format]:
    return lambda: _Format(name)


_FORMAT = _Format.type_name

FUNCTIONS: Functions = {
    "<string>.find(string) -> string": lambda text, pattern: "".join(_find_all(text, pattern, 1)),
    "<string>.findAll(string) -> list(string)": _find_all,
    "<string>.findAll(string, int) -> list(string)": _find_all,
    **{f"format.{name}() -> {_FORMAT}": _constructor(name) for name in _RULES},
    f"format.named(string) -> optional_type({_FORMAT})": lambda name: (
        Optional(_Format(name)) if name in _RULES else NONE
    ),
    f"<{_FORMAT}>.validate(string) -> optional_type(list(string))": _Format.validate,
}
