"""The docs name every public flag, key and name, no flag that does not exist, and no page that is gone."""

import dataclasses
import re

import click
import msgspec
import pytest

import kubejam
from kubejam.cli.app import app
from kubejam.load import profile
from kubejam.scenarios.table import SCENARIOS
from kubejam_apiserver.controllers.table import CONTROLLERS
from kubejam_apiserver.front.faults.table import KINDS
from kubejam_apiserver.front.journal.entry import Entry
from kubejam_apiserver.front.journal.match import OUTCOME_KEYS, REQUEST_KEYS
from tests.docs.pages import PAGES, ROOT, blocks, examples, inline_code, title

FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9](?![\w*-])"
# The arguments of a kubejam command end where another command begins, or at a bare `--`.
KUBEJAM_COMMAND = r"(?:^|[\s(])kubejam ((?:(?! -- )[^|&;#\n])*)"


def words(*pages):
    """Return the words that the pages set as code."""
    code = [text for page in pages for text in (*inline_code(page), *(b.text for b in blocks(page)))]
    return set(re.findall(r"\w+", " ".join(code))) | set(re.findall(r"[\w.-]*\w", " ".join(code)))


def flags(command):
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    commands = command.commands.values() if isinstance(command, click.Group) else ()
    return {flag for flag in own if flag.startswith("--")}.union(
        *(flags(c) for c in commands if not c.hidden)
    )


def flags_given_as_kubejams(page):
    """A flag is kubejam's if it follows the word `kubejam`, or if no program stands before it."""
    spans = inline_code(page)
    scripts = [block.text.replace("\\\n", " ") for block in blocks(page) if block.language == "sh"]
    arguments = re.findall(KUBEJAM_COMMAND, "\n".join(spans + scripts), re.MULTILINE)
    return set(re.findall(FLAG, " ".join(arguments + [span for span in spans if span.startswith("-")])))


def test_every_flag_is_documented():
    documented = set().union(*map(flags_given_as_kubejams, PAGES))
    for ending in words(ROOT / "docs/audit.md"):  # The flags that two backends share are listed once.
        documented |= {f"--audit-{backend}-{ending}" for backend in ("log", "webhook")}
    assert flags(app) - documented == set()


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_every_documented_flag_exists(page):
    unknown = flags_given_as_kubejams(page) - flags(app) - {"--help", "--version"}
    assert not unknown, "write another program's flag after its name, as in `kubectl get --raw`"


def test_every_name_of_a_cluster_is_documented():
    assert {name for name in dir(kubejam.Cluster) if not name.startswith("_")} - words(*PAGES) == set()


def test_every_fault_and_key_is_documented():
    keys = {field.name for kind in KINDS.values() for field in dataclasses.fields(kind)}
    assert {*KINDS, *keys, *REQUEST_KEYS, *OUTCOME_KEYS, *Entry.__struct_fields__} - words(*PAGES) == set()


def test_every_controller_is_documented():
    assert CONTROLLERS.keys() - words(ROOT / "docs/controllers.md") == set()


def test_every_make_target_is_listed():
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    listed = re.findall(r"^\| `make ([a-z-]+)", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(targets)


def test_the_readme_links_to_every_page():
    pages = {page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")}
    assert pages - set(re.findall(r"\]\(([^)#]*)", (ROOT / "README.md").read_text())) == set()


def test_every_fault_has_an_example_that_runs():
    code = "".join(block.text for page in PAGES for block in examples(page, "python"))
    assert KINDS.keys() - set(re.findall(r"""fault\(\s*["'](\w+)""", code)) == set()


def test_every_key_of_a_profile_is_documented():
    sections = [each for each in vars(profile).values() if hasattr(each, "__struct_encode_fields__")]
    assert {key for each in sections for key in each.__struct_encode_fields__} - words(*PAGES) == set()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenarios_page_has_its_variants_and_settings(name):
    scenario = SCENARIOS[name]
    settings = {field.name for field in msgspec.structs.fields(scenario.settings)}
    page = ROOT / f"docs/scenarios/{name}.md"
    assert settings.union(each.name for each in scenario.variants) - words(page) == set()


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
