"""patch, list, typed errors, the operator helper, the clock, and warnings of what is not emulated."""

import pickle
import subprocess
import sys
import warnings

import pytest

import kubejam
from tests.contract.widgets import WIDGET_V1, crd
from tests.objects import configmap, container, job, manifest, names, pod

SCALER = manifest(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "a",
    spec={"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}, "maxReplicas": 2},
)


def test_a_mapping_is_a_merge_patch_and_a_list_a_json_patch(kubejam_cluster):
    cluster = kubejam_cluster
    cluster.apply(configmap("a", {"one": "1", "two": "2"}), pod(containers=[container("x"), container("y")]))
    assert cluster.patch("cm/a", {"data": {"one": None}})["data"] == {"two": "2"}
    assert cluster.patch("cm/a", [{"op": "add", "path": "/data/k", "value": "3"}])["data"] == {
        "two": "2",
        "k": "3",
    }
    patched = cluster.patch(
        "pod/a", {"spec": {"containers": [{"name": "y", "image": "new"}]}}, strategic=True
    )
    assert [each["image"] == "new" for each in patched["spec"]["containers"]] == [False, True]


def test_a_status_is_written_through_its_subresource(kubejam_cluster):
    cluster = kubejam_cluster
    cluster.apply(crd("example.com", WIDGET_V1), manifest("example.com/v1", "Widget", "a", spec={"size": 1}))
    assert "status" not in cluster.patch("widget/a", {"status": {"size": 2}})
    written = cluster.patch_status("widget/a", {"size": 3})
    assert (written["status"]["size"], written["metadata"]["generation"]) == (3, 1)


def test_a_list_takes_selectors(kubejam_cluster):
    kubejam_cluster.apply(*(configmap(name, labels={"app": app}) for name, app in ("ax", "bx", "cy")))

    def listed(**selectors):
        return names({"items": kubejam_cluster.list("configmaps", **selectors)})

    assert (listed(labels={"app": "x"}), listed(labels="app,app notin (x)")) == (["a", "b"], ["c"])
    assert listed(namespace="", fields="metadata.name=b") == ["b"]


@pytest.mark.parametrize(
    "call, status, reason",
    [
        (lambda cluster: cluster.delete("pod/none"), 404, "NotFound"),
        (lambda cluster: cluster.apply(configmap("Not_A_Name")), 422, "Invalid"),
        (
            lambda cluster: cluster.patch("ns/default", {"metadata": {"resourceVersion": "1"}}),
            409,
            "Conflict",
        ),
        (lambda cluster: cluster.patch("ns/default", {"spek": {}}), 422, "Invalid"),
        (lambda cluster: cluster.list("pods", labels="a=b=c"), 400, "BadRequest"),
    ],
)
def test_a_refusal_is_an_api_error_and_still_a_value_error(kubejam_cluster, call, status, reason):
    with pytest.raises(ValueError) as caught:
        call(kubejam_cluster)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.status, error.reason) == (kubejam.ApiError, status, reason)


def test_advancing_the_clock_runs_a_cron_job(kubejam_cluster):
    spec = {"schedule": "@yearly", "jobTemplate": {"spec": job()["spec"]}}
    kubejam_cluster.apply(manifest("batch/v1", "CronJob", "yearly", spec=spec))
    assert kubejam_cluster.list("jobs") == []
    kubejam_cluster.advance(366 * 86400)
    assert len(kubejam_cluster.list("jobs")) == 1


def test_an_operator_gets_the_kubeconfig_and_ends_with_its_children_and_its_output_explains_a_failure():
    script = 'echo "using $KUBECONFIG as $WHO"; sleep 600 & echo "child $!"; wait'
    with pytest.raises(AssertionError) as failure, kubejam.Cluster(nodes=0) as cluster:
        operator = cluster.run_operator("sh", "-c", script, env={"WHO": "tester"})
        cluster.wait(lambda: "child" in operator.output)
        operator.restart()
        cluster.wait(lambda: operator.output.count("child") == 2)
        expected = f"using {cluster.kubeconfig} as tester"
        raise AssertionError
    assert expected in failure.value.__notes__[-1]
    assert operator.returncode is not None
    for child in (line.split()[1] for line in operator.output.splitlines() if "child" in line):
        assert subprocess.getoutput(f"ps -o stat= -p {child}").strip()[:1] in ("", "Z")


def test_a_command_that_cannot_run_says_so(kubejam_cluster):
    with pytest.raises(RuntimeError, match="cannot run no-such-program"):
        kubejam_cluster.run_operator("no-such-program")
    with pytest.raises(TypeError, match="separate words"):
        kubejam_cluster.run_operator([sys.executable, "-V"])


@pytest.mark.parametrize("action", ["always", "error"])
def test_what_is_not_emulated_is_a_warning_once_even_if_warnings_are_errors(action):
    with warnings.catch_warnings(record=True) as seen, kubejam.Cluster(nodes=0) as cluster:
        warnings.simplefilter(action)
        cluster.apply(SCALER, SCALER)
    assert [(each.category, str(each.message)) for each in seen] == [
        (kubejam.NotEmulatedWarning, "kubejam does not autoscale")
    ]


def test_a_strict_cluster_fails_even_if_the_code_under_test_ignores_the_warning():
    with (
        pytest.raises(kubejam.NotEmulatedWarning, match="does not autoscale"),
        kubejam.Cluster(strict=True) as cluster,
    ):
        path = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
        cluster.client().post(path, json=SCALER).raise_for_status()
