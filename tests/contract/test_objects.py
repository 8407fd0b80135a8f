import re

import pytest

from tests.contract.probe import BAD_REQUEST, CONFLICT, INVALID, NOT_FOUND, blames, has, rv
from tests.objects import (
    configmap,
    container,
    deployment,
    event,
    in_template,
    manifest,
    names,
    owned_by,
    secret,
)


def test_object_create_fills_metadata(t):
    made = t.post(t.cms, configmap(), want=201)
    has(made, {"apiVersion": "v1", "kind": "ConfigMap", "metadata.namespace": t.ns})
    meta = made["metadata"]
    assert re.fullmatch(r"[0-9a-f-]{36}", meta["uid"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", meta["creationTimestamp"])
    assert (t.get(f"{t.cms}/a")) == (made)


def test_object_duplicate_is_already_exists(t):
    t.post(t.cms, configmap())
    has(
        t.post(t.cms, configmap(), want=(409, "AlreadyExists")),
        {"details.name": "a", "details.kind": "configmaps"},
    )


def test_object_needs_an_existing_namespace(t):
    has(
        t.post(f"/api/v1/namespaces/{t.ns}-x/configmaps", configmap(), want=NOT_FOUND),
        {"details.kind": "namespaces"},
    )


def test_object_generate_name(t):
    made = {t.post(t.cms, configmap(None, generateName="web-"))["metadata"]["name"] for _ in range(3)}
    assert len(made) == 3 and all(re.fullmatch("web-[a-z0-9]{5}", name) for name in made)


def test_object_put_creates_leases_but_not_configmaps(t):
    t.put(f"{t.cms}/a", configmap(), want=NOT_FOUND)
    lease = manifest("coordination.k8s.io/v1", "Lease", "a", spec={"holderIdentity": "me"})
    t.put(t.path("coordination.k8s.io/v1", "leases/a"), lease, want=201)


def test_object_unknown_fields_are_dropped_or_refused(t):
    t.post(t.cms, {**configmap(), "typo": 1}, fieldValidation="Strict", want=BAD_REQUEST)
    response = t.send("POST", t.cms, {**configmap(), "typo": 1})
    has(response.json(), {"kind": "ConfigMap", "typo": None})
    assert "typo" in response.headers.get("Warning", "")


def test_rv_grows_with_every_write(t):
    writes = [
        t.post(t.cms, configmap()),
        t.post(t.cms, configmap("b")),
        t.merge(f"{t.cms}/a", {"data": {"k": "2"}}),
    ]
    versions = [int(rv(write)) for write in writes]
    assert (versions) == (sorted(set(versions)))
    assert int(rv(t.get(t.cms))) >= versions[-1]


def test_rv_stale_update_conflicts(t):
    stale = t.post(t.cms, configmap())
    t.put(f"{t.cms}/a", {**stale, "data": {"k": "2"}})
    t.put(f"{t.cms}/a", {**stale, "data": {"k": "3"}}, want=CONFLICT)
    has(t.get(f"{t.cms}/a"), {"data.k": "2"})


def test_rv_update_without_one_is_unconditional(t):
    made = t.post(t.cms, configmap())
    has(
        t.put(f"{t.cms}/a", configmap(data={"n": "2"})),
        {"data": {"n": "2"}, "metadata.uid": made["metadata"]["uid"]},
    )


def test_rv_noop_update_writes_nothing(t):
    made = t.post(t.secrets, secret())
    watch = t.watch(t.secrets, resourceVersion=rv(made))
    assert (rv(t.put(f"{t.secrets}/a", made))) == (rv(made))
    t.post(t.secrets, secret("b"))
    watch.expect("ADDED b")


def test_rv_exact_list_reads_the_past(t):
    then = rv(t.post(t.secrets, secret()))
    t.post(t.secrets, secret("b"))
    t.delete(f"{t.secrets}/a")
    listing = t.get(t.secrets, resourceVersion=then, resourceVersionMatch="Exact")
    assert ((names(listing), rv(listing))) == ((["a"], then))


@pytest.mark.parametrize("meta", [{"namespace": "other"}, {"name": "b"}])
def test_the_body_must_agree_with_the_url(t, meta):
    t.post(t.cms, configmap())
    t.put(f"{t.cms}/a", {"metadata": {"name": "a"} | meta}, want=BAD_REQUEST)


def test_another_kind_is_a_bad_request(t):
    t.post(t.cms, secret(), want=BAD_REQUEST)


def test_the_server_owns_uid_and_times(t):
    past = "2001-01-01T00:00:00Z"
    made = t.post(t.cms, configmap(uid="mine", creationTimestamp=past, deletionTimestamp=past))
    assert not {"mine", past} & {str(value) for value in made["metadata"].values()}
    assert t.merge(f"{t.cms}/a", {"metadata": {"creationTimestamp": past}}) == made
    t.put(f"{t.cms}/a", configmap(uid="mine"), want=CONFLICT)
    for field in ("uid", "deletionTimestamp"):
        blames(t.merge(f"{t.cms}/a", {"metadata": {field: past}}, want=INVALID), f"metadata.{field}")


def test_a_name_wins_over_generate_name_and_a_long_prefix_is_cut(t):
    has(t.post(t.cms, configmap(generateName="x-")), {"metadata.name": "a"})
    assert len(t.post(t.cms, configmap(None, generateName="x" * 100))["metadata"]["name"]) == 63


@pytest.mark.parametrize(
    ("method", "suffix", "code"),
    [("POST", "/a", 405), ("PUT", "", 405), ("GET", "/a/status", 404), ("GET", "x", 404)],
)
def test_routes_that_do_not_exist(t, method, suffix, code):
    t.call(method, t.cms + suffix, configmap(), want=code)


@pytest.mark.parametrize(
    ("mode", "code", "warned"), [("Ignore", 201, False), ("Warn", 201, True), ("Strict", 400, False)]
)
@pytest.mark.parametrize("fields", [b'"typo":1', b'"data":{"k":"1","k":"2"}'])
def test_field_validation_covers_unknown_and_repeated_fields(t, mode, code, warned, fields):
    response = t.send("POST", t.cms, b'{"metadata":{"name":"a"},%s}' % fields, fieldValidation=mode)
    assert (response.status_code, "Warning" in response.headers) == (code, warned)


def test_strict_validation_reaches_nested_fields_and_patches(t):
    status = t.post(t.deploys, deployment(container(imagee="x")), fieldValidation="Strict", want=BAD_REQUEST)
    assert 'unknown field "spec.template.spec.containers[0].imagee"' in status["message"]
    t.post(t.deploys, deployment())
    t.merge(f"{t.deploys}/a", {"spec": {"replicaz": 1}}, fieldValidation="Strict", want=INVALID)


@pytest.mark.parametrize("option", ["dryRun", "fieldValidation"])
def test_an_unknown_option_value_is_invalid(t, option):
    blames(t.post(t.cms, configmap(), want=INVALID, **{option: "Maybe"}), option)


@pytest.mark.parametrize(
    ("stored", "same"), [("1", "1000m"), ("1Gi", "1024Mi"), ("500m", 0.5), ("1500m", "1.5")]
)
def test_another_spelling_of_a_quantity_changes_nothing(t, stored, same):
    made = t.post(t.deploys, deployment(container(resources={"limits": {"cpu": same}})))
    has(made, {"spec.template.spec.containers.0.resources.limits.cpu": stored})
    again = t.strategic(
        f"{t.deploys}/a", in_template(containers=[container(resources={"limits": {"cpu": same}})])
    )
    assert again == made


def test_empty_values_are_dropped_and_pointer_zeros_are_kept(t):
    made = t.post(
        t.deploys, deployment(container(args=[], tty=False), replicas=0, paused=False, minReadySeconds=0)
    )
    has(
        made["spec"],
        {"replicas": 0, "paused": None, "minReadySeconds": None, "template.spec.containers.0.args": None},
    )


def test_a_body_past_three_mebibytes_is_too_large(t):
    with t.credentials.client() as http:
        t.post(t.cms, configmap(data={"k": "x" * (3 << 20)}), http=http, want=413)


def test_events_are_the_same_objects_in_both_groups(t):
    t.post(t.events, event(t.ns, "a", about="x") | {"message": "hello", "count": 2})
    newer = t.path("events.k8s.io/v1", "events")
    has(t.get(f"{newer}/a"), {"note": "hello", "regarding.name": "x", "deprecatedCount": 2, "message": None})
    fields = {"eventTime": "2030-01-01T00:00:00.000000Z", "type": "Normal", "action": "Do", "reason": "Why"}
    fields |= {"reportingController": "example.com/c", "reportingInstance": "i", "note": "hi"}
    t.post(
        newer,
        manifest("events.k8s.io/v1", "Event", "b", regarding={"namespace": t.ns, "name": "y"}, **fields),
    )
    has(t.get(f"{t.events}/b"), {"message": "hi", "reportingComponent": "example.com/c"})
    assert names(t.get(newer, fieldSelector="regarding.name=y")) == ["b"]
    t.post(newer, manifest("events.k8s.io/v1", "Event", "c"), want=INVALID)


def test_autoscalers_are_the_same_objects_in_both_versions(t):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 3}
    old, new = (t.path(f"autoscaling/{v}", "horizontalpodautoscalers") for v in ("v1", "v2"))
    t.post(old, {"metadata": {"name": "a"}, "spec": spec | {"targetCPUUtilizationPercentage": 50}})
    has(t.get(f"{new}/a"), {"spec.metrics.0.resource.target.averageUtilization": 50, "spec.minReplicas": 1})
    t.merge(f"{new}/a", {"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 7}}}})
    has(t.merge(f"{old}/a", {"spec": {"maxReplicas": 4}}), {"spec.targetCPUUtilizationPercentage": 50})
    has(t.get(f"{new}/a"), {"spec.behavior.scaleDown.stabilizationWindowSeconds": 7, "spec.maxReplicas": 4})


def test_a_repeated_owner_is_kept_once(t):
    owners = owned_by(t.post(t.cms, configmap("owner")))
    has(t.post(t.cms, configmap(ownerReferences=owners * 2)), {"metadata.ownerReferences": owners})
