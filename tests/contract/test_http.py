"""The server's HTTP: negotiation, compression, discovery, methods, parameters, errors and headers."""

import json
import re

import pytest
import yaml

from tests.contract.probe import BAD_REQUEST, JSON, NOT_FOUND, PROTOBUF, has
from tests.objects import configmap, names, secret

YAML = "application/yaml"
AGGREGATED = f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"
NOT_ALLOWED = 405, "MethodNotAllowed"
LARGE = {"k": "x" * 140_000}


def by(key, entries):
    return {entry[key]: entry for entry in entries}


def test_only_a_large_reply_is_compressed_and_only_for_a_client_that_asks(t):
    t.post(t.cms, configmap("large", LARGE))
    t.post(t.cms, configmap("small"))
    for path in (t.cms, f"{t.cms}/large"):
        packed, plain = (
            t.http.get(path, headers={"Accept-Encoding": each}) for each in ("br, gzip", "identity")
        )
        assert [each.headers.get("Content-Encoding") for each in (packed, plain)] == ["gzip", None]
        assert packed.headers["Vary"] == "Accept-Encoding"
        assert LARGE["k"] in packed.text
    assert "Content-Encoding" not in t.http.get(f"{t.cms}/small").headers
    with t.http.stream("GET", t.cms, params={"watch": "1", "fieldSelector": "metadata.name=large"}) as watch:
        assert "Content-Encoding" not in watch.headers
        assert json.loads(next(watch.iter_lines()))["object"]["data"] == LARGE


@pytest.mark.parametrize(
    "accept, kind",
    [
        (f"{JSON};q=0.5,{TABLE}", "Table"),
        (f"{TABLE};q=0.5, {JSON};q=0.9", "SecretList"),
        (f"*/*,{TABLE}", "Table"),
        (f"application/cbor,{TABLE}9,{JSON}", "SecretList"),
        (f"{TABLE.replace(JSON, PROTOBUF)},{JSON}", "SecretList"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "SecretList"),
        ("text/html", "Status"),
        (f"{JSON};as=Other", "Status"),
    ],
)
def test_the_best_acceptable_form_is_chosen(t, accept, kind):
    response = t.send("GET", t.secrets, accept=accept)
    assert (response.json()["kind"], response.status_code) == (kind, 406 if kind == "Status" else 200)


def test_a_write_whose_reply_is_not_acceptable_is_not_made(t):
    t.post(t.secrets, secret(), accept="text/html", want=(406, "NotAcceptable"))
    assert names(t.get(t.secrets)) == []


def test_yaml_replies_say_what_json_does(t):
    awkward = [
        "yes",
        "y",
        "1e3",
        "0o7",
        "null",
        "",
        " a",
        "a: b",
        "two\nlines\n",
        "2026-01-01",
        "é\u2028",
        "1:2",
    ]
    for name in "ab":
        t.post(t.cms, configmap(name, {f"k{number}": text for number, text in enumerate(awkward)}))
    for path in (t.cms, f"{t.cms}/a", f"{t.cms}/none", t.secrets, "/apis/apps"):
        reply = t.send("GET", path, accept=YAML)
        assert reply.headers["Content-Type"] == YAML
        assert yaml.safe_load(reply.text) | {"metadata": 0} == t.send("GET", path).json() | {"metadata": 0}
    assert {'  k1: "y"', '  k2: "1e3"'} < set(t.send("GET", f"{t.cms}/a", accept=YAML).text.splitlines())
    assert t.send("GET", t.cms, accept=YAML, watch="1").status_code == 406


@pytest.mark.parametrize(
    "params, agent, indented",
    [
        ({"pretty": "true"}, "go", True),
        ({}, "curl/8", True),
        ({"pretty": "0"}, "curl/8", False),
        ({}, "go", False),
    ],
)
def test_json_is_indented_on_request_and_for_curl(t, params, agent, indented):
    made = t.post(t.secrets, secret())
    one, listed = (
        t.http.get(path, params=params, headers={"User-Agent": agent})
        for path in (f"{t.secrets}/a", t.secrets)
    )
    assert (one.json(), names(listed.json())) == (made, ["a"])
    assert ['\n  "kind": "Secret' in each.text for each in (one, listed)] == [indented] * 2


