import pytest

from tests.contract.auth.identities import AUTHORIZATION, FORBIDDEN, RBAC, binding, role, rule
from tests.contract.probe import BAD_REQUEST, INVALID, NOT_FOUND, blames, has
from tests.objects import configmap, manifest
from tests.waiting import wait_for

APPLY = {"ctype": "application/apply-patch+yaml", "fieldManager": "test"}


@pytest.mark.parametrize(
    ("method", "path", "subject", "action"),
    [
        (
            "GET",
            "/api/v1/namespaces/n/pods",
            "pods",
            'list resource "pods" in API group "" in the namespace "n"',
        ),
        ("GET", "/api/v1/pods?watch=1", "pods", 'watch resource "pods" in API group "" at the cluster scope'),
        (
            "GET",
            "/api/v1/namespaces/n",
            'namespaces "n"',
            'get resource "namespaces" in API group "" in the namespace "n"',
        ),
        (
            "GET",
            "/api/v1/nodes/a/proxy/x/y",
            'nodes "a"',
            'get resource "nodes/proxy" in API group "" at the cluster scope',
        ),
        (
            "GET",
            "/api/v1/nodes?fieldSelector=metadata.name%3Da",
            'nodes "a"',
            'list resource "nodes" in API group "" at the cluster scope',
        ),
        (
            "DELETE",
            "/api/v1/nodes",
            "nodes",
            'deletecollection resource "nodes" in API group "" at the cluster scope',
        ),
        (
            "PUT",
            "/apis/apps/v1/namespaces/n/deployments/a/scale",
            'deployments.apps "a"',
            'update resource "deployments/scale" in API group "apps" in the namespace "n"',
        ),
        (
            "POST",
            "/apis/no.such/v1/things",
            "things.no.such",
            'create resource "things" in API group "no.such" at the cluster scope',
        ),
        ("GET", "/metrics", "", 'get path "/metrics"'),
        ("POST", "/apis", "", 'post path "/apis"'),
        ("GET", "/a%3Cb%3E", "", 'get path "/a&lt;b&gt;"'),
    ],
)
def test_a_refusal_names_the_user_and_the_action(shared, method, path, subject, action):
    response = shared.account.request(method, path, headers={})
    lead = f"{subject} is forbidden" if subject else "forbidden"
    has(response.json(), {"code": 403, "message": f'{lead}: User "{shared.user}" cannot {action}'})


def test_a_refusal_has_details(shared):
    status = shared.get(f"{shared.deploys}/a", http=shared.account, want=FORBIDDEN)
    assert status["details"] == {"name": "a", "group": "apps", "kind": "deployments"}


@pytest.mark.parametrize("path", ["/api", "/apis", "/apis/apps/v1", "/version", "/healthz", "/openapi/v3"])
def test_every_account_may_use_discovery(shared, path):
    assert shared.send("GET", path, http=shared.account).status_code == 200


@pytest.mark.parametrize(
    ("path", "code"), [("/version", 200), ("/livez", 200), ("/api", 403), ("/api/v1/pods", 403)]
)
def test_a_request_without_credentials_is_anonymous(shared, path, code):
    with shared.credentials.client(token="") as http:
        response = http.get(path)
    assert response.status_code == code
    assert code == 200 or 'User "system:anonymous" cannot' in response.json()["message"]


@pytest.fixture(scope="module")
def granted(shared):
    """A second namespace, whose account has these rules."""
    t = type(shared)(shared.credentials, shared.stack)
    t.grant(
        rule("get list", "configmaps"),
        rule("*", "deployments", "apps"),
        rule("get", "pods/log"),
        rule("update", "*/scale", "*"),
        rule("get list watch create", "secrets", names="one two"),
        rule("patch", "*", "batch"),
        rule("get", "services/*"),
    )
    t.grant(
        {"verbs": ["get"], "nonResourceURLs": ["/exact", "/tree/*"]}, rule("list", "nodes"), everywhere=True
    )
    return t


