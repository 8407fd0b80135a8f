"""Reads YAML and JSON, as people save them, into plain JSON values."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import yaml

from kubejam_base.errors import BadInput
from kubejam_base.yaml_dialects import KUBEJAM, KUBERNETES, Dialect, go_number
from kubejam_base.yaml_values import Builder, Document, Refused, TooMuch

__all__ = [
    "KUBERNETES",
    "Document",
    "DocumentError",
    "decode_text",
    "parse_documents",
    "parse_first_document",
    "read_text",
]

_NOT_SPACE = re.compile(r"\S")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BREAKS_ONLY_IN_YAML = re.compile("[\x85\u2028\u2029]")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# libyaml refuses these forms, as kubectl does. kubejam's own files may have them, and are then read
# by PyYAML's slower parser.
_ALLOWED_IN_OWN_FILES = (
    "found invalid Unicode character escape code",
    "found unexpected ':'",
    "found incompatible YAML document",
    "found unknown directive name",
)


class DocumentError(BadInput):
    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}")


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, or the encoding that a byte order mark names. Every line ends in a line feed."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"this is not {encoding.upper()} text; save the file as UTF-8"
        raise DocumentError(source, line, problem) from None
    # Files joined with `cat` have a mark at the start of each part.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").lstrip("\ufeff")


def parse_documents(
    text: str, source: str, most_values: float = math.inf, *, dialect: Dialect = KUBEJAM
) -> list[Document]:
    """Return every document that is not empty. `most_values` bounds the time and memory this takes."""
    return [each for each in _parse(text, source, dialect, most_values, None) if each.value is not None]


def parse_first_document(text: str, source: str, most_values: float = math.inf) -> Document:
    """Read a kubeconfig or a request body as Kubernetes does, which ignores any further document."""
    return next(iter(_parse(text, source, KUBERNETES, most_values, 1)), Document(None, 1))


def _parse(
    text: str, source: str, dialect: Dialect, most_values: float, most_documents: int | None
) -> list[Document]:
    """JSON is read as YAML where that gives the same values, because only YAML knows each item's line."""
    like_json = text.lstrip().startswith(("{", "["))
    readers = [_parse_yaml, _parse_json] if like_json else [_parse_yaml]
    if _BREAKS_ONLY_IN_YAML.search(text) and dialect is KUBERNETES:
        readers.reverse()
    refusals = {}
    for read in readers:
        try:
            return read(text, dialect, most_values, most_documents)
        except TooMuch as refusal:
            raise DocumentError(source, refusal.line, str(refusal)) from None
        except Refused as refusal:
            refusals[read] = refusal
    meant_as_json = re.match(r'[\s\[]*\{\s*"', text) and "\n---" not in text
    cause = refusals[_parse_json if meant_as_json and refusals[_parse_json].line else _parse_yaml]
    raise DocumentError(source, cause.line, str(cause))


def _parse_yaml(
    text: str, dialect: Dialect, most_values: float, most_documents: int | None
) -> list[Document]:
    def read(parser: Any) -> list[Document]:
        return list(
            islice(Builder(yaml.parse(text, parser), dialect, most_values).documents(), most_documents)
        )

    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        problem = f"the character U+{ord(found[0]):04X} is not allowed; save the file as UTF-8"
        raise Refused(text.count("\n", 0, found.start()) + 1, problem)
    try:
        try:
            return read(yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            if dialect is KUBERNETES or error.problem not in _ALLOWED_IN_OWN_FILES:
                raise
        return read(yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> Refused:
    problem = error.problem or "this is not valid YAML"
    mark = error.problem_mark
    last_line = text.count("\n") + 1  # libyaml puts the end of the text on a line of its own.
    if mark and problem == "found character that cannot start any token":
        problem = problem.replace("character", f"character {text[mark.index : mark.index + 1]!r}")
    if error.context and error.context_mark:
        problem += f" ({error.context}, from line {min(error.context_mark.line + 1, last_line)})"
    return Refused(min(mark.line + 1, last_line) if mark else 1, problem)


def _parse_json(
    text: str, dialect: Dialect, most_values: float, most_documents: int | None
) -> list[Document]:
    """Read the JSON that YAML refuses, such as several values in a row. Only a syntax error has a line."""
    try:
        return list(islice(_json_documents(text, dialect, most_values), most_documents))
    except json.JSONDecodeError as error:
        raise Refused(error.lineno, error.msg) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise Refused(0, str(error)) from None


def _json_documents(text: str, dialect: Dialect, most_values: float) -> Iterator[Document]:
    if dialect is KUBERNETES:
        decoder = json.JSONDecoder(
            parse_constant=int,
            parse_int=lambda digits: go_number(int(digits)),
            parse_float=lambda digits: go_number(float(digits)),
        )
    else:
        decoder = json.JSONDecoder(parse_constant=int, object_pairs_hook=_without_duplicates)
    position = counted = 0
    line = 1
    numbers = count(1)
    while start := _NOT_SPACE.search(text, position):
        line += text.count("\n", counted, start.start())
        counted = start.start()
        if next(numbers) > most_values:
            raise TooMuch(line, f"it holds more than {most_values} values")
        value, position = decoder.raw_decode(text, start.start())
        if _SURROGATE.search(written := json.dumps(value, ensure_ascii=False, allow_nan=False)):
            if dialect is not KUBERNETES:
                raise ValueError("the text holds half of a surrogate pair")
            value = json.loads(_SURROGATE.sub("\ufffd", written))
        yield Document(value, line)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key appears twice")
    return mapping
