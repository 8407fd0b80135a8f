"""What the rules of a role allow. A rule is a PolicyRule, as the API stores it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from kubejam_apiserver.front.attributes import RequestAttributes
from kubejam_wire.kube.objects import Object


def listed(rule: Object, field: str) -> Sequence[str]:
    return rule.get(field) or ()


def matches(rule: Object, asked: RequestAttributes) -> bool:
    """Say whether a rule is about this verb and this resource or path, whatever names it lists."""
    if not _includes(listed(rule, "verbs"), asked.verb):
        return False
    if (path := asked.path) is not None:
        return any(
            url == path or (url.endswith("*") and path.startswith(url.rstrip("*")))
            for url in listed(rule, "nonResourceURLs")
        )
    resources = listed(rule, "resources")
    return _includes(listed(rule, "apiGroups"), asked.group) and (
        _includes(resources, asked.full_resource)
        or (bool(asked.subresource) and f"*/{asked.subresource}" in resources)
    )


def allows(rules: Iterable[Object], asked: RequestAttributes) -> bool:
    for rule in rules:
        names = listed(rule, "resourceNames")
        if matches(rule, asked) and (not names or asked.name in names):
            return True
    return False


def permissions(rule: Object, namespace: str = "") -> Iterator[RequestAttributes]:
    """Break a rule down into single permissions. A wildcard stays as it is, so only another covers it."""
    verbs = listed(rule, "verbs")
    names = listed(rule, "resourceNames") or ("",)
    for group, full, verb, name in product(
        listed(rule, "apiGroups"), listed(rule, "resources"), verbs, names
    ):
        resource, slash, subresource = full.partition("/")
        yield RequestAttributes(
            verb, group, full if slash and not subresource else resource, subresource, namespace, name
        )
    for url, verb in product(listed(rule, "nonResourceURLs"), verbs):
        yield RequestAttributes(verb, path=url)


def count_permissions(rule: Object) -> int:
    """Return how many permissions a rule holds, without listing them."""
    resources = len(listed(rule, "apiGroups")) * len(listed(rule, "resources"))
    targets = resources * (len(listed(rule, "resourceNames")) or 1) + len(listed(rule, "nonResourceURLs"))
    return targets * len(listed(rule, "verbs"))


def as_rule(asked: RequestAttributes, verbs: Sequence[str]) -> Object:
    """Return the rule that grants some verbs on just this resource, object or path."""
    if asked.path is not None:
        return {"nonResourceURLs": [asked.path], "verbs": list(verbs)}
    names = {"resourceNames": [asked.name]} if asked.name else {}
    return {"apiGroups": [asked.group], "resources": [asked.full_resource], **names, "verbs": list(verbs)}


def _includes(choices: Sequence[str], wanted: str) -> bool:
    return wanted in choices or "*" in choices
