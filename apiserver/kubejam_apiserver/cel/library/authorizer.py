"""The `authorizer` variable of admission, with which an expression asks what a user may do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kubejam_apiserver import names
from kubejam_apiserver.cel.cost import spend
from kubejam_apiserver.cel.library.signatures import Functions
from kubejam_apiserver.cel.values import Opaque
from kubejam_wire.kube.objects import Object

Review = Callable[[Object], tuple[bool, str, str]]
"""Takes the spec of a SubjectAccessReview, and returns whether it is allowed, why, and any error."""

_CHECK_COST = 350_000  # As on the real server, this allows two checks in one expression.


@dataclass(frozen=True, slots=True)
class Authorizer(Opaque):
    type_name = "kubernetes.authorization.Authorizer"
    review: Review
    subject: Object
    """The fields of a SubjectAccessReview that say who is asking."""

    def service_account(self, namespace: str, name: str) -> "Authorizer":
        if names.dns_subdomain(name):
            raise ValueError("Invalid service account name")
        if names.dns_label(namespace):
            raise ValueError("Invalid service account namespace")
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
        return replace(self, subject={"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups})


@dataclass(frozen=True, slots=True)
class _Decision(Opaque):
    type_name = "kubernetes.authorization.Decision"
    allowed: bool
    reason: str
    error: str


@dataclass(frozen=True, slots=True)
class _Check(Opaque):
    authorizer: Authorizer
    attributes: Object

    def decide(self, key: str, verb: str) -> _Decision:
        spend(_CHECK_COST)
        return _Decision(
            *self.authorizer.review(self.authorizer.subject | {key: self.attributes | {"verb": verb}})
        )


class _PathCheck(_Check):
    type_name = "kubernetes.authorization.PathCheck"


class _GroupCheck(_Check):
    type_name = "kubernetes.authorization.GroupCheck"


class ResourceCheck(_Check):
    type_name = "kubernetes.authorization.ResourceCheck"


def _path(authorizer: Authorizer, path: str) -> _PathCheck:
    if not path.strip():
        raise ValueError("path must not be empty")
    return _PathCheck(authorizer, {"path": path})


def _narrow(attribute: str, check: _Check, value: str) -> ResourceCheck:
    if attribute == "resource" and not value.strip():
        raise ValueError("resource must not be empty")
    given = {"rawSelector": value} if attribute.endswith("Selector") else value
    return ResourceCheck(check.authorizer, check.attributes | {attribute: given})


_AUTHORIZER = Authorizer.type_name
_PATH = _PathCheck.type_name
_GROUP = _GroupCheck.type_name
_RESOURCE = ResourceCheck.type_name
_DECISION = _Decision.type_name

FUNCTIONS: Functions = {
    f"<{_AUTHORIZER}>.path(string) -> {_PATH}": _path,
    f"<{_AUTHORIZER}>.group(string) -> {_GROUP}": lambda asker, group: _GroupCheck(asker, {"group": group}),
    f"<{_AUTHORIZER}>.serviceAccount(string, string) -> {_AUTHORIZER}": Authorizer.service_account,
    f"<{_GROUP}>.resource(string) -> {_RESOURCE}": partial(_narrow, "resource"),
    **{
        f"<{_RESOURCE}>.{attribute}(string) -> {_RESOURCE}": partial(_narrow, attribute)
        for attribute in ("subresource", "namespace", "name", "fieldSelector", "labelSelector")
    },
    f"<{_PATH}>.check(string) -> {_DECISION}": lambda check, verb: check.decide(
        "nonResourceAttributes", verb
    ),
    f"<{_RESOURCE}>.check(string) -> {_DECISION}": lambda check, verb: check.decide(
        "resourceAttributes", verb
    ),
    f"<{_DECISION}>.allowed() -> bool": lambda decision: decision.allowed,
    f"<{_DECISION}>.reason() -> string": lambda decision: decision.reason,
    f"<{_DECISION}>.errored() -> bool": lambda decision: bool(decision.error),
    f"<{_DECISION}>.error() -> string": lambda decision: decision.error,
}
