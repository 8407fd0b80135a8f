"""The `token` subresource of a ServiceAccount."""

from typing import NamedTuple

from kubejam_apiserver import causes, status
from kubejam_apiserver.auth.tokens import ISSUER, reference
from kubejam_apiserver.causes import show
from kubejam_apiserver.registry.admission import Attributes
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.routes import bodies, query
from kubejam_apiserver.routes.call import Call
from kubejam_base import realtime
from kubejam_wire.kube.objects import Object, timestamp

_GROUP = "authentication.k8s.io"
_DEFAULT_LIFETIME = 3600
_SHORTEST_LIFETIME = 600
_LONGEST_LIFETIME = 2**32
_PROJECTED_LIFETIME = 3607
"""A pod's own token asks for this, and is valid for a year in case its program never reads it again."""
_YEAR = 365 * 24 * 3600
_BINDABLE = ("Pod", "Secret", "Node")


class _Named(NamedTuple):
    group: str
    plural: str


async def token_request(call: Call) -> None:
    request = call.request
    write = query.write_options(request)
    asked = await bodies.read_struct(request, builtin.struct("io.k8s.api.authentication.v1.TokenRequest"))
    asked = {"kind": "TokenRequest", "apiVersion": f"{_GROUP}/v1"} | asked
    if asked["spec"]["expirationSeconds"] is None:
        asked["spec"]["expirationSeconds"] = _DEFAULT_LIFETIME
    attributes = Attributes.of_write(call.resource, request.namespace, request.name, asked, None, write)
    await call.registry.admission.run("mutate", attributes)
    asked = attributes.obj
    spec = asked["spec"]
    account = await _account(call, asked["metadata"])
    spec["audiences"] = spec["audiences"] or [ISSUER]
    identity = {key: account["metadata"][key] for key in ("name", "namespace", "uid")}
    asked["metadata"] |= identity | {"creationTimestamp": timestamp()}
    status.refuse_invalid(_GROUP, "TokenRequest", "", _check_lifetime(spec["expirationSeconds"]))
    await call.registry.admission.run("validate", attributes)
    more = await _bound_objects(call, spec["boundObjectRef"]) if spec["boundObjectRef"] is not None else {}
    now = int(realtime.time())
    expires = really_expires = now + spec["expirationSeconds"]
    if "pod" in more and (spec["expirationSeconds"], spec["audiences"]) == (_PROJECTED_LIFETIME, [ISSUER]):
        more["warnafter"] = expires
        really_expires = now + _YEAR
    token = call.authenticator.tokens.issue(account, spec["audiences"], really_expires, more)
    request.reply_object(asked | {"status": {"token": token, "expirationTimestamp": timestamp(expires)}}, 201)


async def _account(call: Call, meta: Object) -> Object:
    """Return the account in the URL, which the body need not name but may not contradict."""
    request = call.request
    if meta.get("namespace", request.namespace) != request.namespace:
        raise status.wrong_namespace()
    if meta.get("name", request.name) != request.name:
        cause = causes.invalid(
            "metadata.name", meta["name"], "must match the service account name if specified"
        )
        status.refuse_invalid(_GROUP, "TokenRequest", request.name, [cause])
    account = (await call.collection.get(request.namespace, request.name)).decode()
    if meta.get("uid", uid := account["metadata"]["uid"]) != uid:
        why = (
            f"the UID in the token request ({meta['uid']}) "
            f"does not match the UID of the service account ({uid})"
        )
        raise status.conflict(_Named(_GROUP, "TokenRequest"), request.name, why)
    return account


def _check_lifetime(seconds: int) -> causes.Causes:
    if not _SHORTEST_LIFETIME <= seconds <= _LONGEST_LIFETIME:
        limit = "less than 10 minutes" if seconds < _SHORTEST_LIFETIME else "larger than 2^32 seconds"
        yield causes.invalid("spec.expirationSeconds", seconds, f"may not specify a duration {limit}")


async def _bound_objects(call: Call, bound: Object) -> Object:
    """Return the claims that name the bound object, and the node of a bound pod."""
    request = call.request
    kind = bound.get("kind", "")
    name = bound.get("name", "")
    group, _, version = bound.get("apiVersion", "").rpartition("/")
    if group or kind not in _BINDABLE:
        raise status.bad_request(f"cannot bind token to object of type {group}/{version}, Kind={kind}")
    if not name:
        raise status.bad_request("Name parameter required.")
    collection = await call.registry.named(f"{kind.lower()}s")
    obj = (await collection.get(request.namespace if collection.resource.namespaced else "", name)).decode()
    claims = {kind.lower(): reference(obj)}
    if kind == "Pod":
        if obj["spec"].get("serviceAccountName") != request.name:
            raise status.bad_request(
                f"cannot bind token for serviceaccount {show(request.name)} "
                "to pod running with different serviceaccount name."
            )
        if node := obj["spec"].get("nodeName"):
            record = call.registry.peek("nodes", "", node)
            claims["node"] = reference(record.decode()) if record else {"name": node}
    if bound.get("uid", obj["metadata"]["uid"]) != obj["metadata"]["uid"]:
        why = (
            f"the UID in the bound object reference ({bound['uid']}) does not match the UID in record. "
            "The object might have been deleted and then recreated"
        )
        raise status.conflict(_Named("", kind), name, why)
    return claims
