import pytest

from tests.contract.probe import CONFLICT, INVALID, JSON, NOT_FOUND, blames, has, rv
from tests.objects import configmap, container, deployment, in_template


def test_patch_merge_deletes_nulls_and_replaces_lists(t):
    t.post(t.deploys, deployment(container("x"), container("y"), minReadySeconds=5))
    has(t.merge(f"{t.deploys}/a", {"spec": {"minReadySeconds": None}}), {"spec.minReadySeconds": None})
    spec = t.merge(f"{t.deploys}/a", in_template(containers=[container("z")]))["spec"]["template"]["spec"]
    assert ([c["name"] for c in spec["containers"]]) == (["z"])


def test_patch_strategic_merges_lists_by_key(t):
    t.post(t.deploys, deployment(container("x"), container("y", args=["keep"])))
    spec = t.strategic(f"{t.deploys}/a", in_template(containers=[{"name": "y", "image": "new"}]))["spec"][
        "template"
    ]["spec"]
    has(spec, {"containers.0.name": "x", "containers.1.image": "new", "containers.1.args": ["keep"]})


def test_patch_strategic_delete_and_order_directives(t):
    t.post(t.deploys, deployment(container("x"), container("y"), container("z")))
    order = {"$setElementOrder/containers": [{"name": "z"}, {"name": "x"}]}
    patched = t.strategic(
        f"{t.deploys}/a", in_template(containers=[{"name": "y", "$patch": "delete"}], **order)
    )
    assert ([c["name"] for c in patched["spec"]["template"]["spec"]["containers"]]) == (["z", "x"])


def test_patch_json_operations_and_escapes(t):
    t.post(t.cms, configmap(labels={"x": "y"}))
    operations = [
        {"op": "test", "path": "/data/k", "value": "1"},
        {"op": "move", "from": "/data/k", "path": "/data/m"},
        {"op": "add", "path": "/metadata/labels/example.com~1z", "value": "1"},
        {"op": "remove", "path": "/metadata/labels/x"},
    ]
    has(
        t.json_patch(f"{t.cms}/a", operations),
        {"data": {"m": "1"}, "metadata.labels": {"example.com/z": "1"}},
    )


def test_patch_needs_a_patch_type_and_an_object(t):
    t.merge(f"{t.cms}/a", {"data": {"k": "2"}}, want=NOT_FOUND)
    t.post(t.cms, configmap())
    t.call("PATCH", f"{t.cms}/a", {"data": {"k": "2"}}, ctype=JSON, want=(415, "UnsupportedMediaType"))


@pytest.mark.parametrize(
    ("patch", "order"),
    [
        ([container("n")], "nxyz"),
        ([{"name": "z"}, {"name": "x"}], "yzx"),
        ([{"name": "y"}, container("n")], "xynz"),
        ([container("n"), {"$patch": "replace"}], "n"),
    ],
)
def test_strategic_list_order(t, patch, order):
    t.post(t.deploys, deployment(*map(container, "xyz")))
    patched = t.strategic(f"{t.deploys}/a", in_template(containers=patch))
    assert "".join(c["name"] for c in patched["spec"]["template"]["spec"]["containers"]) == order


def test_strategic_lists_of_scalars(t):
    t.post(t.cms, configmap(finalizers=["a.io/x", "a.io/y"]))
    patch = {"finalizers": ["a.io/z"], "$deleteFromPrimitiveList/finalizers": ["a.io/x"]}
    assert sorted(t.strategic(f"{t.cms}/a", {"metadata": patch})["metadata"]["finalizers"]) == [
        "a.io/y",
        "a.io/z",
    ]


def test_strategic_replaces_lists_that_have_no_merge_key(t):
    t.post(t.deploys, deployment(container(args=["a", "b"])))
    patched = t.strategic(f"{t.deploys}/a", in_template(containers=[{"name": "main", "args": ["c"]}]))
    has(patched, {"spec.template.spec.containers.0.args": ["c"]})


def test_strategic_retain_keys_and_replace(t):
    t.post(t.deploys, deployment() | {"metadata": {"name": "a", "labels": {"x": "1"}}})
    patch = {
        "spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}},
        "metadata": {"labels": {"$patch": "replace", "y": "2"}},
    }
    has(
        t.strategic(f"{t.deploys}/a", patch),
        {"spec.strategy": {"type": "Recreate"}, "metadata.labels": {"y": "2"}},
    )


@pytest.mark.parametrize(
    ("operations", "code"),
    [
        ([{"op": "test", "path": "/data/k", "value": "2"}], 422),
        ([{"op": "remove", "path": "/data/missing"}], 422),
        ([{"op": "add", "path": "/no/parent", "value": 1}], 422),
        ([{"op": "add", "path": "/data/k", "value": 1}], 422),
        ([{"op": "replace", "path": "/metadata/name", "value": "b"}], 400),
        ({"op": "remove", "path": "/data"}, 400),
        ([{"op": "test", "path": "/data/k", "value": "1"}] * 10001, 413),
    ],
)
def test_a_json_patch_that_fails_changes_nothing(t, operations, code):
    made = t.post(t.cms, configmap())
    t.json_patch(f"{t.cms}/a", operations, want=code)
    assert t.get(f"{t.cms}/a") == made


def test_a_version_in_a_patch_is_a_precondition(t):
    stale = {"metadata": {"resourceVersion": rv(t.post(t.cms, configmap()))}}
    t.merge(f"{t.cms}/a", stale | {"data": {"k": "2"}})
    t.merge(f"{t.cms}/a", stale | {"data": {"k": "3"}}, want=CONFLICT)


def test_force_is_only_for_apply(t):
    t.post(t.cms, configmap())
    blames(t.merge(f"{t.cms}/a", {}, force="true", want=INVALID), "force")


def test_a_json_patch_reads_an_absent_key_as_null(t):
    t.post(t.cms, configmap())
    operations = [
        {"op": "test", "path": "/metadata/finalizers", "value": None},
        {"op": "add", "path": "/metadata/finalizers", "value": ["a.io/x"]},
        {"op": "test", "path": "/data/absent", "value": None},
        {"op": "replace", "path": "/data/new", "value": "2"},
    ]
    has(
        t.json_patch(f"{t.cms}/a", operations),
        {"metadata.finalizers": ["a.io/x"], "data": {"k": "1", "new": "2"}},
    )
