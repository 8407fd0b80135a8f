"""Writes result.json, the replay files and the JUnit file."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from kubejam.explore.output import wording
from kubejam.explore.output.replay import Replay, paths_of
from kubejam.explore.output.report import write_report
from kubejam.explore.results import Outcome, Result
from kubejam.files import prepare_folder, write_atomically
from kubejam.terminal import printable

FORMAT = 1


def write_folder(folder: Path, result: Result, explored: Path | None) -> list[Path]:
    """Write everything that `--out` gets, and return the replay file of each finding."""
    findings = []
    replays = []
    for number, finding in enumerate(result.findings, 1):
        name = f"finding-{number}-{finding.plan.kind}.json"
        fault = result.sentences[finding.plan]
        difference = tuple(each.text for each in finding.differences)
        paths = paths_of(explored, folder)
        _write_json(
            folder / name, Replay(format=1, **paths, fault=fault, difference=difference, plan=finding.plan)
        )
        replays.append(folder / name)
        findings.append({"kind": finding.plan.kind, "replay": name, "difference": difference})
    summary = {"format": FORMAT, "plans": len(result.outcomes), "findings": findings}
    _write_json(folder / "result.json", summary)
    write_report(folder / "report.html", result, explored, replays)
    return replays


def write_junit(path: Path, result: Result, name: str) -> None:
    """Each plan is a test case. An undecided one is skipped, and an inconclusive whole is an error."""
    suite = Element("testsuite", name=printable(name), time=f"{result.seconds:.3f}")
    finding_of = {plan: finding for finding in result.findings for plan in finding.plans}
    for plan, outcome in result.outcomes.items():
        case = SubElement(suite, "testcase", classname=plan.kind, name=printable(result.sentences[plan]))
        if finding := finding_of.get(plan):
            failure = SubElement(case, "failure", message=printable(finding.differences[0].text))
            failure.text = "\n".join(map(printable, wording.explanation(result, finding).split("\n")))
        elif outcome is not Outcome.PASSED:
            SubElement(case, "skipped", message=wording.OUTCOMES[outcome])
    if result.is_inconclusive:
        case = SubElement(suite, "testcase", classname="exploration", name="The exploration is conclusive.")
        SubElement(case, "error", message=wording.headline(result))
    for attribute, tag in {
        "tests": "testcase",
        "failures": "failure",
        "errors": "error",
        "skipped": "skipped",
    }.items():
        suite.set(attribute, str(len(list(suite.iter(tag)))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    prepare_folder(path.parent)
    write_atomically(path, tostring(root, "utf-8", xml_declaration=True) + b"\n", 0o666)


def _write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n", 0o666)
