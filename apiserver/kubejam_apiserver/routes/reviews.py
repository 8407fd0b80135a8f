"""The questions that a client can ask about who a user is, and what that user may do."""

from kubejam_apiserver import causes, status
from kubejam_apiserver.auth.accounts import InvalidToken
from kubejam_apiserver.auth.authorizer import reviewed_attributes
from kubejam_apiserver.auth.modes import ALWAYS_ALLOW, NODE, NOT_ENFORCED, RBAC
from kubejam_apiserver.auth.tokens import ISSUER
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.kinds.metadata import SET_OPERATORS
from kubejam_apiserver.routes import bodies
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.users import MASTERS
from kubejam_wire.kube.objects import Object, timestamp

_EVERYTHING: list[Object] = [
    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]},
    {"verbs": ["*"], "nonResourceURLs": ["*"]},
]


async def token_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    if not (token := asked["spec"].get("token")):
        raise status.bad_request("token is required for TokenReview in authentication")
    try:
        user, audiences = await call.authenticator.review(token, asked["spec"].get("audiences", [ISSUER]))
        answer = {"authenticated": True, "user": user.info(), "audiences": audiences}
    except InvalidToken as error:
        answer = {
            "user": {},
            "error": f"[invalid bearer token, {error}]" if error.args else "invalid bearer token",
        }
    call.request.reply_object(asked | {"status": answer}, 201)


async def self_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    answer = {"userInfo": call.request.user.info()}
    call.request.reply_object(asked | {"metadata": {"creationTimestamp": timestamp()}, "status": answer}, 201)


async def access_review(call: Call) -> None:
    """Serve a SubjectAccessReview, a LocalSubjectAccessReview or a SelfSubjectAccessReview."""
    request = call.request
    asked = await bodies.read_object(call)
    spec = asked["spec"]
    about_self = call.resource.plural.startswith("self")
    if not call.resource.namespaced:
        asked["metadata"].pop("namespace", None)
    elif asked["metadata"].setdefault("namespace", request.namespace) != request.namespace:
        raise status.wrong_namespace()
    status.refuse_invalid(call.resource.group, "", "", _check_review(asked, about_self))
    if about_self:
        decision = call.authorizer.authorize(request.user, reviewed_attributes(spec))
    else:
        decision = call.authorizer.review(spec)
    if not call.authorizer.enforcing and not (about_self and MASTERS in request.user.groups):
        request.warnings.append(NOT_ENFORCED)
    answer = {"allowed": decision.allowed} | ({"reason": decision.reason} if decision.reason else {})
    request.reply_object(asked | {"status": answer}, 201)


def _check_review(review: Object, about_self: bool) -> Causes:
    spec = review["spec"]
    resource = spec.get("resourceAttributes")
    path = spec.get("nonResourceAttributes")
    if resource is not None and path is not None:
        problem = "cannot be specified in combination with resourceAttributes"
        yield causes.invalid("spec.nonResourceAttributes", path, problem)
    if resource is None and path is None:
        problem = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        yield causes.invalid("spec.resourceAttributes", None, problem)
    if not about_self and "user" not in spec and "groups" not in spec:
        yield causes.invalid("spec.user", "", "at least one of user or group must be specified")
    for field in ("fieldSelector", "labelSelector"):
        if (selector := (resource or {}).get(field)) is not None:
            yield from _check_selector(f"spec.resourceAttributes.{field}", selector)
    namespace = review["metadata"].get("namespace")
    if any(value for key, value in review["metadata"].items() if key not in ("namespace", "managedFields")):
        problem = "must be empty except for namespace" if namespace else "must be empty"
        yield causes.invalid("metadata", review["metadata"], problem)
    if namespace and resource is not None and resource.get("namespace") != namespace:
        given = resource.get("namespace", "")
        yield causes.invalid("spec.resourceAttributes.namespace", given, "must match metadata.namespace")
    if namespace and path is not None:
        yield causes.invalid("spec.nonResourceAttributes", path, "disallowed on this kind of request")


def _check_selector(path: str, selector: Object) -> Causes:
    if not selector:
        problem = f"when {path} is specified, requirements or rawSelector is required"
        yield causes.required(f"{path}.requirements", problem)
    if len(selector) > 1:
        problem = "may not specified at the same time as requirements"
        yield causes.invalid(f"{path}.rawSelector", selector["rawSelector"], problem)
    for index, requirement in enumerate(selector.get("requirements", ())):
        at = f"{path}.requirements[{index}]"
        if not requirement["key"]:
            yield causes.required(f"{at}.key", "must be specified")
        if check_values := SET_OPERATORS.get(requirement["operator"]):
            yield from check_values(at, requirement)


async def rules_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    if not (namespace := asked["spec"].get("namespace")):
        raise status.bad_request("no namespace on request")
    user = call.request.user
    modes = call.authorizer.modes
    incomplete = NODE in modes and user.node is not None
    errors = ["node authorizer does not support user rule resolution"] if incomplete else []
    grants = list(call.authorizer.rbac.grants(user, namespace)) if RBAC in modes else []
    rules = [rule for grant in grants for rule in grant.rules] + (
        _EVERYTHING if ALWAYS_ALLOW in modes else []
    )
    answer = {
        "resourceRules": [rule for rule in rules if rule.get("resources")],
        "nonResourceRules": [rule for rule in rules if rule.get("nonResourceURLs")],
        "incomplete": incomplete,
    }
    if problem := status.joined_errors([*errors, *(grant.error for grant in grants)]):
        answer["evaluationError"] = problem
    call.request.reply_object(asked | {"spec": {}, "status": answer}, 201)
