"""Pages for the tests of the report."""

from kubejam.report.model import Chart, Column, Line, Page, Table

HOSTILE = "</title></style><img src=x.png onerror=alert(1)>\"'&amp;{{7*7}}\x1b[31m\u202e" + "w" * 90


def page(text="text", columns=2, series=None, logarithmic=False):
    """`text` stands in every place that takes any."""
    styles = ("line", "limit", "band", "marks")
    lines = [Line(style, text, style) for style in styles]
    series = {key: [(0, 0), (30, 7), (60, 2)] for key in styles} if series is None else series
    return Page(
        title=text,
        verdict=text,
        summary=text,
        link=f"https://example.test/{text}",
        time_label=text,
        charts=[Chart(text, lines, "s", logarithmic)],
        columns=[Column(text, text, text, "bad", text, series)] * columns,
        tables=[Table(text, [text] * 8, [[text] * 8])],
        settings={text: text},
        command=["kubejam", text],
    )