def test_aggregated_discovery_describes_each_resource(t):
    (core,) = t.get("/api", accept=f"{AGGREGATED},{JSON}")["items"]
    has(core, {"metadata.name": None, "versions.0.version": "v1", "versions.0.freshness": "Current"})
    pods = by("resource", core["versions"][0]["resources"])["pods"]
    has(
        pods,
        {"responseKind.kind": "Pod", "scope": "Namespaced", "singularResource": "pod", "shortNames": ["po"]},
    )
    groups = {
        each["metadata"]["name"]: each["versions"] for each in t.get("/apis", accept=AGGREGATED)["items"]
    }
    assert [each["version"] for each in groups["autoscaling"]] == ["v2", "v1"]
    below = by("subresource", by("resource", groups["apps"][0]["resources"])["deployments"]["subresources"])
    assert below["scale"]["responseKind"] == {"group": "autoscaling", "version": "v1", "kind": "Scale"}
    has(t.get("/apis", accept=f"{AGGREGATED.replace('v2', 'v2beta1')},{JSON}"), {"kind": "APIGroupList"})


def test_an_etag_saves_the_body_of_discovery_and_openapi(t):
    openapi = t.get("/openapi/v3")["paths"]["apis/coordination.k8s.io/v1"]["serverRelativeURL"]
    for path, accept in (("/api", AGGREGATED), (openapi, JSON)):
        first = t.http.get(path, headers={"Accept": accept})
        assert (first.headers["Content-Type"], first.headers["Vary"]) == (accept, "Accept")
        same, other = (
            t.http.get(path, headers={"Accept": accept, "If-None-Match": tag})
            for tag in (first.headers["ETag"], '"other"')
        )
        assert (same.status_code, same.content, other.content) == (304, b"", first.content)
    assert t.http.get(openapi + "0").headers["Location"] == openapi


def test_methods_that_a_route_does_not_have(t):
    t.post(t.secrets, secret())
    paths = (f"{t.secrets}/a", t.secrets, "/version", "/healthz")
    assert [t.send("HEAD", path).status_code for path in paths] == [405, 405, 405, 200]
    t.call("OPTIONS", t.secrets, want=NOT_ALLOWED)
    t.post("/apis/apps/v1", {}, want=NOT_ALLOWED)


def test_an_unknown_path_is_a_status_only_inside_a_built_in_group(t):
    for path in ("/apis/apps/v1/nothings", "/apis/apps/v1beta1", "/api/v2"):
        t.get(path, want=NOT_FOUND)
    for path in ("/nothing", "/apis/nothing.example.com/v1/things", "/readyz/nothing"):
        response = t.send("GET", path)
        assert (response.status_code, response.text) == (404, "404 page not found\n")


def test_parameters_are_read_as_go_reads_them(t):
    for name in ("limit", "timeoutSeconds"):
        for value in ("1.5", "None", "", str(2**63)):
            t.get(t.secrets, want=BAD_REQUEST, **{name: value})
    for query in ("labelSelector=%zz", "limit=x;y", "timeout=-1s", f"limit={2**63 - 1}", "limit=1&limit=x"):
        assert t.http.get(f"{t.secrets}?{query}").status_code == 200, query
    t.post(t.secrets, secret(), want=(422, "Invalid"), dryRun=["All", "x"])
    t.post(t.secrets, secret())
    t.get(f"{t.secrets}/a%25b", want=BAD_REQUEST)
    t.delete(f"{t.secrets}/a", want=(409, "Conflict"), uid="another")


@pytest.mark.parametrize("version, code", [("0", 201), ("", 201), ("5", 500)])
def test_a_new_object_may_have_only_the_zero_resource_version(t, version, code):
    t.post(t.cms, configmap(resourceVersion=version), want=code)


def test_every_reply_has_an_audit_id_and_is_kept_out_of_caches(t):
    replies = t.send("POST", t.secrets, secret()), t.send("GET", t.secrets), t.send("GET", f"{t.secrets}/b")
    assert len({re.fullmatch("[0-9a-f-]{36}", each.headers["Audit-Id"])[0] for each in replies}) == 3
    assert {each.headers["Cache-Control"] for each in replies} == {"no-cache, private"}
    assert t.http.get(t.secrets, headers={"Audit-Id": "mine"}).headers["Audit-Id"] == "mine"


def test_a_deprecated_kind_gets_a_warning(t):
    assert "Endpoints is deprecated" in t.send("GET", t.path("v1", "endpoints")).headers["Warning"]


def test_each_health_check_has_a_path(t):
    for path in ("/livez/ping", "/readyz/etcd", "/readyz/informer-sync", "/readyz/shutdown"):
        assert t.send("GET", path).text == "ok"
    assert 'no matches for "x"' in t.send("GET", "/livez", verbose="", exclude="x").text