@pytest.mark.parametrize(
    ("question", "allowed"),
    [
        ("get - configmaps", True),
        ("watch - configmaps", False),
        ("get apps configmaps", False),
        ("frobnicate apps deployments", True),
        ("get apps deployments/status", False),
        ("get - pods/log", True),
        ("get - pods", False),
        ("update apps statefulsets/scale", True),
        ("update apps statefulsets", False),
        ("get - secrets two", True),
        ("get - secrets three", False),
        ("list - secrets", False),
        ("patch batch jobs/status", True),
        ("get - services/proxy", False),
        ("* - configmaps", False),
        ("list - nodes", True),
    ],
)
def test_what_a_rule_matches(granted, question, allowed):
    verb, group, full, *name = question.split()
    resource, _, subresource = full.partition("/")
    asked = {"verb": verb, "group": group.strip("-"), "resource": resource, "subresource": subresource}
    assert granted.decide(**asked, name="".join(name), namespace=granted.ns)["allowed"] == allowed


@pytest.mark.parametrize(
    ("path", "allowed"), [("/exact", True), ("/exact/a", False), ("/tree/a/b", True), ("/tree", False)]
)
def test_what_a_rule_for_urls_matches(granted, path, allowed):
    assert granted.decide(verb="get", path=path)["allowed"] == allowed


def test_a_role_holds_only_in_its_namespace(granted):
    granted.get(granted.cms, http=granted.account)
    granted.refusal("GET", "/api/v1/configmaps")
    granted.refusal("GET", "/api/v1/namespaces/default/configmaps")


def test_a_list_is_for_one_name_only_through_its_selector(granted):
    granted.get(granted.secrets, http=granted.account, fieldSelector="metadata.name=one")
    for selector in ("metadata.name=three", "metadata.name!=one", "metadata.name", ""):
        granted.refusal("GET", granted.secrets, fieldSelector=selector)


def test_a_create_has_no_name_to_match(granted):
    granted.refusal("POST", granted.secrets, manifest("v1", "Secret", "one"))


def test_a_change_of_a_role_or_a_binding_takes_effect(t):
    name = t.grant(rule("list", "configmaps"))
    t.get(t.cms, http=t.account)
    t.merge(f"{t.roles}/{name}", {"rules": [rule("list", "secrets")]})
    wait_for(lambda: t.send("GET", t.cms, http=t.account).status_code == 403)
    t.get(t.secrets, http=t.account)
    t.merge(f"{t.bindings}/{name}", {"subjects": [{"kind": "User", "name": "jo"}]})
    wait_for(lambda: t.send("GET", t.secrets, http=t.account).status_code == 403)
    t.get(t.secrets, http=t.acting_as("jo"))
    t.delete(f"{t.bindings}/{name}")
    wait_for(lambda: t.send("GET", t.secrets, http=t.acting_as("jo")).status_code == 403)


def test_a_role_binding_confines_a_cluster_role(t):
    t.post(t.bindings, binding("b", "ClusterRole", "cluster-admin", {"kind": "Group", "name": t.ns}))
    member = t.acting_as("jo", t.ns)
    wait_for(lambda: t.send("GET", t.secrets, http=member).is_success)
    t.get(f"/api/v1/namespaces/{t.ns}", http=member)
    t.refusal("GET", "/api/v1/nodes", http=member)
    t.refusal("GET", "/metrics", http=member)
    reason = t.decide("jo", [t.ns], verb="get", resource="pods", namespace=t.ns)["reason"]
    assert (
        reason == f'RBAC: allowed by RoleBinding "b/{t.ns}" of ClusterRole "cluster-admin" to Group "{t.ns}"'
    )


def test_an_account_in_a_role_binding_is_in_its_namespace_by_default(t):
    t.post(t.roles, role("r", rule("list", "pods")))
    t.post(t.bindings, binding("b", "Role", "r", {"kind": "ServiceAccount", "name": "default"}))
    reason = wait_for(
        lambda: t.decide(verb="list", resource="pods", namespace=t.ns).get("reason", "").partition("by ")[2]
    )
    assert reason == f'RoleBinding "b/{t.ns}" of Role "r" to ServiceAccount "default/{t.ns}"'


def test_a_refusal_names_a_role_that_is_missing(t):
    t.post(t.bindings, binding("b", "Role", "gone", t.subject))
    wait_for(lambda: t.refusal("GET", t.cms).endswith(f'"{t.ns}": RBAC: role.{RBAC} "gone" not found'))


def test_an_apply_or_an_update_that_creates_needs_create(t):
    leases = t.path("coordination.k8s.io/v1", "leases")
    t.grant(rule("patch", "configmaps"), rule("update", "leases", "coordination.k8s.io"))
    message = t.refusal("PATCH", f"{t.cms}/a", configmap(), **APPLY)
    assert (
        message == f'configmaps "a" is forbidden: User "{t.user}" cannot create '
        f'resource "configmaps" in API group "" in the namespace "{t.ns}"'
    )
    t.refusal("PUT", f"{leases}/a", {"metadata": {"name": "a"}})
    t.get(f"{t.cms}/a", want=NOT_FOUND)
    t.grant(rule("create", "configmaps", names="a"))
    t.call("PATCH", f"{t.cms}/a", configmap(), http=t.account, want=201, **APPLY)


