"""The one validator of users' input."""

import enum
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from msgspec import Meta, Struct

from kubejam_base.checking import values
from kubejam_base.checking.assignments import assigned, parse_assignment
from kubejam_base.checking.errors import Invalid
from kubejam_base.checking.files import read_file
from kubejam_base.errors import BadInput


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Step:
    name: str
    after: float = values.key(values.seconds, 0.0)
    colour: Colour = Colour.RED

    def __post_init__(self):
        if self.name == "late" and not self.after:
            raise Invalid.at(("after",), "a late step needs it")


class Plan(Struct, rename="camel"):
    steps: tuple[Step, ...]
    most_tries: Annotated[int, Meta(ge=1, le=9)] = 1
    mode: Literal["fast", "safe"] | None = None
    weights: dict[str, float] = {}


GOOD = """\
# A comment.
steps:
  - name: first
    after: 1m30s
  - name: second
    colour: blue
mostTries: 3
mode:
weights: {a: 1}
"""


def test_a_file_becomes_its_declared_types():
    steps = Step("first", 90.0), Step("second", 0.0, Colour.BLUE)
    assert read_file(Plan, GOOD, "p.yaml") == Plan(steps, 3, None, {"a": 1})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3\n", "0\n", "line 7: mostTries must be a whole number from 1 to 9, not 0"),
        ("3\n", "true\n", "line 7: mostTries must be a whole number from 1 to 9, not true"),
        ("mostTries", "mostTrys", 'line 7: there is no key "mostTrys" (did you mean "mostTries"?); choose'),
        ("1m30s", "soon", "line 4: steps[0].after must be a duration such as 500ms"),
        ("blue", "Blue", 'line 6: steps[1].colour must be one of red, blue, not "Blue"'),
        ("name: second", "after: 1", 'line 5: steps[1]: the key "name" is missing'),
        ("second", "late", "line 5: steps[1].after: a late step needs it"),
        ("mode:", "mode: [1]", "line 8: mode must be one of fast, safe, not [1]"),
        ("{a: 1}", "{a: x}", 'line 9: weights.a must be a number, not "x"'),
        (GOOD, "[1]", "line 1: it must be a mapping, not [1]"),
        (GOOD, '{\n\t"steps": [],\n\t"mode": 1\n}', "line 3: mode must be one of"),
        (GOOD, f"{GOOD}---\n{GOOD}", "must hold one document, but it holds 2"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(old, new, message):
    with pytest.raises(BadInput, match=r"^p\.yaml") as refusal:
        read_file(Plan, GOOD.replace(old, new), "p.yaml")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("assignment", "changed"),
    [
        ("a[1].b=2.5", {"a": [0, {"b": 2.5}]}),
        ("a.0={x: 1}", {"a": [{"x": 1}, {"b": 1}]}),
        ("c.d=app=web,tier in (a)", {"a": [0, {"b": 1}], "c": {"d": "app=web,tier in (a)"}}),
        ("a=null", {"a": None}),
        ("a=*", {"a": "*"}),
    ],
)
def test_an_assignment_changes_a_copy(assignment, changed):
    document = {"a": [0, {"b": 1}]}
    assert assigned(document, *parse_assignment(assignment)) == changed
    assert document == {"a": [0, {"b": 1}]}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("a", "no value"),
        ("a..b=1", "not a key"),
        ("a[2]=1", "a has no entry 2"),
        ("a.b=1", r"as in a\[0\].b"),
    ],
)
def test_an_assignment_that_leads_nowhere_says_so(assignment, message):
    with pytest.raises(BadInput, match=message):
        assigned({"a": [0]}, *parse_assignment(assignment))
