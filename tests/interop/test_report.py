import json
from dataclasses import replace

import pytest

from kubejam.report.page import write_report
from kubejam.terminal import printable
from tests.commands import kubejam
from tests.interop.browser import Browser
from tests.kubejam.pages import HOSTILE, page

pytestmark = pytest.mark.interop

WIDTHS = (1280, 768, 360)


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


def check_rendering(browser, path, width):
    browser.open(path, width)
    assert not browser.complaints
    assert browser.requests == [path.as_uri()]
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_of_a_run_needs_nothing_and_fits_every_screen(browser, tmp_path):
    flags = ("--variant", "dial", "--variant", "1.34", "--set", "jobs=8", "--out", tmp_path)
    kubejam("repro", "stream-exhaustion", *flags)
    verdicts = [v["verdict"] for v in json.loads((tmp_path / "result.json").read_text())["variants"]]
    for width in WIDTHS:
        check_rendering(browser, tmp_path / "report.html", width)
        assert (
            browser.evaluate("[...document.querySelectorAll('.head .verdict')].map(e => e.textContent)")
            == verdicts
        )
        drawn = browser.evaluate("[...document.querySelectorAll('path.line')].map(e => e.getBBox().width)")
        assert len(drawn) == 6 and all(drawn)


@pytest.mark.parametrize("columns", [1, 9])
def test_markup_and_escapes_stay_text(browser, tmp_path, columns):
    path = tmp_path / "report.html"
    census = "[...document.querySelectorAll(':not(h1 > span)')].map(e => e.tagName + e.attributes.length)"
    write_report(path, page("plain", columns))
    browser.open(path, WIDTHS[0])
    elements = browser.evaluate(census)
    write_report(path, page(HOSTILE, columns))
    for width in WIDTHS:
        check_rendering(browser, path, width)
    assert browser.evaluate(census) == elements
    assert browser.evaluate("document.querySelector('h1').innerText") == printable(HOSTILE)
    assert not {"\x1b", "\u202e"} & set(browser.evaluate("document.documentElement.outerHTML"))


def test_only_an_https_address_becomes_a_link(browser, tmp_path):
    write_report(tmp_path / "report.html", replace(page(), link="javascript:alert(1)"))
    browser.open(tmp_path / "report.html", WIDTHS[0])
    assert browser.evaluate("document.links.length") == 0


def test_the_browser_would_notice_a_request_an_error_and_an_overflow(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<img src=gone.png><p style='width: 400px'>wide")
    browser.open(tmp_path / "bad.html", 360)
    assert browser.complaints and len(browser.requests) == 2
    assert browser.evaluate("document.documentElement.scrollWidth") > 360
