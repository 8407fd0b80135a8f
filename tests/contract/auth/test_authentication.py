import base64
import json

import pytest

from tests.contract.auth.identities import AUTHENTICATION, Sender, rule
from tests.contract.probe import BAD_REQUEST, CONFLICT, INVALID, NOT_FOUND, has
from tests.objects import manifest, node, pod, secret
from tests.waiting import wait_for

EXTRA = "authentication.kubernetes.io/"


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def review(t, token, **spec):
    return t.post(f"{AUTHENTICATION}/tokenreviews", {"spec": {"token": token, **spec}})["status"]


def who(t, http):
    return t.post(f"{AUTHENTICATION}/selfsubjectreviews", {}, http=http)["status"]["userInfo"]


def is_unauthorized(t, token):
    """The real server closes the connection after a 401, so this uses one of its own."""
    with t.credentials.client(token=token) as http:
        return http.get("/api").status_code == 401


def bound_to(kind, name="a", **more):
    return {"boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name, **more}}


def test_a_token_carries_its_account_and_its_own_id(shared):
    token = shared.token()
    assert who(shared, shared.bearer(token)) == {
        "username": shared.user,
        "uid": shared.get(f"{shared.accounts}/default")["metadata"]["uid"],
        "groups": ["system:serviceaccounts", f"system:serviceaccounts:{shared.ns}", "system:authenticated"],
        "extra": {f"{EXTRA}credential-id": [f"JTI={claims_of(token)['jti']}"]},
    }


def test_a_pods_token_names_the_pod_and_its_node(t):
    node_uid = t.post("/api/v1/nodes", node(t.ns))["metadata"]["uid"]
    pod_uid = t.post(t.pods, pod(nodeName=t.ns))["metadata"]["uid"]
    token = t.token(**bound_to("Pod"), expirationSeconds=3607)
    claims = claims_of(token)
    has(
        claims["kubernetes.io"],
        {"pod": {"name": "a", "uid": pod_uid}, "node": {"name": t.ns, "uid": node_uid}},
    )
    assert (claims["kubernetes.io"]["warnafter"] - claims["iat"], claims["exp"] - claims["iat"]) == (
        3607,
        365 * 86400,
    )
    t.delete(f"/api/v1/nodes/{t.ns}")
    extra = review(t, token)["user"]["extra"]
    names = ("pod-name", "pod-uid", "node-name", "node-uid")
    assert [extra[EXTRA + name] for name in names] == [["a"], [pod_uid], [t.ns], [node_uid]]


@pytest.mark.parametrize("kind", ["Pod", "Secret", "Node"])
def test_a_token_is_invalidated_with_its_object(t, kind):
    obj = {"Pod": pod, "Secret": secret, "Node": node}[kind](t.ns)
    t.post(t.path_for(obj), obj)
    token = t.token(**bound_to(kind, t.ns))
    t.delete(f"{t.path_for(obj)}/{t.ns}")
    # The real server remembers a valid token for ten seconds, so each attempt asks for another audience too.
    attempts = map(str, range(10**6))
    error = wait_for(
        lambda: review(t, token, audiences=[*claims_of(token)["aud"], next(attempts)]).get("error")
    )
    assert error == "[invalid bearer token, service account token has been invalidated]"


def test_a_token_does_not_pass_to_a_new_account_of_the_same_name(t):
    token = t.token()
    t.delete(f"{t.accounts}/default")
    t.post(t.accounts, {"metadata": {"name": "default"}})
    attempts = map(str, range(10**6))
    wait_for(
        lambda: (
            "does not match claim"
            in review(t, token, audiences=[*claims_of(token)["aud"], next(attempts)]).get("error", "")
        )
    )
    assert is_unauthorized(t, token)


def test_a_token_for_another_audience_is_refused_by_the_server(shared):
    token = shared.token(audiences=["vault"])
    assert is_unauthorized(shared, token)
    wanted = '["vault"] is invalid for the target audiences ["https://kubernetes.default.svc"]'
    assert review(shared, token) == {"user": {}, "error": f"[invalid bearer token, token audiences {wanted}]"}


def test_text_that_is_no_token(shared):
    assert review(shared, "nonsense") == {"user": {}, "error": "invalid bearer token"}


@pytest.mark.parametrize(
    ("body", "want", "message"),
    [
        ({"spec": {"expirationSeconds": 599}}, INVALID, "may not specify a duration less than 10 minutes"),
        (
            {"spec": {"expirationSeconds": 2**32 + 1}},
            INVALID,
            "may not specify a duration larger than 2^32 seconds",
        ),
        ({"metadata": {"name": "other"}}, INVALID, "must match the service account name if specified"),
        ({"metadata": {"uid": "1"}}, CONFLICT, "does not match the UID of the service account"),
        (
            {"spec": bound_to("ConfigMap")},
            BAD_REQUEST,
            "cannot bind token to object of type /v1, Kind=ConfigMap",
        ),
        ({"spec": bound_to("Secret", "gone")}, NOT_FOUND, 'secrets "gone" not found'),
        (
            {"spec": bound_to("Secret", uid="1")},
            CONFLICT,
            'fulfilled on Secret "a": the UID in the bound object reference (1)',
        ),
        ({"spec": bound_to("Pod")}, BAD_REQUEST, "to pod running with different serviceaccount name."),
    ],
)
def test_a_token_request_that_is_refused(with_objects, body, want, message):
    assert message in with_objects.post(f"{with_objects.accounts}/default/token", body, want=want)["message"]


@pytest.fixture(scope="module")
def with_objects(shared):
    shared.post(shared.accounts, manifest("v1", "ServiceAccount", "other"))
    shared.post(shared.secrets, secret())
    shared.post(shared.pods, pod(serviceAccountName="other"))
    return shared


def impersonating(client, **headers):
    return Sender(client, [(f"Impersonate-{key.replace('_', '-')}", value) for key, value in headers.items()])


@pytest.mark.parametrize(
    ("headers", "seen"),
    [
        ({"user": "jo", "uid": "7"}, {"uid": "7", "groups": ["system:authenticated"]}),
        ({"user": "jo", "extra_a%2Fb": "c"}, {"extra": {"a/b": ["c"]}}),
        ({"user": "system:serviceaccount:n:a"}, {"groups.1": "system:serviceaccounts:n"}),
        ({"user": "system:serviceaccount:n:a", "group": "g"}, {"groups": ["g", "system:authenticated"]}),
        ({"user": "system:serviceaccount:N:a"}, {"groups": ["system:authenticated"]}),
        (
            {"user": "system:anonymous", "group": "system:masters"},
            {"groups": ["system:masters", "system:unauthenticated"]},
        ),
    ],
)
def test_who_an_impersonated_user_is(shared, headers, seen):
    has(who(shared, impersonating(shared.http, **headers)), {"username": headers["user"], **seen})


def test_a_group_cannot_be_impersonated_alone(shared):
    response = shared.send("GET", "/api", http=impersonating(shared.http, group="g"))
    assert (response.status_code, "without impersonating a user" in response.text) == (500, True)


def test_each_part_of_an_impersonation_needs_a_permission(t):
    client = impersonating(t.account, user="jo", group="devs", extra_scope="view", uid="7")
    for resource, group, name in (
        ("users", "", "jo"),
        ("groups", "", "devs"),
        ("userextras/scope", "authentication.k8s.io", "view"),
        ("uids", "authentication.k8s.io", "7"),
    ):
        action = f'impersonate resource "{resource}" in API group "{group}" at the cluster scope'
        assert t.refusal("GET", "/api", http=client).endswith(
            f'"{name}" is forbidden: User "{t.user}" cannot {action}'
        )
        t.grant(rule("impersonate", resource, group, name), everywhere=True)
    assert 'User "jo" cannot list' in t.refusal("GET", t.pods, http=client)


def test_an_account_is_impersonated_within_its_namespace(t):
    t.grant(rule("impersonate", "serviceaccounts"))
    name = f"system:serviceaccount:{t.ns}:other"
    has(who(t, impersonating(t.account, user=name)), {"username": name, "extra": None})
    t.refusal("GET", "/api", http=impersonating(t.account, user="system:serviceaccount:default:other"))
