"""YAML and JSON as people save it, read into plain JSON values."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from kubejam_base.errors import BadInput

_MAX_DEPTH = 100
_MAX_ALIASED_VALUES = 100_000
_MAX_ALIASED_CHARACTERS = 3 << 20
_LONG_TEXT = 16 << 10
_NOT_SPACE = re.compile(r"\S")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True, slots=True)
class Document:
    value: Any
    line: int
    item_lines: tuple[int, ...] = ()
    """Where each entry starts, if the document is a list or has one under `items`."""


class DocumentError(BadInput):
    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}")


class _TooMuch(DocumentError):
    pass


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error


def decode_text(data: bytes, source: str) -> str:
    """UTF-8, or what a byte order mark names, with every line ending as a line feed."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        problem = f"this is not {encoding.upper()} text; save the file as UTF-8"
        raise DocumentError(source, line, problem) from None
    # Files joined with `cat` have a mark at the start of each part.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").lstrip("\ufeff")


def parse_documents(text: str, source: str, most_values: float = math.inf) -> list[Document]:
    """Every document that is not empty. `most_values` bounds the time and memory that YAML may take."""
    try:
        return _parse_yaml(text, source, most_values)
    except DocumentError as yaml_error:
        # JSON is YAML, except for tabs and several values in a row.
        if isinstance(yaml_error, _TooMuch) or not text.lstrip().startswith(("{", "[")):
            raise
        try:
            return list(_parse_json(text, source, most_values))
        except json.JSONDecodeError as error:
            if re.match(r'[\s\[]*\{\s*"', text) and "\n---" not in text:
                raise DocumentError(source, error.lineno, error.msg) from None
            raise yaml_error from None
        except (ValueError, RecursionError):
            raise yaml_error from None


def _parse_json(text: str, source: str, most_values: float) -> Iterator[Document]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_duplicates, parse_constant=int)
    position, counted, line, numbers = 0, 0, 1, count(1)
    while start := _NOT_SPACE.search(text, position):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        if next(numbers) > most_values:
            raise _TooMuch(source, line, f"it holds more than {most_values} values")
        value, position = decoder.raw_decode(text, start.start())
        json.dumps(value, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
        yield Document(value, line)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("duplicate key")
    return mapping


def _parse_yaml(text: str, source: str, most_values: float) -> list[Document]:
    documents = []
    builder = _Builder(source)
    try:
        composer = _Composer(text, source, most_values)
        composer.check_node()
        while node := composer.get_node():
            if (value := builder.build(node, 0)) is not None:
                documents.append(Document(value, _line(node), _item_lines(node)))
    except yaml.MarkedYAMLError as error:
        problem = error.problem or "this is not valid YAML"
        if error.context and error.context_mark:
            problem += f" ({error.context}, from line {error.context_mark.line + 1})"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DocumentError(source, line, problem) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        problem = f"the character U+{error.character:04X} is not allowed; save the file as UTF-8"
        raise DocumentError(source, line, problem) from None
    return documents


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _item_lines(node: yaml.Node) -> tuple[int, ...]:
    if isinstance(node, yaml.MappingNode):
        node = next((value for key, value in node.value if key.value == "items"), node)
    return tuple(map(_line, node.value)) if isinstance(node, yaml.SequenceNode) else ()


class _Composer(yaml.composer.Composer, yaml.resolver.Resolver):
    """Nodes from a parser's events, within limits. libyaml's own would overflow the C stack."""

    def __init__(self, text: str, source: str, most_values: float) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.Resolver.__init__(self)
        # libyaml is many times faster, but its errors say less, and it refuses escaped surrogates.
        fast = len(text) > _LONG_TEXT and yaml.__with_libyaml__
        parser: Any = yaml.CSafeLoader(text) if fast else yaml.SafeLoader(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event = parser.get_event
        self._source, self._most_values = source, most_values
        self._values = self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._values += index is not None or parent is None  # A key is no value.
        if self._depth > _MAX_DEPTH:
            raise self._refuse(f"values nest more than {_MAX_DEPTH} deep")
        if self._values > self._most_values:
            raise self._refuse(f"it holds more than {self._most_values} values")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _refuse(self, problem: str) -> DocumentError:
        return _TooMuch(self._source, self.peek_event().start_mark.line + 1, problem)


class _Builder:
    """YAML nodes to JSON values, as Kubernetes reads them: keys and dates stay text."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._constructor = yaml.constructor.SafeConstructor()
        self._seen: set[yaml.Node] = set()
        self._aliased = self._aliased_characters = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._visit(node)
        if depth > _MAX_DEPTH:
            raise self._error(node, f"values nest more than {_MAX_DEPTH} deep")
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        return self._scalar(node)

    def _visit(self, node: yaml.Node) -> None:
        if node in self._seen:
            self._aliased += 1
            self._aliased_characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        self._seen.add(node)
        if self._aliased > _MAX_ALIASED_VALUES:
            raise self._error(node, f"aliases expand to more than {_MAX_ALIASED_VALUES} values")
        if self._aliased_characters > _MAX_ALIASED_CHARACTERS:
            raise self._error(node, f"aliases expand to more than {_MAX_ALIASED_CHARACTERS} characters")

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            self._visit(key)
            value = self.build(value_node, depth + 1)
            if key.tag == _TAG + "merge":
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._error(key, "<< can merge only mappings")
                    merged |= {name: item for name, item in base.items() if name not in merged}
            elif not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be plain text; is a {{ template }} left here?")
            elif key.value in own:
                raise self._error(key, f'the key "{key.value}" appears twice; is a --- missing?')
            else:
                own[self._text(key)] = value
        return merged | own

    def _scalar(self, node: yaml.Node) -> Any:
        kind = node.tag.removeprefix(_TAG)
        # Go's parser knows no base 60, so 12:30 is text.
        if kind not in ("null", "bool", "int", "float") or ":" in node.value:
            return self._text(node)
        try:
            value = self._constructor.construct_object(node)
        except (ValueError, LookupError):
            raise self._error(node, f'"{node.value}" is not a valid {kind}') from None
        if isinstance(value, float) and not math.isfinite(value):
            raise self._error(node, f"JSON has no value for {node.value}")
        return value

    def _text(self, node: yaml.Node) -> str:
        text: str = node.value
        try:  # JSON writers escape a character past U+FFFF as a surrogate pair.
            return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._error(node, "the text holds half of a surrogate pair") from None

    def _error(self, node: yaml.Node, problem: str) -> DocumentError:
        return DocumentError(self._source, _line(node), problem)
