"""What only kubejam has, and what needs its controllers or its clock."""

import base64
import json
import ssl
import stat
from dataclasses import replace

import httpx
import pytest
import yaml

import kubejam
from kubejam_apiserver.admission import escalation
from kubejam_apiserver.auth.identity import Identity
from kubejam_base import realtime
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import native_nodes
from kubejam_kubelet.releases import RELEASES
from kubejam_wire.kube.access import Credentials
from kubejam_wire.tls import load_identity
from tests.commands import Serve
from tests.contract.auth.identities import (
    AUTHENTICATION,
    RBAC,
    REQUESTS,
    binding,
    role,
    rule,
    signing_request,
)
from tests.contract.probe import HOLD
from tests.objects import deployment, manifest, pod, secret

MAPS = "/api/v1/namespaces/default/configmaps"
JSON = {"content-type": "application/json"}
ACCOUNT = manifest("v1", "ServiceAccount", "app")
SUBJECT = {"kind": "ServiceAccount", "name": "app", "namespace": "default"}


@pytest.mark.parametrize("spelling", ["team/app", "system:serviceaccount:team:app"])
def test_a_kubeconfig_has_the_accounts_identity_and_namespace(cluster, client_of, spelling):
    cluster.apply(manifest("v1", "Namespace", "team"), ACCOUNT, namespace="team")
    path = cluster.kubeconfig_for(spelling)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert yaml.safe_load(path.read_text())["contexts"][0]["context"]["namespace"] == "team"
    review = client_of(path).post(f"{AUTHENTICATION}/selfsubjectreviews", json={}).json()
    assert review["status"]["userInfo"]["username"] == "system:serviceaccount:team:app"


def test_what_names_no_account_is_refused(cluster):
    for text, problem in (
        ("app", 'no ServiceAccount "app"'),
        ("", "does not name"),
        ("a/b/c", "does not name"),
        ("A", "does not name"),
    ):
        for method in (cluster.kubeconfig_for, cluster.rbac):
            with pytest.raises(ValueError, match=problem):
                method(text)


@pytest.mark.parametrize(
    ("mode", "problem"),
    [("rbac", "there is no"), ("Webhook", "does not emulate"), ("RBAC,RBAC", "twice"), ("", "there is no")],
)
def test_a_mode_that_cannot_be_used_is_refused(mode, problem):
    with pytest.raises(ValueError, match=problem):
        kubejam.Cluster(authorization_mode=mode)


def test_by_default_an_account_may_do_everything_and_no_role_exists(client_of):
    with kubejam.Cluster(nodes=0) as cluster:
        cluster.apply(ACCOUNT, binding("b", "ClusterRole", "view", SUBJECT))
        assert client_of(cluster.kubeconfig_for("app")).get("/api/v1/secrets").status_code == 200
        assert cluster.get("clusterroles") == []


def test_a_grant_holds_from_the_next_request_to_its_withdrawal(cluster, client_of):
    cluster.apply(ACCOUNT)
    http = client_of(cluster.kubeconfig_for("app"))
    codes = [http.get(MAPS).status_code]
    cluster.apply(role("r", rule("list", "configmaps")), binding("b", "Role", "r", SUBJECT))
    codes.append(http.get(MAPS).status_code)
    cluster.restart()
    http = client_of(cluster.kubeconfig_for("app"))
    codes.append(http.get(MAPS).status_code)
    for target in ("role/r", "serviceaccount/app"):
        cluster.delete(target)
        codes.append(http.get(MAPS).status_code)
    assert codes == [403, 200, 200, 403, 401]


