"""Rules as a file or a body holds them: several documents, each a rule or a list of rules."""

from contextlib import suppress
from itertools import chain, repeat

import yaml

from kubejam_base.documents import Document, DocumentError, parse_documents
from kubejam_base.errors import BadInput


def parse_rules(text: str, source: str) -> tuple[list[Document], bool]:
    """A document for each rule, not checked yet, and whether the text is more than one bare rule."""
    documents = parse_documents(text, source)
    _refuse_tags(text, source)
    rules: list[Document] = []
    for document in documents:
        if isinstance(document.value, list):
            rules += map(Document, document.value, chain(document.item_lines, repeat(document.line)))
        else:
            rules.append(document)
    if not rules:
        raise BadInput(f"{source} holds no rule; write one such as {{fault: respond, status: 503}}")
    return rules, len(documents) > 1 or isinstance(documents[0].value, list)


def _refuse_tags(text: str, source: str) -> None:
    """To YAML, a bare `!leases` is a tag on an empty text, so the rule would match other requests."""
    with suppress(yaml.YAMLError):  # It was JSON.
        for token in yaml.scan(text, yaml.SafeLoader) if "!" in text else ():
            if isinstance(token, yaml.TagToken) and token.value[0] != "!!":
                tag = text[token.start_mark.index : token.end_mark.index]
                problem = f"YAML reads {tag} as a tag; put a pattern that starts with ! in quotes"
                raise DocumentError(source, token.start_mark.line + 1, problem)
