"""Reads fault rules from text, which may have several documents, each a rule or a list of rules."""

from dataclasses import replace
from itertools import chain, repeat

from kubejam_base.documents import Document, parse_documents
from kubejam_base.errors import BadInput
from kubejam_base.yaml_dialects import KUBEJAM

# To YAML, a bare `!leases` is a tag on an empty text, so the rule would match other requests.
_DIALECT = replace(KUBEJAM, local_tags=False)


def parse_rules(text: str, source: str) -> tuple[list[Document], bool]:
    """Return an unchecked document for each rule, and whether the text is more than one bare rule."""
    documents = parse_documents(text, source, dialect=_DIALECT)
    rules: list[Document] = []
    for document in documents:
        if isinstance(document.value, list):
            rules += map(Document, document.value, chain(document.item_lines, repeat(document.line)))
        else:
            rules.append(document)
    if not rules:
        raise BadInput(f"{source} holds no rule; write one such as {{fault: respond, status: 503}}")
    return rules, len(documents) > 1 or isinstance(documents[0].value, list)