def test_view_edit_and_admin_gather_the_roles_that_are_labelled_for_them(cluster):
    def holders():
        return [
            name
            for name in ("view", "edit", "admin")
            if widgets in cluster.get(f"clusterrole/{name}")["rules"]
        ]

    widgets = rule("get", "widgets", "example.com")
    assert any("secrets" in each["resources"] for each in cluster.get("clusterrole/admin")["rules"])
    extra = role("widgets", widgets, kind="ClusterRole")
    extra["metadata"]["labels"] = {f"{RBAC}/aggregate-to-edit": "true"}
    cluster.apply(extra)
    cluster.wait(holders, lambda names: names == ["edit", "admin"])
    cluster.delete("clusterrole/widgets")
    cluster.wait(holders, lambda names: names == [])


def test_a_restart_restores_the_default_roles_unless_they_opt_out(cluster):
    cluster.delete("clusterrolebinding/system:discovery")
    with cluster.client(headers={"content-type": "application/merge-patch+json"}) as http:
        for name, update in (("system:basic-user", "true"), ("system:monitoring", "false")):
            annotations = {"rbac.authorization.kubernetes.io/autoupdate": update}
            patch = {"metadata": {"annotations": annotations}, "rules": [rule("get", "pods")]}
            http.patch(f"/apis/{RBAC}/v1/clusterroles/{name}", json=patch).raise_for_status()
        http.put(
            f"/apis/{RBAC}/v1/clusterroles/view", json=role("view", kind="ClusterRole"), headers=JSON
        ).raise_for_status()
    cluster.restart()
    assert cluster.get("clusterrolebinding/system:discovery")
    cluster.wait("clusterrole/view", lambda view: view["rules"])
    assert [
        len(cluster.get(f"clusterrole/system:{name}")["rules"]) for name in ("basic-user", "monitoring")
    ] == [3, 1]


def test_nodes_and_controllers_work_under_rbac():
    with kubejam.Cluster(authorization_mode="Node,RBAC") as cluster:
        cluster.apply(
            manifest("v1", "Namespace", "n"), deployment(), role("r", rule("*", "*")), namespace="n"
        )
        cluster.wait("deployment/a", "Available", namespace="n")
        cluster.delete("namespace/n")
        cluster.wait("namespace/n", "deleted")


def test_control_routes_are_authorized_as_urls_except_the_clock(cluster, client_of):
    account = client_of(cluster.kubeconfig_for("default"))
    assert [account.get(f"/kubejam/v1/{route}").status_code for route in ("clock", "journal")] == [200, 403]
    assert client_of(cluster.kubeconfig, token="").get("/kubejam/v1/clock").status_code == 401


def test_a_role_that_multiplies_out_is_refused_quickly(cluster, client_of):
    cluster.apply(ACCOUNT, role("r", rule("create", "roles", RBAC)), binding("b", "Role", "r", SUBJECT))
    words = " ".join(f"w{number}" for number in range(1000))
    path = f"/apis/{RBAC}/v1/namespaces/default/roles"
    response = client_of(cluster.kubeconfig_for("app")).post(
        path, json=role("big", rule(words, words, names=words))
    )
    assert f"at most {escalation.MOST_PERMISSIONS} permissions" in response.json()["message"]


@pytest.mark.parametrize("ending", ["expiry", "deletion"])
def test_a_token_outlives_its_end_by_a_minute(cluster, client_of, monkeypatch, ending):
    cluster.apply(manifest("v1", "ServiceAccount", "app", {"finalizers": [HOLD]}))
    path = "/api/v1/namespaces/default/serviceaccounts/app"
    admin = client_of(cluster.kubeconfig)
    token = admin.post(f"{path}/token", json={"spec": {"expirationSeconds": 600}}).json()["status"]["token"]
    if ending == "deletion":
        admin.delete(path)
    end = realtime.time() + (600 if ending == "expiry" else 0)
    http = client_of(cluster.kubeconfig, token=token)
    for late, code in ((30, 200), (90, 401)):
        monkeypatch.setattr(realtime, "time", lambda late=late: end + late)
        assert http.get("/api").status_code == code


