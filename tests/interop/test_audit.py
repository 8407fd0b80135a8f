"""The same requests under the same policy give the same audit events as on kube-apiserver."""

import re
from itertools import count

import pytest

from tests.auditing import Receiver, write_policy
from tests.clients import Credentials
from tests.commands import Serve
from tests.contract.probe import PROTOBUF
from tests.contract.protobuf import envelope, proto
from tests.interop.real_apiserver import flags, real_apiserver
from tests.objects import configmap, pod, secret
from tests.waiting import wait_for

pytestmark = pytest.mark.interop

SPACE = "/api/v1/namespaces/audited"
MAPS = f"{SPACE}/configmaps"
RULES = (
    {"level": "None", "users": ["system:apiserver"]},
    {"level": "None", "resources": [{"resources": ["configmaps"], "resourceNames": ["quiet"]}]},
    {
        "level": "Metadata",
        "resources": [{"resources": ["secrets", "*/token"]}],
        "omitStages": ["RequestReceived"],
    },
    {"level": "Request", "resources": [{"resources": ["pods/*"]}], "userGroups": ["system:masters"]},
    {"level": "Request", "resources": [{"group": "authentication.k8s.io"}]},
    {"level": "RequestResponse", "verbs": ["update"], "omitManagedFields": False},
    {"level": "RequestResponse", "namespaces": ["audited", ""]},
    {"level": "RequestResponse", "nonResourceURLs": ["/health*", "/version"]},
    {"level": "Metadata", "nonResourceURLs": ["/api"]},
)
# Values that differ from run to run, or in their wording. That they are there still counts.
VARYING = re.compile(r"uid|resourceVersion|message|time|.*Timestamp|continue")
UNEMULATED = (
    "pod-security.kubernetes.io/enforce-policy",
    "authentication.kubernetes.io/issued-credential-id",
)


def make_requests(credentials):
    numbers = count(1)
    with credentials.client() as http:

        def send(method, path, headers=None, **body):
            audit_id = f"test-{next(numbers)}"
            headers = {"audit-id": audit_id, "user-agent": "tester", **(headers or {})}
            response = http.request(method, path, headers=headers, **body)
            assert response.headers["audit-id"] == audit_id
            return response

        def patch(kind, body):
            send("PATCH", f"{MAPS}/a?fieldManager=m", {"content-type": f"application/{kind}"}, json=body)

        send("POST", "/api/v1/namespaces", json={"metadata": {"name": "audited"}})
        send("GET", SPACE)
        send("POST", f"{SPACE}/serviceaccounts", json={"metadata": {"name": "default"}})
        send("POST", f"{SPACE}/serviceaccounts/default/token", json={})
        created = send("POST", MAPS, json=configmap("a") | {"unknown": 1}).json()
        send("POST", MAPS, json={"metadata": {"name": "a"}})
        send("POST", MAPS, {"content-type": "application/json"}, content=b"{")
        encoded = envelope("v1", "ConfigMap", proto((1, proto((1, "b")))))["body"]
        send("POST", MAPS, {"content-type": PROTOBUF}, content=encoded)
        send("PUT", f"{MAPS}/a", json=created)
        send("GET", f"{MAPS}/a", {"x-forwarded-for": "192.0.2.1, junk, 192.0.2.2", "x-real-ip": "192.0.2.3"})
        send("GET", f"{MAPS}/quiet")
        send("GET", f"{MAPS}?fieldSelector=metadata.name%3Dquiet")
        send("GET", MAPS)
        patch("json-patch+json", [{"op": "add", "path": "/data/x", "value": "y"}])
        patch("merge-patch+json", {"data": {"x": None}})
        patch("apply-patch+yaml", configmap("a", {"z": "1"}))
        send("GET", f"{MAPS}?watch=true&timeoutSeconds=1&fieldSelector=metadata.name%3Da")
        send("GET", f"{MAPS}?watch=true&labelSelector=%3D%3D")
        send("GET", MAPS, {"authorization": "Bearer wrong"})
        other = {"user": "bob", "group": "system:masters", "uid": "7", "extra-scope": "view"}
        send("GET", f"{MAPS}/missing", {f"impersonate-{key}": value for key, value in other.items()})
        send("POST", f"{SPACE}/secrets", json=secret("s"))
        send("POST", f"{SPACE}/pods", json=pod("p"))
        send("POST", f"{SPACE}/pods/p/binding", json={"metadata": {"name": "p"}, "target": {"name": "n"}})
        send(
            "POST",
            f"{SPACE}/pods/p/eviction",
            json={"metadata": {"name": "p"}, "kind": "Eviction", "apiVersion": "policy/v1"},
        )
        send("POST", f"{SPACE}/bindings", json={"metadata": {"name": "gone"}, "target": {"name": "n"}})
        send("POST", "/apis/authentication.k8s.io/v1/tokenreviews", json={"spec": {"token": "wrong"}})
        send("DELETE", f"{MAPS}/b")
        send(
            "DELETE", f"{MAPS}/a", json={"kind": "DeleteOptions", "apiVersion": "v1", "gracePeriodSeconds": 0}
        )
        send("DELETE", f"{MAPS}?labelSelector=a%3Db")
        send("GET", "/apis/apps/v1/deployments")
        send("GET", "/api/v1/namespaces/default/configmaps")
        send("HEAD", "/healthz")
        send("GET", "/api")
        send("GET", "/version", {"user-agent": "x" * 2000})


def comparable(value):
    if isinstance(value, dict):
        return {key: "*" if VARYING.fullmatch(key) else comparable(item) for key, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def audit_of(start, folder):
    """The webhook's events, and the lines of a log in the legacy format."""
    folder.mkdir()
    log = folder / "audit.log"

    def lines():
        return [line.partition(" ")[2] for line in log.read_text().splitlines() if 'id="test-' in line]

    with Receiver() as receiver:
        settings = flags(
            audit_policy_file=write_policy(folder, *RULES, omitManagedFields=True),
            audit_log_path=log,
            audit_log_format="legacy",
            audit_webhook_config_file=receiver.config(folder),
            audit_webhook_batch_max_wait="100ms",
        )
        with start(folder, *settings) as server:
            make_requests(Credentials(getattr(server, "kubeconfig", server)))

            def all_events():
                events = [event for event in receiver.events if event["auditID"].startswith("test-")]
                return len(events) == len(lines()) and events

            events = wait_for(all_events)
    assert {**receiver.posts[0]["body"], "items": []} == {
        "kind": "EventList",
        "apiVersion": "audit.k8s.io/v1",
        "metadata": {},
        "items": [],
    }
    for event in events:
        event["user"].pop("uid", None)  # kubejam's administrator has none.
        for annotation in UNEMULATED:
            event.get("annotations", {}).pop(annotation, None)
    return {(event["auditID"], event["stage"]): comparable(event) for event in events}, lines()


def kubejam_serve(folder, *settings):
    return Serve(folder, "--nodes", "0", "--controllers", "none", *settings)


def test_events_are_those_of_the_real_server(tmp_path):
    real_events, real_lines = audit_of(real_apiserver, tmp_path / "real")
    events, lines = audit_of(kubejam_serve, tmp_path / "kubejam")
    assert len(real_events) > 50 and sorted(events) == sorted(real_events)
    for key, event in events.items():
        assert event == real_events[key], key
    assert sorted(lines) == sorted(real_lines)
