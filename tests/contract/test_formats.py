import re

import pytest
import yaml

from tests.contract.probe import BAD_REQUEST, JSON, PROTOBUF, TABLE, has
from tests.contract.protobuf import envelope, proto
from tests.objects import configmap, deployment, job, manifest, pod, secret, service, workload


def test_wire_http2_and_version(t):
    response = t.send("GET", "/version")
    assert (response.http_version) == ("HTTP/2")
    assert re.match(r"v1\.\d+\.\d+", response.json()["gitVersion"])


def test_wire_wrong_token_is_unauthorized(t):
    with t.credentials.client(token="wrong") as http:
        t.get(t.cms, http=http, want=(401, "Unauthorized"))


def test_wire_protobuf_create(t):
    t.post(
        t.cms,
        **envelope(
            "v1", "ConfigMap", proto((1, proto((1, "a"), (2, ""), (7, 0))), (2, proto((1, "k"), (2, "1"))))
        ),
    )
    has(t.get(f"{t.cms}/a"), {"data": {"k": "1"}, "metadata.generateName": None, "metadata.generation": None})


def test_wire_kind_and_content_type_are_optional(t):
    has(t.post(t.cms, {"metadata": {"name": "a"}}, ctype=None), {"apiVersion": "v1", "kind": "ConfigMap"})


def test_wire_table(t):
    t.post(t.pods, pod())
    table = t.get(t.pods, accept=TABLE)
    has(table, {"kind": "Table", "rows.0.object.kind": "PartialObjectMetadata"})
    assert ([c["name"] for c in table["columnDefinitions"] if not c["priority"]]) == (
        ["Name", "Ready", "Status", "Restarts", "Age"]
    )
    assert (table["rows"][0]["cells"][:4]) == (["a", "0/1", "Pending", "0"])


