"""Parses label and field selectors, from query strings and from objects, and matches them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from kubejam_apiserver import names, status
from kubejam_wire.kube.objects import Object

_MAX_LENGTH = 64 << 10
_WORD = r"[^\s!=<>(),]"
_LABEL_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD}++)
      | (?P<key>{_WORD}++)\s*+(?:
            (?P<operator>==|!=|=|<|>)\s*+(?P<value>{_WORD}*+)
          | (?P<set_operator>in|notin)\s*+\((?P<values>[^!=<>()]*+)\)
        )?
    )\s*+(?:,(?!\s*\Z)|\Z)""",
    re.VERBOSE,
)
_ONE_EQUALITY = re.compile(r"([\w.]+)=([\w.-]*)")
_FIELD_TERM = re.compile(r"(?:\\.|[^,\\]|\\\Z)+", re.DOTALL)
_FIELD_PARTS = re.compile(r"(.*?)(!=|==|=)(.*)", re.DOTALL)
_FIELD_VALUE = re.compile(r"(?:\\[\\,=]|[^\\,=])*")
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, pairs: Mapping[str, str]) -> bool:
        value = pairs.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        sign = {"Gt": 1, "Lt": -1}.get(self.operator, 0)
        return len(self.values) == 1 and (int(value) - int(self.values[0])) * sign > 0


Requirements = tuple[Requirement, ...]


def all_hold(requirements: Requirements, pairs: Mapping[str, str] | None) -> bool:
    return all(requirement.holds(pairs or {}) for requirement in requirements)


def parse_labels(text: str) -> Requirements:
    _check_length(text)
    text = text.strip()
    requirements = []
    position = 0
    while position < len(text):
        term = _LABEL_TERM.match(text, position)
        if term is None:
            raise _bad_label(f"found '{text[position:][:60]}', expected key=value or key in (a,b)")
        requirements.append(_label_requirement(term))
        position = term.end()
    return tuple(requirements)


def _label_requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        requirement = Requirement(term["absent"], "DoesNotExist")
    elif term["operator"]:
        requirement = Requirement(term["key"], _OPERATORS[term["operator"]], (term["value"],))
    elif term["set_operator"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        requirement = Requirement(term["key"], _OPERATORS[term["set_operator"]], values)
    else:
        requirement = Requirement(term["key"], "Exists")
    for problem in names.qualified_name(requirement.key):
        raise _bad_label(f'key: Invalid value: "{requirement.key}": {problem}')
    for value in requirement.values:
        problems = names.label_value(value)
        if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(value):
            problems = ["for 'Gt', 'Lt' operators, the value must be an integer"]
        for problem in problems:
            raise _bad_label(f'values[0]: Invalid value: "{value}": {problem}')
    return requirement


def _bad_label(problem: str) -> status.StatusError:
    return status.bad_request(f"unable to parse requirement: {problem}")


def parse_fields(text: str, known: Collection[str]) -> Requirements:
    _check_length(text)
    if (simple := _ONE_EQUALITY.fullmatch(text)) and simple[1] in known:
        return (Requirement(simple[1], "In", (simple[2],)),)
    requirements = []
    for term in _FIELD_TERM.findall(text):
        parts = _FIELD_PARTS.fullmatch(term)
        if parts is None or not _FIELD_VALUE.fullmatch(parts[3]):
            raise status.bad_request(f"invalid selector: '{text}'; can't understand '{term}'")
        key, operator, value = parts.groups()
        if key not in known:
            choices = ", ".join(f'"{field}"' for field in known)
            raise status.bad_request(f"field label not supported: {key}; only {choices} are")
        value = re.sub(r"\\(.)", r"\1", value) if "\\" in value else value
        requirements.append(Requirement(key, _OPERATORS[operator], (value,)))
    return tuple(requirements)


def _check_length(text: str) -> None:
    if len(text) > _MAX_LENGTH:
        raise status.bad_request(f"a selector may not be longer than {_MAX_LENGTH} characters")


def from_expressions(expressions: Iterable[Object] | None) -> Requirements:
    return tuple(
        Requirement(e["key"], e["operator"], tuple(e.get("values") or ())) for e in expressions or ()
    )


def from_label_selector(selector: Object) -> Requirements:
    labels: Mapping[str, str] = selector.get("matchLabels") or {}
    equalities = tuple(Requirement(key, "In", (value,)) for key, value in labels.items())
    return equalities + from_expressions(selector.get("matchExpressions"))


def format_label_selector(selector: Object) -> str:
    terms = [(key, f"{key}={value}") for key, value in (selector.get("matchLabels") or {}).items()]
    for key, operator, values in from_expressions(selector.get("matchExpressions")):
        listed = f"{key} {operator.lower()} ({','.join(sorted(values))})"
        terms.append((key, {"Exists": key, "DoesNotExist": f"!{key}"}.get(operator, listed)))
    return ",".join(text for _, text in sorted(terms))
