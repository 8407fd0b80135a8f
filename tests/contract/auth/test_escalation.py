import pytest

from tests.contract.auth.identities import RBAC, REQUESTS, binding, role, rule, signing_request
from tests.contract.probe import HOLD, NOT_FOUND

WRITE_RBAC = rule("create update patch", "roles rolebindings clusterroles clusterrolebindings", RBAC)
JO = {"kind": "User", "name": "jo"}


def test_a_role_may_hold_what_its_writer_holds(t):
    t.grant(WRITE_RBAC, rule("*", "pods"), rule("get", "secrets"))
    t.post(t.roles, role("r", rule("get delete", "pods"), rule("get", "secrets", names="a")), http=t.account)
    t.post(t.bindings, binding("b", "Role", "r", JO), http=t.account)


def test_a_refused_role_lists_what_is_not_held(t):
    t.grant(WRITE_RBAC, rule("get", "pods"))
    wanted = role("r", rule("get list watch", "pods"), rule("get", "jobs", "batch", "a"))
    groups = f'["system:serviceaccounts" "system:serviceaccounts:{t.ns}" "system:authenticated"]'
    assert t.refusal("POST", t.roles, wanted).splitlines() == [
        f'roles.{RBAC} "r" is forbidden: user "{t.user}" (groups={groups}) '
        "is attempting to grant RBAC permissions not currently held:",
        '{APIGroups:[""], Resources:["pods"], Verbs:["list" "watch"]}',
        '{APIGroups:["batch"], Resources:["jobs"], ResourceNames:["a"], Verbs:["get"]}',
    ]
    t.get(f"{t.roles}/r", want=NOT_FOUND)


@pytest.mark.parametrize(
    "wanted",
    [
        rule("*", "pods"),
        rule("get", "*"),
        rule("get", "pods", "*"),
        rule("get", "secrets"),
        rule("get", "pods/log"),
    ],
)
def test_what_is_held_does_not_cover_something_wider(t, wanted):
    t.grant(WRITE_RBAC, rule("get", "pods"), rule("get", "secrets", names="a"))
    assert "not currently held" in t.refusal("POST", t.roles, role("r", wanted))


def test_a_cluster_role_needs_permissions_that_hold_everywhere(t):
    t.grant(WRITE_RBAC, everywhere=True)
    t.grant(rule("get", "pods"))
    wanted = role(
        t.ns, rule("get", "pods"), {"verbs": ["get", "post"], "nonResourceURLs": ["/x"]}, kind="ClusterRole"
    )
    assert t.refusal("POST", t.cluster_roles, wanted).splitlines()[1:] == [
        '{APIGroups:[""], Resources:["pods"], Verbs:["get"]}',
        '{NonResourceURLs:["/x"], Verbs:["get"]}',
        '{NonResourceURLs:["/x"], Verbs:["post"]}',
    ]


def test_escalate_allows_any_role(t):
    t.grant(WRITE_RBAC, rule("escalate", "roles", RBAC))
    t.post(t.roles, role("r", rule("*", "*", "*")), http=t.account)
    assert "not currently held" in t.refusal("POST", t.bindings, binding("b", "Role", "r", t.subject))


def test_escalate_by_name_allows_what_has_that_name_in_its_url(t):
    t.grant(WRITE_RBAC, rule("escalate", "roles", RBAC, "r"))
    t.refusal("POST", t.roles, role("r", rule("get", "pods")))
    t.put(f"{t.roles}/r", role("r", rule("get", "pods")), http=t.account, want=201)
    t.merge(f"{t.roles}/r", {"rules": [rule("get", "secrets")]}, http=t.account)


def test_bind_allows_a_binding_to_the_roles_that_it_names(t):
    t.grant(WRITE_RBAC, rule("bind", "clusterroles", RBAC, "system:node"))
    t.post(t.bindings, binding("a", "ClusterRole", "system:node", JO), http=t.account)
    t.refusal("POST", t.bindings, binding("b", "ClusterRole", "cluster-admin", JO))


def test_a_binding_to_a_missing_role_needs_bind(t):
    t.grant(WRITE_RBAC)
    status = t.post(t.bindings, binding("b", "Role", "gone", JO), http=t.account, want=NOT_FOUND)
    assert status["message"] == f'rolebindings.{RBAC} "gone" not found'


def test_only_finalizers_and_owners_of_a_stronger_role_may_change(t):
    t.grant(WRITE_RBAC)
    t.post(t.roles, role("r", rule("get", "pods")))
    t.merge(f"{t.roles}/r", {"metadata": {"finalizers": [HOLD]}}, http=t.account)
    t.refusal(
        "PATCH", f"{t.roles}/r", {"metadata": {"labels": {"a": "b"}}}, ctype="application/merge-patch+json"
    )


def test_aggregation_needs_every_permission(t):
    t.grant(WRITE_RBAC, everywhere=True)
    aggregated = role(
        t.ns, kind="ClusterRole", aggregationRule={"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}
    )
    assert t.refusal("POST", t.cluster_roles, aggregated).endswith(
        "must have cluster-admin privileges to use the aggregationRule"
    )


@pytest.mark.parametrize(
    ("verb", "subresource", "outcome", "signers"),
    [
        ("approve", "approval", "Approved", "example.com/signer"),
        ("sign", "status", "Failed", "example.com/*"),
    ],
)
def test_approving_and_signing_need_a_permission_on_the_signer(t, verb, subresource, outcome, signers):
    t.grant(
        rule("update", f"certificatesigningrequests/{subresource}", "certificates.k8s.io"), everywhere=True
    )
    request = t.post(REQUESTS, signing_request(t.ns))
    request["status"] = {"conditions": [{"type": outcome, "status": "True"}]}
    path = f"{REQUESTS}/{t.ns}/{subresource}"
    assert t.refusal("PUT", path, request).endswith(
        f'user not permitted to {verb} requests with signerName "example.com/signer"'
    )
    t.grant(rule(verb, "signers", "certificates.k8s.io", signers), everywhere=True)
    t.put(path, request, http=t.account)


def test_nobody_may_request_a_certificate_for_the_masters(t):
    request = signing_request(t.ns, "CN=jo,O=system:masters", "kubernetes.io/kube-apiserver-client")
    assert t.refusal("POST", REQUESTS, request, http=t.http).endswith(
        "signer with system:masters group is not allowed"
    )