def test_wire_partial_object_metadata_list(t):
    t.post(t.secrets, secret())
    listing = t.get(t.secrets, accept=f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
    has(listing, {"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1"})
    has(listing["items"][0], {"kind": "PartialObjectMetadata", "metadata.name": "a", "type": None})


def test_discovery_lists_resources_and_subresources(t):
    has(t.get("/api"), {"versions": ["v1"]})
    has({g["name"]: g for g in t.get("/apis")["groups"]}, {"apps.preferredVersion.groupVersion": "apps/v1"})
    core = {r["name"]: r for r in t.get("/api/v1/")["resources"]}
    has(core, {"pods.namespaced": True, "pods.shortNames": ["po"], "nodes.namespaced": False})
    has(
        core,
        {"pods/eviction.kind": "Eviction", "pods/eviction.group": "policy", "pods/eviction.version": "v1"},
    )


def test_discovery_openapi_v3_advertises_field_validation(t):
    path = t.get("/openapi/v3")["paths"]["apis/apps/v1"]["serverRelativeURL"].partition("?")[0]
    patch = t.get(path)["paths"]["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"]["patch"]
    assert (patch["x-kubernetes-group-version-kind"]) == (
        {"group": "apps", "version": "v1", "kind": "Deployment"}
    )
    parameters = [p.get("name") for p in patch["parameters"]]
    assert "fieldValidation" in parameters


def test_protobuf_keeps_pointer_zeros_and_reads_inlined_and_special_types(t):
    labels = proto((1, "app"), (2, "a"))
    limits = proto((1, proto((1, "cpu"), (2, proto((1, "1000m"))))))
    probe = proto((1, proto((3, proto((1, proto((1, 1), (3, "web"))))))))
    main = proto((1, "main"), (2, "app:1"), (3, "sh"), (3, "-c"), (8, limits), (11, probe), (16, 0))
    volume = proto((1, "v"), (2, proto((19, proto((1, proto((1, "settings"))))))))
    template = proto((1, proto((11, labels))), (2, proto((1, volume), (2, main))))
    spec = proto((1, 0), (2, proto((1, labels))), (3, template), (5, 0))
    t.post(t.deploys, **envelope("apps/v1", "Deployment", proto((1, proto((1, "a"), (8, b""))), (2, spec))))
    stored = t.get(f"{t.deploys}/a")["spec"]
    has(
        stored, {"replicas": 0, "minReadySeconds": None, "template.spec.volumes.0.configMap.name": "settings"}
    )
    wanted = {
        "command": ["sh", "-c"],
        "resources.limits.cpu": "1",
        "readinessProbe.tcpSocket.port": "web",
        "stdin": None,
    }
    has(stored["template"]["spec"]["containers"][0], wanted)


def test_protobuf_bytes_times_and_delete_options(t):
    named = (1, proto((1, "a")))
    t.post(t.secrets, **envelope("v1", "Secret", proto(named, (2, proto((1, "k"), (2, b"\xff"))))))
    has(t.get(f"{t.secrets}/a"), {"data.k": "/w=="})
    leases, renewed = (t.path("coordination.k8s.io/v1", "leases"), proto((4, proto((1, 86400), (2, 5000)))))
    t.post(leases, **envelope("coordination.k8s.io/v1", "Lease", proto(named, (2, renewed))))
    has(t.get(f"{leases}/a"), {"spec.renewTime": "1970-01-02T00:00:00.000005Z"})
    t.delete(f"{t.secrets}/a", want=409, **envelope("v1", "DeleteOptions", proto((2, proto((1, "other"))))))


@pytest.mark.parametrize("body", [b"k8s\0\xff", b"{}", envelope("v1", "ConfigMap", b"\x0a\x09")["body"]])
def test_broken_protobuf_is_a_bad_request(t, body):
    t.post(t.cms, body, ctype=PROTOBUF, want=BAD_REQUEST)


def test_yaml_bodies_and_unknown_types(t):
    t.post(t.cms, yaml.safe_dump(configmap()).encode(), ctype="application/yaml", want=201)
    t.post(t.cms, configmap("b"), ctype="text/plain", want=415)
    t.get(t.cms, accept="text/html", want=406)


@pytest.mark.parametrize(
    "path", ["/api/", "/apis/", "/version/", "/apis/apps/", "/apis/apps/v1/", "/api/v1/namespaces/"]
)
def test_a_trailing_slash_is_fine(t, path):
    assert t.get(path).keys() == t.get(path.rstrip("/")).keys()


@pytest.mark.parametrize(
    ("obj", "row"),
    [
        (configmap(), {"Data": 1}),
        (secret(), {"Type": "Opaque", "Data": 0}),
        (
            service(clusterIP="None"),
            {"Type": "ClusterIP", "Cluster-IP": "None", "External-IP": "<none>", "Port(s)": "80/TCP"},
        ),
        (deployment(), {"Ready": "0/1", "Up-to-date": 0, "Available": 0}),
        (workload("StatefulSet"), {"Ready": "0/1"}),
        (job(), {"Status": "Running", "Completions": "0/1", "Duration": ""}),
        (manifest("v1", "ServiceAccount", "a"), {"Secrets": 0}),
    ],
)
def test_table_columns(t, obj, row):
    t.post(t.path_for(obj), obj)
    table = t.get(t.path_for(obj) + "/a", accept=TABLE)
    cells = zip(table["columnDefinitions"], table["rows"][0]["cells"], strict=True)
    shown = {column["name"]: cell for column, cell in cells if not column["priority"]}
    assert re.fullmatch(r"\ds", shown.pop("Age")) and shown == {"Name": "a"} | row


@pytest.mark.parametrize(
    ("state", "cells"),
    [
        ({"running": {}}, ["1/1", "Running", "2"]),
        ({"waiting": {"reason": "CrashLoopBackOff"}}, ["0/1", "CrashLoopBackOff", "2"]),
        ({"terminated": {"exitCode": 3}}, ["0/1", "ExitCode:3", "2"]),
    ],
)
def test_a_pods_row_follows_its_containers(t, state, cells):
    t.post(t.pods, pod())
    statuses = [{"name": "main", "state": state, "ready": True, "restartCount": 2}]
    t.merge(f"{t.pods}/a/status", {"status": {"phase": "Running", "containerStatuses": statuses}})
    assert t.get(t.pods, accept=TABLE)["rows"][0]["cells"][1:4] == cells


@pytest.mark.parametrize(("included", "kind"), [("Object", "ConfigMap"), ("None", None)])
def test_what_a_row_includes(t, included, kind):
    t.post(t.cms, configmap())
    has(t.get(t.cms, accept=TABLE, includeObject=included), {"rows.0.object.kind": kind})


def test_every_listed_resource_can_be_listed(t):
    groups = t.get("/apis")["groups"]
    roots = [
        "/api/v1",
        *(f"/apis/{v['groupVersion']}" for g in groups for v in g["versions"] if "example" not in g["name"]),
    ]
    listed = [(root, r) for root in roots for r in t.get(root)["resources"] if "/" not in r["name"]]
    assert (len(roots), len(listed)) == (22, 66)
    for root, resource in listed:
        if "watch" in resource["verbs"]:
            has(t.get(f"{root}/{resource['name']}", limit=1), {"kind": resource["kind"] + "List"})
            has(t.get(f"{root}/{resource['name']}", accept=TABLE), {"kind": "Table"})


def test_openapi_has_schemas_with_merge_keys(t):
    schemas = t.get("/openapi/v3/api/v1")["components"]["schemas"]
    has(schemas["io.k8s.api.core.v1.PodSpec"], {"properties.containers.x-kubernetes-patch-merge-key": "name"})
