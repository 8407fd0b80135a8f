"""Tokens, and the questions that a client can ask about who it is and what it may do."""

import time

from kubejam_apiserver import causes, status
from kubejam_apiserver.auth.tokens import ISSUER
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.routes import bodies
from kubejam_apiserver.routes.call import Call
from kubejam_apiserver.users import User
from kubejam_wire.kube.objects import Object, timestamp

_DEFAULT_LIFETIME = 3600
_SHORTEST_LIFETIME = 600
_LONGEST_LIFETIME = 2**32
_BINDABLE = {"Pod": "pods", "Secret": "secrets", "Node": "nodes"}
_NOT_ENFORCED = "kubejam does not enforce RBAC: every authenticated user may do everything"


async def token_request(call: Call) -> None:
    request = call.request
    asked = await bodies.read_struct(request, builtin.struct("io.k8s.api.authentication.v1.TokenRequest"))
    account, spec = ((await call.collection.get(request.namespace, request.name)).decode(), asked["spec"])
    spec["audiences"] = spec["audiences"] or [ISSUER]
    lifetime = spec["expirationSeconds"]
    lifetime = spec["expirationSeconds"] = _DEFAULT_LIFETIME if lifetime is None else lifetime
    if not _SHORTEST_LIFETIME <= lifetime <= _LONGEST_LIFETIME:
        problem = "may not specify a duration less than 10 minutes, or larger than 2^32 seconds"
        cause = causes.invalid("spec.expirationSeconds", lifetime, problem)
        status.refuse_invalid("authentication.k8s.io", "TokenRequest", "", [cause])
    bound_to = spec["boundObjectRef"] and await _bound_object(call, spec["boundObjectRef"])
    expires = int(time.time()) + lifetime
    token = call.authenticator.tokens.issue(account, spec["audiences"], expires, bound_to or None)
    meta = {key: account["metadata"][key] for key in ("name", "namespace", "uid")}
    request.reply_object(
        {
            "kind": "TokenRequest",
            "apiVersion": "authentication.k8s.io/v1",
            "metadata": meta | {"creationTimestamp": timestamp()},
            "spec": spec,
            "status": {"token": token, "expirationTimestamp": timestamp(expires)},
        },
        201,
    )


async def _bound_object(call: Call, reference: Object) -> Object:
    if (plural := _BINDABLE.get(reference.get("kind", ""))) is None:
        raise status.bad_request(f"a token can be bound only to a {' or '.join(_BINDABLE)}")
    collection, name = await call.registry.named(plural), reference.get("name", "")
    record = await collection.get(call.request.namespace if collection.resource.namespaced else "", name)
    uid = record.decode()["metadata"]["uid"]
    if reference.get("uid", uid) != uid:
        why = f"the UID in the bound object reference does not match the UID in record ({uid})"
        raise status.conflict(collection.resource, name, why)
    return reference | {"uid": uid}


async def token_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    if not (token := asked["spec"].get("token")):
        raise status.bad_request("token is required for TokenReview in authentication")
    user, audiences = await call.authenticator.review(token, asked["spec"].get("audiences", [ISSUER]))
    answer: Object = {"user": {}, "error": "invalid bearer token"}
    if user is not None:
        answer = {"authenticated": True, "user": _user_info(user), "audiences": audiences}
    call.request.reply_object(asked | {"status": answer}, 201)


async def self_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    answer = {"userInfo": _user_info(call.request.user)}
    call.request.reply_object(asked | {"metadata": {"creationTimestamp": timestamp()}, "status": answer}, 201)


async def access_review(call: Call) -> None:
    asked, request = await bodies.read_object(call), call.request
    spec, about_self = asked["spec"], call.resource.plural.startswith("self")
    problems = []
    if ("resourceAttributes" in spec) == ("nonResourceAttributes" in spec):
        problem = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
        problems.append(causes.invalid("spec.resourceAttributes", None, problem))
    if not about_self and "user" not in spec and "groups" not in spec:
        problems.append(causes.invalid("spec.user", "", "at least one of user or group must be specified"))
    status.refuse_invalid(call.resource.group, call.resource.kind, "", problems)
    if not about_self or "system:masters" not in request.user.groups:
        request.warnings.append(_NOT_ENFORCED)
    request.reply_object(asked | {"status": {"allowed": True}}, 201)


async def rules_review(call: Call) -> None:
    asked = await bodies.read_object(call)
    if not asked["spec"]:
        raise status.bad_request("no namespace on request")
    rules = {
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        "incomplete": False,
    }
    call.request.reply_object(asked | {"spec": {}, "status": rules}, 201)


def _user_info(user: User) -> Object:
    return {"username": user.name, "groups": user.groups} | ({"uid": user.uid} if user.uid else {})
