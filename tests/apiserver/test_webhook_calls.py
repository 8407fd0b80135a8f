"""What kubejam adds to webhooks: routes for Services, certificates, the journal and fault rules."""

import json
import subprocess
import sys

import pytest

import kubejam
from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.hooks import ADMISSION, Hooks, add, configuration, deny, patch, rule
from tests.contract.test_conversion import converted_crd, converter
from tests.objects import configmap, manifest, pod

CONFIGMAPS = "/api/v1/namespaces/default/configmaps"
SERVICE = {"namespace": "system", "name": "hook", "path": "/a"}
WIDGETS = "/apis/example.com/{}/namespaces/default/widgets"


@pytest.fixture
def cluster():
    with kubejam.Cluster(nodes=0, controllers="none") as cluster:
        yield cluster


@pytest.fixture
def http(cluster):
    with cluster.client() as http:
        yield http


@pytest.fixture
def hooks(cluster):
    with Hooks(cluster.webhook_certificate("system/hook")) as hooks:
        yield hooks


def behind_service(hooks, **service):
    return {"service": SERVICE | service, "caBundle": hooks.bundle}


def calls(cluster):
    return [(entry.name, entry.state) for entry in cluster.journal(verb="webhook")]


def test_a_service_is_skipped_with_a_warning_until_it_is_routed(cluster, http, hooks):
    hooks.reset(a=patch(add("/data/seen", "1")))
    cluster.apply(configuration("Mutating", "a", hooks.webhook("a", clientConfig=behind_service(hooks))))
    skipped = http.post(CONFIGMAPS, json=configmap("a")).raise_for_status()
    assert "--service system/hook=HOST:PORT" in skipped.headers["warning"]
    cluster.route_service("system/hook", hooks.address)
    called = http.post(CONFIGMAPS, json=configmap("b"))
    assert called.json()["data"]["seen"] == "1" and "warning" not in called.headers
    assert calls(cluster) == [("a.example.com", "skipped"), ("a.example.com", "complete")]


def test_the_certificate_must_name_the_service(cluster, http, hooks):
    cluster.route_service("system/other", hooks.address)
    webhook = hooks.webhook("a", clientConfig=behind_service(hooks, name="other"))
    cluster.apply(configuration("Validating", "a", webhook))
    assert "not valid for other.system.svc" in http.post(CONFIGMAPS, json=configmap()).json()["message"]


@pytest.mark.parametrize(
    ("service", "address"),
    [("hook", "localhost:1"), ("a/b", "localhost"), ("a/b", "https://localhost:1"), ("a/b", "a:0")],
)
def test_a_route_that_cannot_be_read_is_refused(service, address):
    with pytest.raises(ValueError, match=r"write (NAMESPACE/NAME|HOST:PORT)"):
        kubejam.Cluster().route_service(service, address)


def test_serve_routes_a_service_and_audits_what_admission_noted(tmp_path, hooks):
    (policy := tmp_path / "policy.yaml").write_text(
        "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}"
    )
    log = tmp_path / "audit.log"
    flags = [
        "--service",
        f"system/hook={hooks.address}",
        "--audit-policy-file",
        str(policy),
        "--audit-log-path",
        str(log),
    ]
    version = "admissionregistration.k8s.io/v1"
    spec = {
        "matchConstraints": {"resourceRules": [rule("configmaps")]},
        "validations": [{"expression": "false", "message": "noted"}],
        "auditAnnotations": [{"key": "k", "valueExpression": "string(object.data.k)"}],
    }
    hooks.reset(a=deny(message="routed"))
    with (
        Serve(tmp_path, "--nodes", "0", "--controllers", "none", *flags) as serve,
        Credentials(serve.kubeconfig).client() as http,
    ):
        webhook = hooks.webhook("a", clientConfig=behind_service(hooks))
        for obj, plural in (
            (configuration("Validating", "a", webhook), "validatingwebhookconfigurations"),
            (manifest(version, "ValidatingAdmissionPolicy", "p", spec=spec), "validatingadmissionpolicies"),
            (
                manifest(
                    version,
                    "ValidatingAdmissionPolicyBinding",
                    "b",
                    spec={"policyName": "p", "validationActions": ["Audit"]},
                ),
                "validatingadmissionpolicybindings",
            ),
        ):
            http.post(f"{ADMISSION}/{plural}", json=obj).raise_for_status()
        assert http.post(CONFIGMAPS, json=configmap()).json()["message"].endswith("routed")
    annotations = json.loads(log.read_text().splitlines()[-1])["annotations"]
    (failure,) = json.loads(annotations["validation.policy.admission.k8s.io/validation_failure"])
    assert (annotations["p/k"], failure["message"], failure["binding"]) == ("1", "noted", "b")


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"fault": "respond", "status": 503}, "failed to call webhook"),
        ({"fault": "delay", "duration": "1m"}, "context deadline exceeded"),
        ({"fault": "disconnect"}, "failed to call webhook: Post"),
    ],
)
def test_a_fault_rule_breaks_the_call(cluster, http, hooks, fault, problem):
    cluster.apply(configuration("Validating", "a", hooks.webhook("a", timeoutSeconds=1)))
    with cluster.fault(fault | {"match": {"webhook": "a.example.com"}}) as active:
        assert problem in http.post(CONFIGMAPS, json=configmap()).json()["message"]
    assert active.fired == 1
    http.post(CONFIGMAPS, json=configmap()).raise_for_status()


