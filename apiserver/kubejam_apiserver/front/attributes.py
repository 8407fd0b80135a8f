"""What a request asks for, in the terms that authorization and audit policies match on."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from kubejam_apiserver import names, selectors
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.status import StatusError

_ONE_NAME = "metadata.name", "In"


class RequestAttributes(NamedTuple):
    """They describe either a resource, or a `path` outside the API's resources, such as /healthz."""

    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    path: str | None = None
    fields: selectors.Requirements = ()
    """The field selector of a request for a whole collection."""

    @property
    def full_resource(self) -> str:
        """The resource as a rule names it, such as `pods` or `pods/log`."""
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource


def attributes_of(request: Request) -> RequestAttributes:
    plural = request.plural
    if not plural:
        exchange = request.exchange
        return RequestAttributes(exchange.method.lower(), path=unquote(exchange.target.partition("?")[0]))
    name = request.name
    # A Namespace counts as being in itself.
    namespace = request.namespace or (name if plural == "namespaces" else "")
    fields: selectors.Requirements = ()
    if not name and "fieldSelector" in request.query:
        fields = field_requirements(request.query["fieldSelector"])
        if request.verb in ("list", "watch"):
            name = _selected_name(fields)
    group = request.api_version.rpartition("/")[0]
    subresource = request.subresource.partition("/")[0]
    return RequestAttributes(request.verb, group, plural, subresource, namespace, name, None, fields)


def field_requirements(selector: str) -> selectors.Requirements:
    """Parse a selector of any fields. One that cannot be parsed narrows nothing."""
    try:
        return selectors.parse_fields(selector, known=set(re.split("[!=,]", selector)))
    except StatusError:
        return ()


def _selected_name(fields: selectors.Requirements) -> str:
    """Return the one name that a list or a watch asks for, which makes it a request for that object."""
    name = next((values[0] for key, operator, values in fields if (key, operator) == _ONE_NAME), "")
    return "" if names.path_segment(name) else name


def utf8(field: str) -> str:
    """Read a header or a URL as Go does. The wire has read its bytes as Latin-1."""
    return field if field.isascii() else field.encode("latin-1").decode(errors="replace")
