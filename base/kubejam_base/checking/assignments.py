"""`--set KEY=VALUE`: changes to a document from the command line."""

import re
from typing import Any

from kubejam_base.checking.errors import Invalid, Place, place_name
from kubejam_base.documents import parse_documents
from kubejam_base.errors import BadInput

_STEP = re.compile(r"[^.\[\]]+")
_KEY = re.compile(r"[^.\[\]]+(\.[^.\[\]]+|\[[0-9]{1,9}\])*")


def parse_assignment(assignment: str) -> tuple[Place, Any]:
    """Split `KEY=VALUE`. The value is YAML, or plain text if it is not valid YAML."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not text:
        raise Invalid(f"{key}: it has no value; write {key}=VALUE")
    try:
        values = [document.value for document in parse_documents(text, key)]
    except BadInput:
        values = [text]
    return parse_place(key), values[0] if len(values) == 1 else None if text in ("null", "~") else text


def parse_place(key: str) -> Place:
    """Split a key such as `fleet.nodes`, `requests[0].rate` or `requests.0.rate` into its steps."""
    if not _KEY.fullmatch(key):
        raise Invalid(f'"{key}" is not a key; write one such as duration, fleet.nodes or requests[0].rate')
    return tuple(int(step) if re.fullmatch("[0-9]{1,9}", step) else step for step in _STEP.findall(key))


def assigned(document: Any, place: Place, value: Any, depth: int = 0) -> Any:
    """Return a copy of the document with a new value at `place`. Missing mappings are created."""
    if depth == len(place):
        return value
    step = place[depth]
    parent = place_name(place[:depth]) or "the document"
    if isinstance(step, str):
        if not isinstance(document, dict | None):
            advice = f"; name an entry, as in {parent}[0].{step}" if isinstance(document, list) else ""
            raise Invalid(f"{parent} has no keys{advice}")
        return {**(document or {}), step: assigned((document or {}).get(step), place, value, depth + 1)}
    if not isinstance(document, list) or step >= len(document):
        raise Invalid(f"{parent} has no entry {step}; entries count from 0")
    return [*document[:step], assigned(document[step], place, value, depth + 1), *document[step + 1 :]]
