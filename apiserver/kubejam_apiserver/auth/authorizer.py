"""Decides whether a user may do something, by asking the authorizer of each mode in turn.

Every method is synchronous, so that an admission plugin can ask in the middle of an expression.
"""

from collections.abc import Awaitable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from kubejam_apiserver import selectors
from kubejam_apiserver.auth.decision import ALLOWED, Decision, forbidden
from kubejam_apiserver.auth.modes import ALWAYS_ALLOW, NODE, RBAC
from kubejam_apiserver.auth.usage import Usage
from kubejam_apiserver.front.attributes import RequestAttributes, attributes_of, field_requirements
from kubejam_apiserver.front.chain import Handler
from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.users import MASTERS, User
from kubejam_wire.kube.objects import Object

if TYPE_CHECKING:
    from kubejam_apiserver.auth.nodes import NodeAuthorizer
    from kubejam_apiserver.auth.rbac import RbacAuthorizer

_DENIED = Decision(False, "Everything is forbidden.")
_REVIEWED = ("verb", "group", "resource", "subresource", "namespace", "name")


class Authorizer:
    def __init__(self, modes: Sequence[str], registry: Registry, usage: Usage) -> None:
        self.modes = modes
        self.enforcing = ALWAYS_ALLOW not in modes
        """False if every authenticated user may do everything."""
        self.usage = usage
        self._registry = registry

    @cached_property
    def rbac(self) -> "RbacAuthorizer":
        from kubejam_apiserver.auth.rbac import RbacAuthorizer

        return RbacAuthorizer(self._registry)

    @cached_property
    def _nodes(self) -> "NodeAuthorizer":
        from kubejam_apiserver.auth.nodes import NodeAuthorizer

        return NodeAuthorizer(self._registry)

    def authorize(self, user: User, asked: RequestAttributes) -> Decision:
        if MASTERS in user.groups:
            return ALLOWED
        reasons = ""
        for mode in self.modes:
            if mode == RBAC:
                decision = self.rbac.authorize(user, asked)
            elif mode == NODE:
                if (node := user.node) is None:
                    continue
                decision = self._nodes.authorize(node, asked)
            else:
                decision = ALLOWED if mode == ALWAYS_ALLOW else _DENIED
            if decision.allowed:
                return decision
            reasons += f"\n{decision.reason}" if decision.reason else ""
        return Decision(False, reasons[1:])

    def require(self, user: User, asked: RequestAttributes) -> None:
        """Raise the 403 unless the user may do this. It counts as a use of the user's permissions."""
        decision = self.authorize(user, asked)
        self.usage.record(user, asked, decision.allowed)
        if not decision.allowed:
            raise forbidden(user, asked, decision.reason)

    def require_create(self, request: Request) -> None:
        """Authorize an update or an apply that has found no object, and is about to create one."""
        self.require(request.user, attributes_of(request)._replace(verb="create"))

    def filter(self, proceed: Handler, request: Request) -> Awaitable[None]:
        """Pass a request on if it is allowed, and note the decision in its audit event."""
        user = request.user
        if MASTERS in user.groups and request.trail is None:
            return proceed(request)
        asked = attributes_of(request)
        allowed, reason, _ = self.authorize(user, asked)
        self.usage.record(user, asked, allowed)
        if request.trail is not None:
            request.trail.annotate("authorization.k8s.io/decision", "allow" if allowed else "forbid")
            request.trail.annotate("authorization.k8s.io/reason", reason)
        if not allowed:
            raise forbidden(user, asked, reason)
        return proceed(request)

    def review(self, spec: Object) -> Decision:
        """Decide the question in the spec of a SubjectAccessReview."""
        user = User(spec.get("user", ""), tuple(spec.get("groups") or ()))
        return self.authorize(user, reviewed_attributes(spec))


def reviewed_attributes(spec: Object) -> RequestAttributes:
    """Return what the spec of an access review asks about."""
    if (asked := spec.get("resourceAttributes")) is None:
        asked = spec["nonResourceAttributes"]
        return RequestAttributes(asked.get("verb", ""), path=asked.get("path", ""))
    selector = asked.get("fieldSelector") or {}
    fields = field_requirements(selector.get("rawSelector", ""))
    fields += selectors.from_expressions(selector.get("requirements"))
    return RequestAttributes(**{key: asked.get(key, "") for key in _REVIEWED}, fields=fields)
