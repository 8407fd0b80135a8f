"""Replies in protobuf. On the real server these tests check our codec, and on ours they check the server."""

import pytest

from kubejam_wire.kube.protobuf.decoding import decode, decode_event
from kubejam_wire.kube.protobuf.encoding import encode
from tests.contract.probe import CRDS, JSON, PROTOBUF, dig, has, rv
from tests.objects import container, deployment, manifest, names, pod, secret, service

PROBE = {"httpGet": {"port": "web"}, "failureThreshold": 2}
CONTAINER = container(
    resources={"limits": {"cpu": "100m"}},
    readinessProbe=PROBE,
    livenessProbe={"tcpSocket": {"port": 80}},
    envFrom=[{"configMapRef": {"name": "settings", "optional": False}}],
)
SAMPLES = [
    pod(
        containers=[CONTAINER],
        securityContext={"runAsUser": 0, "supplementalGroups": [1, 300]},
        volumes=[{"name": "a", "emptyDir": {}}, {"name": "b", "configMap": {"name": "settings"}}],
        tolerations=[{"key": "k", "effect": "NoExecute", "tolerationSeconds": -1}],
    ),
    deployment(replicas=0),
    service(),
    secret() | {"data": {"k": "AP8=", "empty": ""}},
    manifest("coordination.k8s.io/v1", "Lease", "a", spec={"renewTime": "1969-01-02T03:04:05.000006Z"}),
    manifest("apps/v1", "ControllerRevision", "a", data={"any": [1, None]}, revision=1),
]


def without_empty(value):
    """Protobuf cannot tell a null, or an empty list, from an absent field."""
    if isinstance(value, dict):
        return {key: without_empty(item) for key, item in value.items() if item not in (None, [])}
    return [without_empty(item) for item in value] if isinstance(value, list) else value


def fetch(t, path, code=200, accept=PROTOBUF, **params):
    response = t.send("GET", path, accept=accept, **params)
    assert (response.status_code, response.headers["Content-Type"]) == (code, PROTOBUF)
    return decode(response.content)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["kind"])
def test_an_object_is_the_same_in_protobuf_and_in_json(t, sample):
    path = t.path_for(sample)
    as_json = t.post(path, sample, dryRun="All")
    response = t.send("POST", path, encode(sample), ctype=PROTOBUF, accept=f"{PROTOBUF},{JSON}")
    assert response.status_code == 201, response.text
    stored = t.get(f"{path}/{sample['metadata']['name']}")
    assert without_empty(decode(response.content)) == without_empty(stored)
    assert without_empty(fetch(t, path)["items"]) == without_empty(t.get(path)["items"])
    for part in ("data", "spec.securityContext", "spec.replicas", "spec.renewTime", "spec.volumes.1"):
        has(stored, {part: dig(as_json, part)})


def test_a_definitions_schema_survives_protobuf(t):
    t.get(t.widgets)
    path = f"{CRDS}/widgets.{t.group}"
    assert without_empty(fetch(t, path)["spec"]) == without_empty(t.get(path)["spec"])


def test_a_list_has_pages(t):
    for name in "abc":
        t.post(t.secrets, secret(name))
    first = fetch(t, t.secrets, limit=2)
    rest = fetch(t, t.secrets, **{"continue": first["metadata"]["continue"]})
    assert (first["kind"], names(first), names(rest), rv(rest)) == (
        "SecretList",
        ["a", "b"],
        ["c"],
        rv(first),
    )


def test_each_event_of_a_watch_has_its_length_before_it(t):
    params = {"watch": "1", "resourceVersion": rv(t.get(t.secrets)), "timeoutSeconds": "10"}
    t.post(t.secrets, secret())
    t.delete(f"{t.secrets}/a")
    events = []
    held = b""
    with t.http.stream("GET", t.secrets, params=params, headers={"Accept": PROTOBUF}) as watch:
        assert watch.headers["Content-Type"] == f"{PROTOBUF};stream=watch"
        chunks = watch.iter_bytes()
        while len(events) < 2:
            if len(held) < (end := 4 + int.from_bytes(held[:4])):
                held += next(chunks)
            else:
                events.append(decode_event(held[4:end]))
                held = held[end:]
    assert [(event_type, obj["kind"]) for event_type, obj in events] == [
        ("ADDED", "Secret"),
        ("DELETED", "Secret"),
    ]


def test_an_error_is_a_status(t):
    has(
        fetch(t, f"{t.secrets}/a", 404),
        {"kind": "Status", "reason": "NotFound", "details.name": "a", "code": 404},
    )


def test_of_a_custom_resource_only_the_metadata_has_a_protobuf_form(t):
    t.post(t.widgets, t.widget())
    assert names(t.get(t.widgets, accept=f"{PROTOBUF},{JSON}")) == ["a"]
    assert t.send("GET", t.widgets, accept=PROTOBUF).status_code == 406
    listing = fetch(t, t.widgets, accept=f"{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
    assert (listing["kind"], names(listing)) == ("PartialObjectMetadataList", ["a"])
