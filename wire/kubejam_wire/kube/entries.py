"""The named clusters, users and contexts of kubeconfig files."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubejam_base.documents import DocumentError, parse_first_document, read_text
from kubejam_base.errors import BadInput
from kubejam_wire.tls import pem_text, read_pem


@dataclass(frozen=True, slots=True)
class Entry:
    """A named cluster, user or context, with the file that its relative paths start from."""

    section: str
    name: str
    file: Path
    fields: dict[str, Any]

    def error(self, problem: str) -> BadInput:
        return BadInput(f'{self.file}: {self.section} "{self.name}": {problem}')

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the file and the name of this entry in front of any error from the block."""
        try:
            yield
        except BadInput as error:
            raise self.error(str(error)) from None

    def path(self, relative: str) -> Path:
        if "\0" in relative:
            raise self.error(f'"{relative}" cannot be the name of a file')
        return self.file.absolute().parent / relative

    def text(self, key: str) -> str:
        return str(self.fields.get(key) or "")

    def pem(self, key: str) -> str | None:
        """Return the PEM text that is given inline under `KEY-data`, or in the file under `KEY`."""
        if inline := self.text(f"{key}-data"):
            try:
                return pem_text(base64.b64decode(inline))
            except ValueError:
                raise self.error(f"{key}-data is not PEM text in base64") from None
        return read_pem(self.path(self.text(key))) if self.text(key) else None


class Merged:
    """Several kubeconfig files, read as one. The first that defines a name or the current context wins."""

    def __init__(self, files: list[Path]) -> None:
        self.source = ", ".join(map(str, files))
        self.current_context = ""
        self._entries: dict[tuple[str, str], Entry] = {}
        for file in files:
            document = parse_first_document(read_text(file), str(file))
            try:
                self._add(file, document.value or {})
            except (AttributeError, KeyError, TypeError, ValueError):
                problem = "this is not a kubeconfig with named clusters, users and contexts"
                raise DocumentError(str(file), document.line, problem) from None

    def _add(self, file: Path, config: dict[str, Any]) -> None:
        self.current_context = self.current_context or str(config.get("current-context") or "")
        for section in ("cluster", "user", "context"):
            for item in config.get(section + "s") or ():
                entry = Entry(section, str(item["name"]), file, dict(item.get(section) or {}))
                self._entries.setdefault((section, entry.name), entry)

    def find(self, section: str, name: str) -> Entry:
        if entry := self._entries.get((section, name)):
            return entry
        known = ", ".join(sorted(n for s, n in self._entries if s == section)) or "none"
        raise BadInput(f'{self.source} has no {section} "{name}"; it has: {known}')