def test_the_default_roles_exist(shared):
    has(shared.get(f"{shared.cluster_bindings}/cluster-admin"), {"subjects.0.name": "system:masters"})
    assert shared.get(f"{shared.cluster_roles}/view")["aggregationRule"]
    shared.get(f"/apis/{RBAC}/v1/namespaces/kube-system/roles/extension-apiserver-authentication-reader")
    assert shared.decide("system:kube-scheduler", verb="create", resource="pods", subresource="binding")[
        "allowed"
    ]


def test_an_account_can_ask_what_it_may_do(granted):
    t = granted
    ask = {"resourceAttributes": {"verb": "get", "resource": "configmaps", "namespace": t.ns}}
    has(
        t.post(f"{AUTHORIZATION}/selfsubjectaccessreviews", {"spec": ask}, http=t.account),
        {"status.allowed": True},
    )
    ask["resourceAttributes"]["verb"] = "delete"
    has(
        t.post(f"{AUTHORIZATION}/selfsubjectaccessreviews", {"spec": ask}, http=t.account),
        {"status": {"allowed": False}},
    )
    t.refusal("POST", f"{AUTHORIZATION}/subjectaccessreviews", {"spec": ask | {"user": "jo"}})


def test_an_account_can_list_its_rules(granted):
    def rules_in(namespace):
        review = {"spec": {"namespace": namespace}}
        return granted.post(f"{AUTHORIZATION}/selfsubjectrulesreviews", review, http=granted.account)[
            "status"
        ]

    own = rules_in(granted.ns)
    assert rule("get list watch create", "secrets", names="one two") in own["resourceRules"]
    assert {"verbs": ["get"], "nonResourceURLs": ["/exact", "/tree/*"]} in own["nonResourceRules"]
    has(own, {"incomplete": False, "evaluationError": None})
    elsewhere = rules_in("default")["resourceRules"]
    assert rule("list", "nodes") in elsewhere and rule("get list", "configmaps") not in elsewhere


def test_a_local_review_stays_in_its_namespace(granted):
    t = granted
    path = t.path("authorization.k8s.io/v1", "localsubjectaccessreviews")
    asked = {"verb": "get", "resource": "configmaps", "namespace": t.ns}
    has(t.post(path, {"spec": {"user": t.user, "resourceAttributes": asked}}), {"status.allowed": True})
    elsewhere = {"user": t.user, "resourceAttributes": asked | {"namespace": "default"}}
    blames(t.post(path, {"spec": elsewhere}, want=INVALID), "spec.resourceAttributes.namespace")
    url = {"user": t.user, "nonResourceAttributes": {"verb": "get", "path": "/"}}
    blames(t.post(path, {"spec": url}, want=INVALID), "spec.nonResourceAttributes")
    t.post(path, {"metadata": {"namespace": "default"}, "spec": elsewhere}, want=BAD_REQUEST)


@pytest.mark.parametrize(
    ("review", "field"),
    [
        ({"spec": {"user": "jo"}}, "spec.resourceAttributes"),
        ({"spec": {"resourceAttributes": {}}}, "spec.user"),
        (
            {
                "spec": {
                    "user": "jo",
                    "resourceAttributes": {
                        "fieldSelector": {"requirements": [{"key": "a", "operator": "In"}]}
                    },
                }
            },
            "spec.resourceAttributes.fieldSelector.requirements[0].values",
        ),
        (
            {"spec": {"user": "jo", "resourceAttributes": {}, "nonResourceAttributes": {}}},
            "spec.nonResourceAttributes",
        ),
        ({"metadata": {"name": "a"}, "spec": {"user": "jo", "resourceAttributes": {}}}, "metadata"),
        (
            {"spec": {"user": "jo", "resourceAttributes": {"fieldSelector": {}}}},
            "spec.resourceAttributes.fieldSelector.requirements",
        ),
    ],
)
def test_a_review_that_asks_nothing_clear_is_invalid(shared, review, field):
    blames(shared.post(f"{AUTHORIZATION}/subjectaccessreviews", review, want=INVALID), field)
