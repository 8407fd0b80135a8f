"""The docs name every public flag, key and name, no flag that does not exist, and no page that is gone."""

import dataclasses
import re
from pathlib import Path

import click
import msgspec
import pytest

import kubejam
from kubejam.cli.app import app
from kubejam.load import profile
from kubejam.scenarios.table import SCENARIOS
from kubejam_apiserver.front.faults.table import KINDS
from kubejam_apiserver.front.journal.entry import Entry
from kubejam_apiserver.front.journal.match import OUTCOME_KEYS, REQUEST_KEYS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
OF_OTHER_PROGRAMS = {
    "--client",
    "--fault",
    "--image",
    "--name",
    "--raw",
    "--replicas",
    "--rm",
    "--volumes",
    "--wait",
    "--watch-cache",
}
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9](?![\w*-])"


def words(page):
    """Of what the page sets as code."""
    code = re.findall(r"`+([^`]+)`+", (ROOT / "docs" / page).read_text())
    return set(re.findall(r"[\w.-]*\w", " ".join(code)))


def flags(command):
    if isinstance(command, click.Group):
        return {flag for each in command.commands.values() if not each.hidden for flag in flags(each)}
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def test_the_flags_are_those_of_the_docs():
    text = "".join(page.read_text() for page in PAGES if page.name != "performance.md")
    documented = set(re.findall(FLAG, text))
    for ending in words("audit.md"):  # Those that two backends share are listed once.
        documented |= {f"--audit-{backend}-{ending}" for backend in ("log", "webhook")} & flags(app)
    assert documented | OF_OTHER_PROGRAMS == flags(app) | OF_OTHER_PROGRAMS


def test_every_name_of_a_cluster_is_documented():
    assert {name for name in dir(kubejam.Cluster) if not name.startswith("_")} - words("testing.md") == set()


def test_every_fault_and_key_is_documented():
    keys = {field.name for kind in KINDS.values() for field in dataclasses.fields(kind)}
    assert {*KINDS, *keys, *REQUEST_KEYS, *OUTCOME_KEYS, *Entry.__struct_fields__} - words(
        "faults.md"
    ) == set()


def test_every_key_of_a_profile_is_documented():
    sections = [each for each in vars(profile).values() if hasattr(each, "__struct_encode_fields__")]
    assert {key for each in sections for key in each.__struct_encode_fields__} - words("load.md") == set()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenarios_page_has_its_variants_and_settings(name):
    scenario = SCENARIOS[name]
    settings = {field.name for field in msgspec.structs.fields(scenario.settings)}
    assert settings.union(each.name for each in scenario.variants) - words(f"scenarios/{name}.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
