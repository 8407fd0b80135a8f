"""A request's labels, as kube-apiserver gives them. No value is ever copied from a client's text."""

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_apiserver.resources.resource import Resource
from kubejam_base.metrics import Labels

REQUEST_LABELS = ("component", "group", "resource", "scope", "subresource", "verb", "version", "dry_run")
WATCH_LABELS = REQUEST_LABELS[:-1]
OTHER = "other"
CUSTOM_RESOURCES_NAMED = 50

_SCOPE = REQUEST_LABELS.index("scope")
_VERBS = {
    "get": "GET",
    "list": "LIST",
    "watch": "WATCH",
    "create": "POST",
    "update": "PUT",
    "patch": "PATCH",
    "delete": "DELETE",
    "deletecollection": "DELETE",
}
_CONNECTING = frozenset(("attach", "exec", "log", "portforward", "proxy"))
_PATHS = {
    "/healthz": ("", "/healthz"),
    "/livez": ("", "/livez"),
    "/readyz": ("", "/readyz"),
    "/openapi/v3": ("", "openapi/v3"),
    "/api": ("apiserver", "api"),
    "/apis": ("apiserver", "apis"),
}


class Labeller:
    def __init__(self) -> None:
        self._named: set[tuple[str, str]] = set()

    def names(self, resource: Resource) -> tuple[str, str, str]:
        """Return the group, resource and version. Custom resources past the first 50 are `other`."""
        if resource.custom is not None and (key := (resource.name, resource.version)) not in self._named:
            if len(self._named) >= CUSTOM_RESOURCES_NAMED:
                return OTHER, OTHER, OTHER
            self._named.add(key)
        return resource.group, resource.plural, resource.version

    def labels(self, request: Request, catalog: Catalog) -> Labels:
        verb = _VERBS.get(request.verb, OTHER)
        resource = None if request.refusal else catalog.find(request.api_version, request.plural)
        subresource = request.subresource and request.subresource.partition("/")[0]
        if resource is None or (subresource and subresource not in resource.subresources):
            component, path = _PATHS.get(request.path, ("", ""))
            return component, "", "", "", path, verb, "", ""
        if subresource in _CONNECTING:
            verb = "CONNECT"
        elif verb == "PATCH" and request.content_type.startswith("application/apply-patch"):
            verb = "APPLY"
        group, plural, version = self.names(resource)
        dry_run = "All" if request.query.get("dryRun") == "All" else ""
        return "apiserver", group, plural, _scope(request), subresource, verb, version, dry_run


def watch_labels(labels: Labels, request: Request) -> Labels:
    """In the real server's gauge of open watches, a selector on the name means the scope `resource`."""
    named = labels[_SCOPE] and "metadata.name=" in request.query.get("fieldSelector", "")
    return (*labels[:_SCOPE], "resource" if named else labels[_SCOPE], *labels[_SCOPE + 1 : -1])


def _scope(request: Request) -> str:
    if request.name or request.verb == "create":
        return "resource"
    return "namespace" if request.namespace else "cluster"
