"""A request as webhooks and policies see it, and whether their rules and selectors match it."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubejam_apiserver import selectors, status
from kubejam_apiserver.registry.admission import AccessReview, Attributes
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource
from kubejam_wire.kube.objects import Object, dig

if TYPE_CHECKING:
    from kubejam_apiserver.cel.evaluator import Scope


class Review:
    def __init__(self, attributes: Attributes, registry: Registry, review_access: AccessReview) -> None:
        self.attributes = attributes
        self._registry = registry
        self._review_access = review_access
        self._is_namespace = attributes.resource.name == "namespaces"
        self._namespace: Object | None = None

    @property
    def namespace_name(self) -> str:
        """A request for a Namespace counts as being in that namespace."""
        return self.attributes.name if self._is_namespace else self.attributes.namespace

    async def match(self, criteria: Object, rules: list[Object] | None) -> Resource | None:
        """Return the version of the resource that the rules name, or None if the request is not selected.

        `criteria` holds the selectors and `matchPolicy`. If `rules` is None, every resource matches.
        """
        candidates = [self.attributes.resource]
        if criteria.get("matchPolicy") != "Exact":
            candidates += self._equivalents
        if self._first_match(criteria.get("excludeResourceRules", ()), candidates):
            return None
        resource = candidates[0] if rules is None else self._first_match(rules, candidates)
        if resource is None or not self._selects_object(criteria.get("objectSelector")):
            return None
        return resource if await self._selects_namespace(criteria.get("namespaceSelector")) else None

    async def namespace(self) -> Object | None:
        """Return the Namespace that the object is in, if it is in one."""
        if self._namespace is None and self.attributes.resource.namespaced:
            namespaces = await self._registry.named("namespaces")
            self._namespace = (await namespaces.get("", self.attributes.namespace)).decode()
        return self._namespace

    async def request(self, resource: Resource) -> Object:
        """Return the AdmissionRequest, without a UID, with its objects at the version of `resource`."""
        attributes = self.attributes
        options: Object | None = None
        if attributes.operation != "CONNECT":
            options = {"kind": f"{attributes.operation.title()}Options", "apiVersion": "meta.k8s.io/v1"}
            options |= attributes.options | ({"dryRun": ["All"]} if attributes.dry_run else {})
        fields = {
            "kind": self._kind(resource),
            "resource": _described(resource),
            "subResource": attributes.subresource,
            "requestKind": self._kind(attributes.resource),
            "requestResource": _described(attributes.resource),
            "requestSubResource": attributes.subresource,
            "name": attributes.name,
            "namespace": self.namespace_name,
            "operation": attributes.operation,
            "userInfo": attributes.user.info(),
            "object": await self.convert(attributes.obj or None, attributes.resource, resource),
            "oldObject": await self.convert(attributes.old, attributes.resource, resource),
            "dryRun": attributes.dry_run,
            "options": options,
        }
        return {name: value for name, value in fields.items() if value != ""}

    def scope(self, request: Object) -> "Scope":
        """Return the variables that every expression in admission has."""
        from kubejam_apiserver.cel.admission import request_scope

        return request_scope(request, self._review_access)

    async def convert(self, obj: Any, source: Resource, target: Resource) -> Any:
        """Convert an object between versions. One of another kind, such as a Scale, has only one version."""
        if obj is None or source is target or obj["kind"] != source.kind:
            return obj
        try:
            return await self._registry.convert(obj, source, target)
        except status.StatusError as error:
            raise status.internal_error(str(error)) from None

    @cached_property
    def _equivalents(self) -> list[Resource]:
        """The other versions and groups under which the same objects are served."""
        own = self.attributes.resource
        subresource = self.attributes.subresource
        found = (resources.get(own.plural) for resources in self._registry.catalog.versions.values())
        return [
            other
            for other in found
            if other is not own
            and other is not None
            and (other.stored_as or other) is (own.stored_as or own)
            and (not subresource or subresource in other.subresources)
        ]

    def _first_match(self, rules: Iterable[Object], candidates: list[Resource]) -> Resource | None:
        """Prefer the version that the client used. Among the others, the order of the rules decides."""
        for group in (candidates[:1], candidates[1:]):
            for rule in rules:
                for resource in group:
                    if self._rule_matches(rule, resource):
                        return resource
        return None

    def _rule_matches(self, rule: Object, resource: Resource) -> bool:
        attributes = self.attributes
        wanted = (pattern.partition("/") for pattern in rule.get("resources", ()))
        return (
            _lists(rule.get("apiGroups", ()), resource.group)
            and _lists(rule.get("apiVersions", ()), resource.version)
            and _lists(rule.get("operations", ()), attributes.operation)
            and any(
                name in ("*", resource.plural) and sub in ("*", attributes.subresource)
                for name, _, sub in wanted
            )
            and rule.get("scope", "*") in ("*", "Namespaced" if resource.namespaced else "Cluster")
            and ("resourceNames" not in rule or attributes.name in rule["resourceNames"])
        )

    def _selects_object(self, selector: Object | None) -> bool:
        objects = (self.attributes.obj, self.attributes.old)
        return not selector or any(selects(selector, obj) for obj in objects if obj and "metadata" in obj)

    async def _selects_namespace(self, selector: Object | None) -> bool:
        if not selector:
            return True
        if self._is_namespace:
            attributes = self.attributes
            return selects(
                selector, (attributes.old if attributes.subresource else attributes.obj) or attributes.old
            )
        namespace = await self.namespace()
        return namespace is None or selects(selector, namespace)

    def _kind(self, resource: Resource) -> Object:
        entry = resource.subresources.get(self.attributes.subresource, resource.discovery)
        group = entry.get("group", "") if "version" in entry else resource.group
        return {"group": group, "version": entry.get("version", resource.version), "kind": entry["kind"]}


def selects(selector: Object, obj: Object | None) -> bool:
    return selectors.all_hold(selectors.from_label_selector(selector), dig(obj, "metadata", "labels"))


def _lists(values: list[str], wanted: str) -> bool:
    return wanted in values or "*" in values


def _described(resource: Resource) -> Object:
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}