def test_a_reply_is_read_only_up_to_a_limit(cluster, http, hooks):
    hooks.reset(a=lambda _: (200, b" " * (17 << 20)))
    cluster.apply(configuration("Validating", "a", hooks.webhook("a")))
    assert "larger than the request" in http.post(CONFIGMAPS, json=configmap()).json()["message"]


def test_conversion_needs_a_route_and_a_watch_ends_when_it_fails(cluster, http, hooks):
    cluster.apply(converted_crd("example.com", behind_service(hooks)))
    cluster.apply(manifest("example.com/v1", "Widget", "a", spec={"size": 1}))
    refusal = http.get(WIDGETS.format("v2"))
    assert refusal.status_code == 500 and "route_service" in refusal.json()["message"]
    cluster.route_service("system/hook", hooks.address)
    hooks.reset(a=converter())
    with http.stream("GET", WIDGETS.format("v2"), params={"watch": "1"}) as watch:
        events = map(json.loads, watch.iter_lines())
        assert next(events)["object"]["spec"] == {"count": 1}
        hooks.reset(a=converter(convertedObjects=[]))
        cluster.delete("widgets.v1.example.com/a")
        assert [(event["type"], event["object"]["code"]) for event in events] == [("ERROR", 500)]
    assert [state for _, state in calls(cluster)] == ["skipped", "complete", "complete"]


def test_a_restart_serves_definitions_although_a_webhook_refuses_every_write(cluster, http, hooks):
    cluster.apply(converted_crd("example.com", hooks.client_config("convert")))
    hooks.reset(a=deny())
    cluster.apply(configuration("Validating", "a", hooks.webhook("a", rule("*/*", groups=["*"]))))
    cluster.restart()
    cluster.wait(lambda: http.get(WIDGETS.format("v1")).is_success)
    assert http.post(CONFIGMAPS, json=configmap()).status_code == 400
    cluster.delete("validatingwebhookconfiguration/a")
    http.post(CONFIGMAPS, json=configmap()).raise_for_status()


def test_a_cluster_without_rules_or_webhooks_imports_none_of_their_code():
    script = """
import sys, kubejam
with kubejam.Cluster(nodes=0) as cluster:
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
ends = ".cel", ".review", ".conversion", "webhooks.connections"
print([name for name in sys.modules if name.endswith(ends)])
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


def test_a_webhook_can_hold_back_the_built_in_scheduler():
    with kubejam.Cluster() as cluster, Hooks(cluster.webhook_certificate()) as hooks:
        hooks.reset(a=deny())
        cluster.apply(configuration("Validating", "a", hooks.webhook("a", rule("pods/binding"))), pod())
        asked = cluster.wait(lambda: hooks.requests("a"))[0]
        assert (asked["userInfo"]["username"], asked["object"]["target"]["name"]) == (
            "system:kube-scheduler",
            "node-0",
        )
        assert "nodeName" not in cluster.get("pod/a")["spec"]
        hooks.reset()
        cluster.wait("pod/a", lambda found: "nodeName" in found["spec"])
