"""A `Page` as one HTML file, with no script and nothing to fetch."""

import re
import shlex
from itertools import zip_longest
from pathlib import Path

import jinja2
from markupsafe import Markup

from kubejam.files import write_atomically
from kubejam.report.axes import tick_label
from kubejam.report.model import Page, Table
from kubejam.report.plots import SIDE, plot, shared_time
from kubejam.terminal import printable

_MOST_ACROSS = 7
_LONGEST_FIGURE = 24


def write_report(path: Path, page: Page) -> None:
    write_atomically(path, render(page).encode(), 0o666)


def make_environment(*packages: str) -> jinja2.Environment:
    """Return an environment that keeps text as text. It finds the templates here and in the packages."""
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in ("kubejam.report", *packages)]),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(page: Page) -> str:
    environment = make_environment()
    environment.filters |= {
        "tick": tick_label,
        "column_kinds": _column_kinds,
        "percent": lambda share: f"{share:.2%}",
    }
    time = shared_time(page.columns)
    return environment.get_template("report.html").render(
        page=page,
        verdict=_toned(page),
        time=time,
        plots=[plot(chart, page.columns, time) for chart in page.charts],
        across=min(max(len(page.columns), 1), _MOST_ACROSS),
        side=SIDE,
        command=shlex.join(page.command),
    )


def _toned(page: Page) -> list[tuple[str, str]]:
    """Split the verdict into words, so that a variant's name, often a plain word, can take its colour."""
    tones = {column.name: column.tone for column in page.columns if len(page.columns) > 1}
    return [(piece, tones.get(piece, "")) for piece in re.split(r"([,;.]?(?: |$))", page.verdict) if piece]


def _column_kinds(table: Table) -> list[str]:
    """Return the CSS class of each column. Figures line up on the right, and prose wraps."""
    columns = zip_longest([""] * len(table.header), *table.rows, fillvalue="")
    return ["prose" if max(map(len, cells)) > _LONGEST_FIGURE else "" for cells in columns]


def _as_text(value: object) -> object:
    """Make control and direction characters visible, because HTML escaping lets them through."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
