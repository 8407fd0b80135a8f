import json

import yaml

from tests.contract.probe import BAD_REQUEST, CONFLICT, INVALID, NOT_FOUND, blames, dig, has, owners, rv
from tests.objects import configmap, container, deployment, in_template, manifest


def test_apply_creates_and_records_its_manager(t):
    made = t.apply(f"{t.cms}/a", yaml.safe_dump(configmap()).encode(), want=201)
    entry = dig(made, "metadata.managedFields.0")
    has(entry, {"manager": "one", "operation": "Apply", "fieldsV1": {"f:data": {"f:k": {}}}})
    assert (rv(t.apply(f"{t.cms}/a", configmap(), want=200))) == (rv(made))


def test_apply_conflicts_unless_forced(t):
    t.apply(f"{t.cms}/a", configmap())
    status = t.apply(f"{t.cms}/a", configmap(data={"k": "2"}), fieldManager="two", want=CONFLICT)
    has(status, {"details.causes.0.reason": "FieldManagerConflict", "details.causes.0.field": ".data.k"})
    forced = t.apply(f"{t.cms}/a", configmap(data={"k": "2"}), fieldManager="two", force="true")
    assert ((forced["data"], [m["manager"] for m in forced["metadata"]["managedFields"]])) == (
        ({"k": "2"}, ["two"])
    )


def test_apply_removes_only_what_its_manager_dropped(t):
    t.apply(f"{t.cms}/a", configmap(data={"x": "1", "y": "1"}))
    t.apply(f"{t.cms}/a", configmap(data={"z": "1"}), fieldManager="two")
    has(t.apply(f"{t.cms}/a", configmap(data={"x": "1"})), {"data": {"x": "1", "z": "1"}})


def test_apply_merges_containers_by_name(t):
    t.apply(f"{t.deploys}/a", deployment())
    sidecar = manifest("apps/v1", "Deployment", "a", **in_template(containers=[container("side")]))
    spec = t.apply(f"{t.deploys}/a", sidecar, fieldManager="two")["spec"]["template"]["spec"]
    assert (sorted(c["name"] for c in spec["containers"])) == (["main", "side"])


def test_apply_needs_a_manager_a_kind_and_no_managed_fields(t):
    t.apply(f"{t.cms}/a", configmap(), fieldManager="", want=INVALID)
    t.apply(f"{t.cms}/a", {"metadata": {"name": "a"}}, want=BAD_REQUEST)
    t.apply(f"{t.cms}/a", configmap(managedFields=[{"manager": "x"}]), want=BAD_REQUEST)
    t.apply(f"{t.cms}/b", configmap(), want=BAD_REQUEST)
    assert not t.send(
        "PATCH",
        f"{t.cms}/a",
        configmap() | {"typo": 1},
        ctype="application/apply-patch+yaml",
        fieldManager="x",
    ).is_success


def test_the_same_value_is_shared_and_outlives_either_owner(t):
    for manager in ("one", "two"):
        t.apply(f"{t.cms}/a", configmap(), fieldManager=manager)
    t.apply(f"{t.cms}/a", configmap(data={"k": "2"}), want=CONFLICT)
    empty = manifest("v1", "ConfigMap", "a")
    has(t.apply(f"{t.cms}/a", empty), {"data.k": "1"})
    has(t.apply(f"{t.cms}/a", empty, fieldManager="two"), {"data": None, "metadata.managedFields": None})


def test_an_update_takes_what_it_changes_and_then_conflicts(t):
    t.apply(f"{t.cms}/a", configmap(data={"x": "1", "y": "1"}))
    patched = t.merge(f"{t.cms}/a", {"data": {"x": "2"}}, fieldManager="editor")
    assert owners(patched) == {"one": {"f:data": {"f:y": {}}}, "editor": {"f:data": {"f:x": {}}}}
    status = t.apply(f"{t.cms}/a", configmap(data={"x": "1", "y": "1"}), want=CONFLICT)
    assert status["message"] == 'Apply failed with 1 conflict: conflict with "editor" using v1: .data.x'


def test_a_create_is_recorded_under_the_user_agent(t):
    assert owners(t.post(t.cms, configmap())) == {"python-httpx": {"f:data": {".": {}, "f:k": {}}}}


