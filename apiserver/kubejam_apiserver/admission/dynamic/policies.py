"""Enforces ValidatingAdmissionPolicies, once for each of their bindings and parameters."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from kubejam_apiserver import selectors, status
from kubejam_apiserver.admission.dynamic.review import Review
from kubejam_apiserver.causes import Cause
from kubejam_apiserver.cel.policy import Failure, Policy
from kubejam_apiserver.codecs.json import encode
from kubejam_apiserver.registry.admission import AccessReview, Attributes, Plugin
from kubejam_apiserver.registry.collection import Collection
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.resources.resource import Resource
from kubejam_apiserver.storage.paging import ListOptions
from kubejam_apiserver.storage.selection import Selection
from kubejam_wire.kube.objects import Object

_EXEMPT_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
_EXEMPT_KINDS = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
_CODES = {"Unauthorized": 401, "Forbidden": 403, "RequestEntityTooLarge": 413}
_AUDIT_KEY = "validation.policy.admission.k8s.io/validation_failure"


class _Misconfigured(Exception):
    """A policy or a binding refers to parameters that cannot be found."""


class _Bound(NamedTuple):
    name: str
    policy: Policy
    bindings: list[Object]


class _Verdict:
    """What the policies have found in one request."""

    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes
        self._denials: list[tuple[str, str]] = []
        self._audited: list[Object] = []
        self._annotations: dict[str, list[str]] = {}

    def deny(self, policy: str, binding: str | None, message: str, reason: str = "Invalid") -> None:
        with_binding = f" with binding '{binding}'" if binding else ""
        self._denials.append(
            (f"ValidatingAdmissionPolicy '{policy}'{with_binding} denied request: {message}", reason)
        )

    def act(self, policy: str, binding: Object, failure: Failure) -> None:
        """Take each of the binding's `validationActions`."""
        name = binding["metadata"]["name"]
        actions = binding["spec"].get("validationActions", ())
        if "Deny" in actions or failure.always_denies:
            self.deny(policy, name, failure.message, failure.reason)
        if "Warn" in actions:
            subject = f"ValidatingAdmissionPolicy '{policy}' with binding '{name}'"
            self._attributes.warnings.append(f"Validation failed for {subject}: {failure.message}")
        if "Audit" in actions:
            found = {"message": failure.message, "policy": policy, "binding": name}
            self._audited.append(found | {"expressionIndex": failure.position, "validationActions": actions})

    def annotate(self, key: str, value: str) -> None:
        if value not in self._annotations.setdefault(key, []):
            self._annotations[key].append(value)

    def conclude(self) -> None:
        """Record the audit annotations, and raise the first denial."""
        attributes = self._attributes
        if self._audited:
            attributes.annotate(_AUDIT_KEY, encode(self._audited).decode())
        for key, values in self._annotations.items():
            attributes.annotate(key, ", ".join(values))
        for message, reason in self._denials:
            error = status.forbidden(
                attributes.resource, attributes.shown_name, message, Cause("", "", message)
            )
            raise status.StatusError(_CODES.get(reason, 422), reason, str(error), error.details)


class ValidatingPolicies(Plugin):
    def __init__(
        self,
        registry: Registry,
        review_access: AccessReview,
        policies: Iterable[Object],
        bindings: Iterable[Object],
    ) -> None:
        self._registry = registry
        self._review_access = review_access
        self._policies = policies
        self._bindings = bindings

    @cached_property
    def _bound(self) -> list[_Bound]:
        bindings: dict[str, list[Object]] = {}
        for binding in self._bindings:
            bindings.setdefault(binding["spec"].get("policyName", ""), []).append(binding)
        named = ((policy["metadata"]["name"], policy["spec"]) for policy in self._policies)
        return [_Bound(name, Policy(spec), bindings[name]) for name, spec in named if name in bindings]

    async def validate(self, attributes: Attributes) -> None:
        if attributes.resource.group in _EXEMPT_GROUPS or attributes.resource.kind in _EXEMPT_KINDS:
            return
        review = Review(attributes, self._registry, self._review_access)
        verdict = _Verdict(attributes)
        for bound in self._bound:
            criteria = bound.policy.spec.get("matchConstraints", {})
            if resource := await review.match(criteria, criteria.get("resourceRules", [])):
                try:
                    await self._enforce(bound, resource, review, verdict)
                except _Misconfigured as error:
                    if bound.policy.fails_closed:
                        verdict.deny(bound.name, None, f"failed to configure policy: {error}")
        verdict.conclude()

    async def _enforce(self, bound: _Bound, resource: Resource, review: Review, verdict: _Verdict) -> None:
        source = await self._parameter_source(bound.policy.spec.get("paramKind"))
        scope = None
        for binding in bound.bindings:
            criteria = binding["spec"].get("matchResources", {})
            if not await review.match(criteria, criteria.get("resourceRules")):
                continue
            try:
                parameters = await _parameters(source, binding["spec"].get("paramRef"), review.namespace_name)
            except _Misconfigured as error:
                if bound.policy.fails_closed:
                    verdict.deny(
                        bound.name, binding["metadata"]["name"], f"failed to configure binding: {error}"
                    )
                continue
            scope = scope or review.scope(await review.request(resource))
            for params in parameters:
                failures, annotations = bound.policy.evaluate(
                    scope | {"params": params}, await review.namespace()
                )
                for failure in failures:
                    verdict.act(bound.name, binding, failure)
                for key, value in annotations.items():
                    verdict.annotate(f"{bound.name}/{key}", value)

    async def _parameter_source(self, wanted: Object | None) -> Collection | None:
        if wanted is None:
            return None
        api_version = wanted.get("apiVersion", "")
        resource = self._registry.catalog.by_kind(api_version, wanted.get("kind", ""))
        if resource is None:
            described = (
                f"{api_version if '/' in api_version else '/' + api_version}, Kind={wanted.get('kind', '')}"
            )
            raise _Misconfigured(f"failed to find resource referenced by paramKind: '{described}'")
        return await self._registry.collection(resource)


async def _parameters(
    source: Collection | None, reference: Object | None, namespace: str
) -> Sequence[Object | None]:
    """Return the objects that a binding's `paramRef` selects. A policy without parameters runs once."""
    if source is None or reference is None:
        return [None]
    namespace = reference.get("namespace") or namespace
    if not source.resource.namespaced:
        if reference.get("namespace"):
            raise _Misconfigured("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
        namespace = ""
    elif not namespace:
        raise _Misconfigured(
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
        )
    if name := reference.get("name"):
        record = await source.storage.get(namespace, name)
        records = [record] if record else []
    else:
        labels = selectors.from_label_selector(reference.get("selector", {}))
        selection = Selection(source.resource.rules, namespace, labels)
        records = (await source.storage.page(selection, ListOptions())).records
    if not records and reference.get("parameterNotFoundAction") != "Allow":
        raise _Misconfigured("no params found for policy binding with `Deny` parameterNotFoundAction")
    return [source.load(record) for record in records]
