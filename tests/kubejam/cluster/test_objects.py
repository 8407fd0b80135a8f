import asyncio
import json
from copy import deepcopy

import pytest
import yaml

import kubejam
from tests.contract.widgets import WIDGET_V1, crd, crd_version
from tests.objects import configmap, deployment, manifest, pod, secret

WIDGET = manifest("example.com/v1", "Widget", "w", {"namespace": "shop"}, spec={"size": 1})


def test_a_folder_is_applied_with_what_others_need_first(cluster, tmp_path):
    (tmp_path / "z").mkdir()
    (tmp_path / "a.yaml").write_text(
        "---\n".join([yaml.dump(WIDGET), "", yaml.dump(configmap())]), encoding="utf-16"
    )
    (tmp_path / "z" / "crd.json").write_text(json.dumps(crd("example.com", WIDGET_V1)))
    (tmp_path / "z" / "ns.yml").write_text(yaml.dump(manifest("v1", "Namespace", "shop")))
    for ignored in ("README.md", ".hidden.yaml", "kustomization.yaml"):
        (tmp_path / ignored).write_text("not: a manifest")
    applied = cluster.apply(tmp_path)
    assert [obj["kind"] for obj in applied] == [
        "Widget",
        "ConfigMap",
        "CustomResourceDefinition",
        "Namespace",
    ]
    widget = cluster.client().get("/apis/example.com/v1/namespaces/shop/widgets/w").json()
    assert widget["spec"] == {"size": 1, "color": "red"}
    for spelling in ("wd/w", "Widget/w", "widgets.example.com/w", "widgets.v1.example.com/w"):
        assert cluster.get(spelling, namespace="shop") == widget
    assert cluster.get("widgets") == [] and cluster.get("widgets", namespace="") == [widget]


def test_applying_again_changes_and_removes_fields(cluster):
    given = configmap(data={"a": "1", "b": "2"})
    untouched = deepcopy(given)
    (stored,) = cluster.apply(given)
    assert given == untouched
    cluster.apply(yaml.dump(configmap(data={"a": "2"})))
    assert cluster.get("cm/a")["data"] == {"a": "2"}
    assert cluster.apply([stored])[0]["data"] == given["data"]
    (generated,) = cluster.apply(configmap("", generateName="x-"), namespace="kube-public")
    assert cluster.get(f"cm/{generated['metadata']['name']}", namespace="kube-public") == generated


def test_one_line_of_json_is_text_and_an_open_file_is_no_source(cluster, tmp_path):
    for text in (json.dumps([configmap()]), "\ufeff" + json.dumps(configmap())):
        assert cluster.apply(text) == [cluster.get("cm/a")]
    (path := tmp_path / "a.yaml").write_text(yaml.dump(configmap()))
    with path.open() as file, pytest.raises(TypeError, match="give a path"):
        cluster.apply(file)


def test_what_cannot_be_applied_is_named(cluster, tmp_path):
    typo = tmp_path / "typo.yaml"
    typo.write_text("# first\n" + yaml.dump(deployment(replicaz=2)))
    (tmp_path / "empty").mkdir()
    rival = crd("example.com", WIDGET_V1)
    rival["metadata"]["name"], rival["spec"]["names"]["plural"] = "others.example.com", "others"
    for source, message in [
        (typo, r'typo.yaml, line 2: cannot apply Deployment "a": unknown field "spec.replicaz"'),
        (tmp_path / "missing.yaml", "cannot read .*missing.yaml: No such file"),
        (tmp_path / "empty", "holds no .yaml"),
        (WIDGET, "is its CustomResourceDefinition applied"),
        (manifest("v1", "Deployment", "a"), "did you mean apps/v1 Deployment"),
        (configmap(namespace="nowhere"), 'namespaces "nowhere" not found'),
        (configmap(data={"k": 1}), "data.k"),
        (configmap(data={"k": object()}), "cannot be written as JSON"),
        ([configmap("early"), {"kind": "Pod"}], "has no apiVersion"),
        ([crd("example.com", WIDGET_V1), rival], "not established: .* already in use"),
    ]:
        with pytest.raises(ValueError, match=message):
            cluster.apply(source)
    assert cluster.get("cm/early") is None
    with pytest.raises(TypeError, match="cannot apply 3"):
        cluster.apply(3)


def test_what_is_not_emulated_is_logged(cluster, caplog):
    with pytest.warns(kubejam.NotEmulatedWarning, match="does not enforce RBAC"):
        cluster.apply(manifest("rbac.authorization.k8s.io/v1", "Role", "reader"))
    assert 'Role "reader"' in caplog.text


def test_a_deployment_rolls_out_and_goes_with_its_pods(cluster):
    cluster.apply(deployment(replicas=2))
    assert cluster.wait("deploy/a", "Available")["status"]["readyReplicas"] == 2
    assert len(cluster.wait("pods", "Running")) == 2
    cluster.delete("deployment/a")
    assert cluster.wait("pods", "deleted") == []
    for target, message in [
        ("deploy/a", "not found"),
        ("deploy", "name the object"),
        ("pdos/a", 'mean "pods"'),
    ]:
        with pytest.raises(ValueError, match=message):
            cluster.delete(target)


def test_a_timeout_shows_the_last_state(cluster):
    cluster.apply(pod(nodeSelector={"disk": "ssd"}), secret() | {"data": {"password": "aHVudGVyMg=="}})
    cluster.wait("pod/a", "PodScheduled=False")
    for arguments, message in [
        (("pod/a", "Ready"), r"(?s)after 0.01 s waiting for pod/a to be Ready\n.*reason: Unschedulable"),
        (("pod/a", lambda pod: pod["status"]["podIP"]), r"(?s)KeyError\('podIP'\).*phase: Pending"),
        (("pod/b",), "Last seen: nothing"),
        (("pods", "deleted"), "Last seen: 1 in all"),
        (("pdos/a",), 'no resource "pdos"'),
        (("secret/a", "deleted"), r"password: \(hidden\)"),
        ((lambda: {"seen": 1}, lambda state: state["seen"] == 2), "Last seen: {'seen': 1}"),
    ]:
        with pytest.raises(TimeoutError, match=message):
            cluster.wait(*arguments, timeout=0.01)


def test_a_condition_about_an_earlier_spec_does_not_count(cluster):
    cluster.apply(crd("example.com", crd_version()))
    for observed, held in [(1, True), (1, False), (3, True)]:
        ready = {"type": "Ready", "status": "True", "observedGeneration": observed}
        widget = manifest(
            "example.com/v1", "Widget", "w", spec={"held": held}, status={"conditions": [ready]}
        )
        cluster.apply(widget)
        if held:
            cluster.wait("widget/w", "Ready", timeout=0)
        else:
            with pytest.raises(TimeoutError):
                cluster.wait("widget/w", "Ready", timeout=0)


async def test_an_async_wait_lets_the_callers_loop_run(cluster):
    asyncio.get_running_loop().call_soon(cluster.apply, configmap())
    assert (await cluster.async_wait("cm/a"))["data"] == {"k": "1"}
    with pytest.raises(TypeError, match="not async ones"):
        await cluster.async_wait("cm/a", lambda _: asyncio.sleep(0))