def test_a_dropped_field_returns_to_its_default(t):
    t.apply(f"{t.deploys}/a", deployment(container("x"), container("y"), replicas=5))
    again = t.apply(f"{t.deploys}/a", deployment(container("y")))
    has(
        again,
        {
            "spec.replicas": 1,
            "spec.template.spec.containers.0.name": "y",
            "spec.template.spec.containers.1": None,
        },
    )


def test_a_conflict_names_list_items_by_key(t):
    t.apply(f"{t.deploys}/a", deployment(container(ports=[{"containerPort": 80, "name": "a"}])))
    other = deployment(container(ports=[{"containerPort": 80, "name": "b"}]))
    status = t.apply(f"{t.deploys}/a", other, fieldManager="two", want=CONFLICT)
    blames(status, '.spec.template.spec.containers[name="main"].ports[containerPort=80,protocol="TCP"].name')


def test_sets_merge_and_atomic_lists_conflict(t):
    t.apply(f"{t.cms}/a", configmap(finalizers=["a.io/x"]))
    merged = t.apply(f"{t.cms}/a", configmap(finalizers=["a.io/y"]), fieldManager="two")
    has(merged, {"metadata.finalizers": ["a.io/x", "a.io/y"]})
    t.apply(f"{t.deploys}/a", deployment(container(args=["a"])))
    t.apply(f"{t.deploys}/a", deployment(container(args=["a", "b"])), fieldManager="two", want=CONFLICT)


def test_status_is_applied_through_its_subresource_only(t):
    both = deployment() | {"status": {"collisionCount": 2}}
    t.apply(f"{t.deploys}/a/status", both, want=NOT_FOUND)
    assert "f:status" not in owners(t.apply(f"{t.deploys}/a", both))["one"]
    applied = t.apply(f"{t.deploys}/a/status", both, fieldManager="two")
    assert owners(applied)["two"] == {"f:status": {"f:collisionCount": {}}}


def test_scaling_takes_replicas_from_the_applier(t):
    t.apply(f"{t.deploys}/a", deployment(replicas=1))
    t.merge(f"{t.deploys}/a/scale", {"spec": {"replicas": 4}}, fieldManager="autoscaler")
    status = t.apply(f"{t.deploys}/a", deployment(replicas=1), want=CONFLICT)
    assert 'conflict with "autoscaler" with subresource "scale"' in status["message"]
    has(t.apply(f"{t.deploys}/a", deployment()), {"spec.replicas": 4})


def test_cleared_managers_come_back_with_the_next_apply(t):
    t.apply(f"{t.cms}/a", configmap())
    assert owners(t.merge(f"{t.cms}/a", {"metadata": {"managedFields": [{}]}})) == {}
    assert set(owners(t.apply(f"{t.cms}/a", configmap(data={"z": "1"})))) == {"one", "before-first-apply"}


def test_only_ten_updaters_are_kept(t):
    t.post(t.cms, configmap())
    for index in range(12):
        patched = t.merge(f"{t.cms}/a", {"data": {f"k{index}": "1"}}, fieldManager=f"m{index}")
    assert len(owners(patched)) == 10 and "ancient-changes" in owners(patched)


def test_kubectl_takes_over_what_it_applied_on_the_client_side(t):
    last = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(configmap())}
    t.post(t.cms, configmap(annotations=last), fieldManager="kubectl-client-side-apply")
    changed = configmap(data={"k": "2"})
    t.apply(f"{t.cms}/a", changed, want=CONFLICT)
    applied = t.apply(f"{t.cms}/a", changed, fieldManager="kubectl")
    assert [json.loads(text) for text in applied["metadata"]["annotations"].values()] == [changed]


def test_a_custom_resources_keyed_lists_merge(t):
    t.apply(f"{t.widgets}/a", t.widget(ports=[{"name": "p"}]))
    both = t.apply(f"{t.widgets}/a", t.widget(ports=[{"name": "q", "port": "web"}]), fieldManager="two")
    has(both, {"spec.ports": [{"name": "p", "port": 80}, {"name": "q", "port": "web"}]})
