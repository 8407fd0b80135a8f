"""Which route serves a subresource, or a resource that is asked something but stores nothing.

Each route is imported when it is first used.
"""

from functools import cache
from pkgutil import resolve_name

from kubejam_apiserver import status
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.routes.call import Route

_BY_SUBRESOURCE = {
    "binding": "pods:binding",
    "eviction": "pods:eviction",
    "scale": "scale:scale",
    "token": "token_requests:token_request",
}
_BY_RESOURCE = {
    "bindings": "pods:binding",
    "localsubjectaccessreviews": "reviews:access_review",
    "selfsubjectaccessreviews": "reviews:access_review",
    "selfsubjectreviews": "reviews:self_review",
    "selfsubjectrulesreviews": "reviews:rules_review",
    "subjectaccessreviews": "reviews:access_review",
    "tokenreviews": "reviews:token_review",
}


def route(resource: Resource, subresource: str) -> Route | None:
    """Return the route, or None where the generic verb serves."""
    if subresource == "status" or subresource in resource.rules.subresource_paths:
        return None
    if not subresource and "watch" in resource.discovery["verbs"]:
        return None
    found = _BY_SUBRESOURCE.get(subresource) if subresource else _BY_RESOURCE.get(resource.plural)
    if found is None:
        raise status.not_emulated("/".join(filter(None, (resource.plural, subresource))))
    return _load(found)


@cache
def _load(location: str) -> Route:
    loaded: Route = resolve_name(f"{__package__}.{location}")
    return loaded
