"""Mistakes in the file."""

import pytest

from kubejam.explore.spec import load_spec
from kubejam_base.errors import BadInput
from tests.explore.exploring import explore

GOOD = "format: 1\ncontroller: [python, widgets.py]\nworkload:\n  - run: [sleep, 0]\n"


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (GOOD.replace("format: 1", "format: 2"), 1, "format must be 1"),
        (GOOD.replace("[python, widgets.py]", "python widgets.py"), 2, "a program and its arguments"),
        (GOOD + "  - aply: a.yaml\n", 5, 'did you mean "apply"'),
        (GOOD + "  - {apply: a.yaml, delete: a.yaml}\n", 5, "exactly one of the keys"),
        (GOOD + "  - apply: absent.yaml\n", 5, "absent.yaml"),
        (GOOD + "cluster: {node: 2}\n", 5, 'did you mean "nodes"'),
        (GOOD + "cluster: {nodes: -1}\n", 5, "nodes must be"),
        (GOOD + "ignore: [{}]\n", 5, "at least one of the keys"),
        (GOOD + "budget: 0\n", 5, "more than 0"),
        (GOOD + "service_account: a/b/c\n", 5, "does not name a ServiceAccount"),
        (GOOD.partition("\n  -")[0] + " []\n", 3, "at least one step"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, line, problem):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(BadInput) as raised:
        load_spec(tmp_path / "spec.yaml")
    assert problem in str(raised.value) and f"line {line}" in str(raised.value)


def test_a_bad_file_exits_with_2(tmp_path):
    run = explore(tmp_path / "absent.yaml")
    assert run.returncode == 2 and "absent.yaml" in run.stderr
