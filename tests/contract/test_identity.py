import base64
import json

from tests.contract.probe import BAD_REQUEST, INVALID, NOT_FOUND, has
from tests.objects import manifest, secret
from tests.waiting import wait_for

AUTHENTICATION = "/apis/authentication.k8s.io/v1"


def token_for(t, **spec):
    request = manifest("authentication.k8s.io/v1", "TokenRequest", "default", spec=spec)
    return t.post(t.path("v1", "serviceaccounts/default/token"), request, want=201)["status"]["token"]


def review(t, token, **spec):
    return t.post(f"{AUTHENTICATION}/tokenreviews", {"spec": {"token": token, **spec}}, want=201)["status"]


def test_a_requested_token_authenticates_its_account(t):
    token, name = token_for(t), f"system:serviceaccount:{t.ns}:default"
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert (claims["sub"], claims["exp"] - claims["iat"]) == (name, 3600)
    has(
        review(t, token),
        {"authenticated": True, "user.username": name, "user.groups.1": f"system:serviceaccounts:{t.ns}"},
    )
    with t.credentials.client(token=token) as http:
        has(t.post(f"{AUTHENTICATION}/selfsubjectreviews", {}, http=http), {"status.userInfo.username": name})


def test_a_token_is_good_only_for_its_audience(t):
    token = token_for(t, audiences=["vault"])
    has(review(t, token), {"authenticated": None})
    has(review(t, token, audiences=["other", "vault"]), {"authenticated": True, "audiences": ["vault"]})


def test_a_forged_token_is_nobodys(t):
    head, claims, _ = token_for(t).split(".")
    has(review(t, f"{head}.{claims}.AAAA"), {"authenticated": None})


def test_a_bound_token_ends_with_its_object(t):
    t.post(t.secrets, secret())
    token = token_for(t, boundObjectRef={"apiVersion": "v1", "kind": "Secret", "name": "a"})
    t.delete(f"{t.secrets}/a")
    wait_for(lambda: not review(t, token).get("authenticated"))


def test_token_requests_that_are_refused(t):
    accounts = t.path("v1", "serviceaccounts")
    t.post(f"{accounts}/missing/token", {}, want=NOT_FOUND)
    t.post(f"{accounts}/default/token", {"spec": {"expirationSeconds": 5}}, want=INVALID)
    t.post(f"{AUTHENTICATION}/tokenreviews", {"spec": {}}, want=BAD_REQUEST)


def test_the_administrator_may_do_everything(t):
    path = "/apis/authorization.k8s.io/v1/selfsubject"
    has(
        t.post(f"{path}accessreviews", {"spec": {"resourceAttributes": {"verb": "get"}}}),
        {"status.allowed": True},
    )
    t.post(f"{path}accessreviews", {"spec": {}}, want=INVALID)
    rules = t.post(f"{path}rulesreviews", {"spec": {"namespace": t.ns}})["status"]["resourceRules"]
    assert {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]} in rules


def test_impersonation(t):
    headers = [("Impersonate-User", "jo"), ("Impersonate-Group", "a"), ("Impersonate-Group", "b")]
    reply = t.http.post(f"{AUTHENTICATION}/selfsubjectreviews", json={}, headers=headers).json()
    has(reply, {"status.userInfo": {"username": "jo", "groups": ["a", "b", "system:authenticated"]}})
