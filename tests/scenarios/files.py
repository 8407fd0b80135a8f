"""Scenario files for tests."""

import textwrap

MEASURED = """\
measures:
  nodes: {objects: {resource: nodes}}
verdict:
  incident: {when: {nodes: {above: 99}}}
"""


def scenario_file(folder, body, ending=MEASURED):
    """Write a file whose body begins on line 3."""
    path = folder / "mine.yaml"
    path.write_text(f"format: 1\nduration: 1m\n{textwrap.dedent(body).strip()}\n{ending}")
    return path


def measuring(measures, incident):
    lines = "".join(f"  {name}: {measure}\n" for name, measure in measures.items())
    return f"measures:\n{lines}verdict:\n  incident: {{when: {incident}}}\n"
