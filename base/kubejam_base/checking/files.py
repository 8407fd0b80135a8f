"""Checks a user's YAML or JSON file, and names the line of a mistake."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import yaml

from kubejam_base.checking.errors import Invalid, Place
from kubejam_base.checking.sections import read
from kubejam_base.documents import Document, DocumentError, parse_documents
from kubejam_base.errors import BadInput

T = TypeVar("T")


def read_file(section: type[T], text: str, source: str) -> T:
    """Return the one document in `text` as a `section`. `source` names the file in errors."""
    document = only_document(parse_documents(text, source), source)
    with naming_lines(text, source, document.line):
        found: T = read(section, document.value)
    return found


def only_document(documents: list[Document], source: str) -> Document:
    if len(documents) != 1:
        raise BadInput(f"{source} must hold one document, but it holds {len(documents)} documents")
    return documents[0]


@contextmanager
def naming_lines(text: str, source: str, first_line: int = 1) -> Iterator[None]:
    """Give each `Invalid` its file and line. Its place counts from the document at `first_line`."""
    try:
        yield
    except Invalid as error:
        raise DocumentError(source, _line_of(text, first_line, error.place), str(error)) from None


def _line_of(text: str, first_line: int, place: Place) -> int:
    """The text is parsed again, so that reading a file without mistakes keeps no positions."""
    with suppress(yaml.YAMLError):
        # JSON may be indented with tabs, which YAML does not allow.
        for node in yaml.compose_all(text.replace("\t", " "), yaml.SafeLoader):
            if node.start_mark.line + 1 >= first_line:
                return _descend(node, place)
    return first_line


def _descend(node: Any, place: Place) -> int:
    """Return the line of the deepest step of `place` that the node has."""
    mark = node.start_mark
    for step in place:
        children: dict[str | int, tuple[Any, Any]] = {}
        if isinstance(node, yaml.MappingNode):
            children = {str(name.value): (name, value) for name, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {index: (item, item) for index, item in enumerate(node.value)}
        if step not in children:
            break
        start, node = children[step]
        mark = start.start_mark
    return int(mark.line) + 1
