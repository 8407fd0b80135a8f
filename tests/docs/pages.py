"""Reads the pages of the manual, and the code that they hold.

Every block of code is run or checked, unless an HTML comment on the line before it says otherwise:

    <!-- not run: REASON -->   The block is only shown.
    <!-- slow -->              Only `make docs` runs this shell block, in a fresh clone.
    <!-- file: NAME -->        The block is saved under this name, for the page's other examples.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_MARK = re.compile(r"<!-- (?:not run: (?P<reason>.+)|(?P<slow>slow)|file: (?P<file>\S+)) -->")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    reason: str | None = None
    slow: str | None = None
    file: str | None = None


def title(page):
    return str(page.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Return all the fenced blocks of a page. A block's `line` is that of its opening fence."""
    found, previous = [], ""
    for token in _tokens(page):
        if token.type == "fence":
            mark = _MARK.fullmatch(previous)
            found.append(
                Block(token.info, token.content, token.map[0] + 1, **(mark.groupdict() if mark else {}))
            )
        previous = token.content.strip()
    return found


def examples(page, *languages):
    """Return the blocks in these languages that are to be run or checked."""
    return [block for block in blocks(page) if block.language in languages and not block.reason]


def inline_code(page):
    """Return each piece of text that the page sets between backticks."""
    children = (child for token in _tokens(page) for child in token.children or ())
    return [child.content for child in children if child.type == "code_inline"]


def save_files(page, folder):
    """Write the blocks that are marked as files into the folder."""
    for block in blocks(page):
        if block.file:
            (folder / block.file).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.file).write_text(block.text, encoding="utf-8")
