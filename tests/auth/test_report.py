import pytest
import yaml

import kubejam
from kubejam_apiserver.auth import usage
from tests import commands
from tests.contract.auth.identities import RBAC, binding, role, rule
from tests.objects import configmap

MAPS = "/api/v1/namespaces/default/configmaps"
SUBJECT = {"kind": "ServiceAccount", "name": "default", "namespace": "default"}
APPLY = {"params": {"fieldManager": "test"}, "headers": {"content-type": "application/apply-patch+yaml"}}


def work(http):
    """Return the status codes of a small program's requests."""
    responses = [
        http.get("/apis"),
        http.patch(f"{MAPS}/a", json=configmap(), **APPLY),
        http.delete(f"{MAPS}/a"),
        http.get("/api/v1/namespaces/default/pods/a/status"),
        http.get("/api/v1/namespaces/default/services"),
        http.get("/api/v1/services"),
        http.get("/api/v1/nodes"),
        http.get("/api/v1/namespaces/default"),
        http.get("/metrics"),
    ]
    return [response.status_code for response in responses]


def rules_by_kind(report):
    return {each["kind"]: each["rules"] for each in report.manifests if "rules" in each}


def summary(permissions):
    return [" ".join(filter(None, (p.verb, p.resource, p.name, p.namespace))) for p in permissions]


def test_the_roles_found_without_rbac_are_just_enough_under_it(cluster, client_of):
    with kubejam.Cluster(nodes=0) as permissive:
        expected = work(client_of(permissive.kubeconfig_for("default")))
        permissive.restart()
        printed = commands.kubejam("rbac", "default", "--kubeconfig", permissive.kubeconfig).stdout
        report = permissive.rbac("default")
    assert printed == str(report) and "RBAC is not enforced" in printed
    assert rules_by_kind(report) == {
        "ClusterRole": [
            rule("get", "namespaces"),
            rule("list", "nodes services"),
            {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
        ],
        "Role": [rule("create delete patch", "configmaps"), rule("get", "pods/status")],
    }
    cluster.apply(printed)
    assert work(client_of(cluster.kubeconfig_for("default"))) == expected
    again = cluster.rbac("default")
    assert (again.manifests, again.denied, again.unused, again.notes) == (report.manifests, [], [], [])


def test_what_was_denied_and_what_was_never_used(cluster, client_of):
    held = role("r", rule("get list", "configmaps"), rule("get", "secrets", names="a b"), rule("*", "pods"))
    cluster.apply(held, binding("b", "Role", "r", SUBJECT), binding("c", "Role", "gone", SUBJECT))
    http = client_of(cluster.kubeconfig_for("default"))
    for path in ("configmaps/x", "secrets/a", "secrets/c", "pods"):
        http.get(f"/api/v1/namespaces/default/{path}")
    report = cluster.rbac("default")
    assert rules_by_kind(report) == {
        "Role": [rule("get", "configmaps"), rule("list", "pods"), rule("get", "secrets", names="a")]
    }
    assert summary(report.denied) == ["get secrets c default"]
    assert summary(report.unused) == ["list configmaps default", "* pods default", "get secrets b default"]
    assert '#   get secrets "c" in the namespace default\n' in str(report)
    assert '"gone" not found' in report.notes[0]


def test_what_an_account_grants_counts_as_used(cluster, client_of):
    cluster.apply(
        role("r", rule("create", "roles", RBAC), rule("get", "pods")), binding("b", "Role", "r", SUBJECT)
    )
    http = client_of(cluster.kubeconfig_for("default"))
    http.post(
        f"/apis/{RBAC}/v1/namespaces/default/roles", json=role("s", rule("get", "pods"))
    ).raise_for_status()
    assert cluster.rbac("default").unused == []


def test_without_rbac_an_account_needs_what_it_grants_and_bind_for_an_unknown_role(client_of):
    with kubejam.Cluster(nodes=0) as cluster:
        http = client_of(cluster.kubeconfig_for("default"))
        root = f"/apis/{RBAC}/v1/namespaces/default"
        http.post(f"{root}/roles", json=role("r", rule("get", "pods")))
        http.post(f"{root}/rolebindings", json=binding("b", "ClusterRole", "view", SUBJECT))
        assert rules_by_kind(cluster.rbac("default"))["Role"] == [
            rule("get", "pods"),
            rule("create", "rolebindings roles", RBAC),
            rule("bind", "clusterroles", RBAC, "view"),
        ]


def test_a_name_cannot_add_to_the_manifests(cluster, client_of):
    client_of(cluster.kubeconfig_for("default")).get(f"{MAPS}/a%0Akind:%20Role%1B")
    text = str(cluster.rbac("default"))
    assert "a\\nkind: Role\\x1b" in text and list(yaml.safe_load_all(text)) == []


def test_the_report_says_when_requests_were_left_out(cluster, client_of, monkeypatch):
    monkeypatch.setattr(usage, "MOST_ACTIONS", 2)
    http = client_of(cluster.kubeconfig_for("default"))
    for plural in ("pods", "nodes", "secrets", "pods"):
        http.get(f"/api/v1/{plural}")
    report = cluster.rbac("default")
    assert len(report.denied) < 3 and "had no room for" in report.notes[0]


@pytest.mark.parametrize("account", ["gone", "a/b/c"])
def test_the_command_refuses_what_is_no_account(cluster, account):
    result = commands.kubejam("rbac", account, "--kubeconfig", cluster.kubeconfig)
    assert (result.returncode, result.stdout, "ServiceAccount" in result.stderr) == (2, "", True)