def test_a_token_secret_is_filled_in_and_its_token_goes_with_it(cluster, client_of):
    def token_secret(name):
        meta = {"annotations": {"kubernetes.io/service-account.name": "app"}}
        return manifest("v1", "Secret", name, meta, type="kubernetes.io/service-account-token")

    cluster.apply(ACCOUNT, token_secret("a"), token_secret("b"))
    data = cluster.wait("secret/a", lambda secret: "data" in secret)["data"]
    assert sorted(data) == ["ca.crt", "namespace", "token"]
    http = client_of(cluster.kubeconfig, token=base64.b64decode(data["token"]).decode())
    assert "system:serviceaccount:default:app" in http.get(MAPS).json()["message"]
    cluster.delete("secret/a")
    assert http.get(MAPS).status_code == 401
    cluster.delete("serviceaccount/app")
    cluster.wait("secret/b", "deleted")


def test_serve_authorizes_a_certificate_of_its_own_ca_and_audits_the_decision(tmp_path):
    policy = tmp_path / "policy.yaml"
    rules = [{"level": "Metadata", "users": ["jo"], "omitStages": ["RequestReceived"]}]
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    log = tmp_path / "audit.log"
    flags = "--authorization-mode=Node,RBAC", "--nodes=0", f"--cert-dir={tmp_path}"
    with Serve(tmp_path, *flags, f"--audit-policy-file={policy}", f"--audit-log-path={log}") as serve:
        authority = Identity((tmp_path / "identity.json").read_bytes()).authority
        tls = ssl.create_default_context(cadata=authority.pem)
        load_identity(tls, authority.client_identity("jo", ["system:monitoring"]))
        url = yaml.safe_load(serve.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        with httpx.Client(base_url=url, verify=tls, trust_env=False) as http:
            responses = (
                http.get("/metrics"),
                http.get(MAPS),
                http.get("/api", headers={"impersonate-user": "al"}),
            )
        serve.wait_for(lambda: log.read_text().count("\n") == 3)
    assert [response.status_code for response in responses] == [200, 403, 403]
    events = [json.loads(line) for line in log.read_text().splitlines()]
    source = (
        'ClusterRoleBinding "system:monitoring" of ClusterRole '
        '"system:monitoring" to Group "system:monitoring"'
    )
    assert [list(event.get("annotations", {}).values()) for event in events] == [
        ["allow", f"RBAC: allowed by {source}"],
        ["forbid", ""],
        [],
    ]
    assert "impersonatedUser" not in events[2]


async def test_a_kubelet_with_only_a_nodes_certificate_runs_a_pod_with_a_secret(start_rig, stack):
    rig = await start_rig(authorization_modes=("Node", "RBAC"))
    access = replace(rig.server.access(), credentials=Credentials())
    load_identity(
        access.endpoint.tls, rig.server.authority.client_identity("system:node:node-0", ["system:nodes"])
    )
    fleet = await stack.enter_async_context(Fleet(access, rig.clock, RELEASES["1.34"]))
    await fleet.start(native_nodes(1))
    await rig.create(secret())
    await rig.create(pod(volumes=[{"name": "a", "secret": {"secretName": "a"}}]))
    await rig.until_field("pods", "a", "status.phase", "Running")
    await rig.delete("pods", "a")
    await rig.until_gone("pods", "a")
    requests = rig.server.journal.entries(user="system:node:node-0")
    assert any(each.resource == "secrets" for each in requests)
    assert [str(each) for each in requests if each.status == 403] == []


def test_an_approved_request_gets_a_certificate_under_rbac(cluster):
    (request,) = cluster.apply(signing_request("jo", signer="kubernetes.io/kube-apiserver-client"))
    request["status"] = {"conditions": [{"type": "Approved", "status": "True"}]}
    request["metadata"].pop("resourceVersion")
    with cluster.client() as http:
        http.put(f"{REQUESTS}/jo/approval", json=request).raise_for_status()
    cluster.wait("csr/jo", lambda stored: stored["status"].get("certificate"))
