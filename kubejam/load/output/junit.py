"""A run as JUnit XML: a test suite for each variant, with a case for the run and for each threshold."""

from collections.abc import Sequence
from xml.etree import ElementTree as Xml

from kubejam.load.output.result import Finished
from kubejam.terminal import printable


def junit(runs: Sequence[Finished]) -> bytes:
    root = Xml.Element("testsuites")
    root.extend(map(_suite, runs))
    Xml.indent(root)
    document: bytes = Xml.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _suite(finished: Finished) -> Xml.Element:
    """A missed threshold is a failure. A run that proves nothing is an error, and skips its thresholds."""
    conclusion = finished.conclusion
    name = printable(f"kubejam load {finished.title}")
    suite = Xml.Element("testsuite", name=name, time=f"{conclusion.step.tally.seconds:.3f}")

    def add_case(title: str, outcome: str = "", message: str = "") -> None:
        case = Xml.SubElement(suite, "testcase", classname=name, name=printable(title))
        if outcome:
            Xml.SubElement(case, outcome, message=printable(message)).text = printable(message)

    conclusive = conclusion.verdict in ("passed", "missed")
    add_case("the run is conclusive", "" if conclusive else "error", conclusion.explanation)
    for check in conclusion.step.checks:
        outcome = "skipped" if not conclusive or check.excused else "" if check.held else "failure"
        add_case(f"{check.subject}: {check.statistic}", outcome, str(check))
    leftovers = finished.run.outcome.leftovers
    add_case("the cluster is cleaned up", "error" if leftovers else "", leftovers)
    for attribute, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    lines = map(printable, (conclusion.explanation, *finished.run.warnings))
    Xml.SubElement(suite, "system-out").text = "\n".join(lines)
    return suite
