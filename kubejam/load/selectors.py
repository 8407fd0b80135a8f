"""The label and field selectors of a profile's entry, as query parameters."""

import re

_TERM = re.compile(r"(?:[^,(]|\([^)]*\)?)+")
_FIELD_TERM = re.compile(
    r"\s*((?:metadata|spec|status|involvedObject|regarding)\.[\w.]+)\s*(!=|==?)\s*(.*?)\s*"
)


def selector_params(selector: str, field_selector: str) -> dict[str, str]:
    """Return `labelSelector` and `fieldSelector`, where they are not empty.

    A term of `selector` such as `spec.nodeName=a` is a valid label selector too, but as one it would
    match nothing and cost the server something else. So it is sent as the field selector that it means.
    """
    labels = []
    fields = [field_selector] if field_selector else []
    for term in _TERM.findall(selector):
        if field := _FIELD_TERM.fullmatch(term):
            fields.append("".join(field.groups()))
        else:
            labels.append(term)
    params = {"labelSelector": ",".join(labels), "fieldSelector": ",".join(fields)}
    return {name: text for name, text in params.items() if text}
