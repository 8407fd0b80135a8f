import asyncio

import pytest
import yaml

import kubejam
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.kube.objects import condition_is_true
from tests.commands import Serve
from tests.objects import manifest, names, pod


def read(kubeconfig, path):
    async def get():
        async with connect(load_access(kubeconfig)) as client:
            return await client.get(path)

    return asyncio.run(get())


def test_kind_has_a_control_plane_node_ready_add_ons_and_a_client_certificate(tmp_path):
    with Serve(tmp_path, "--preset", "kind") as serve:
        (user,) = yaml.safe_load(serve.kubeconfig.read_text())["users"]
        assert user["user"].keys() == {"client-certificate-data", "client-key-data"}
        (node,) = read(serve.kubeconfig, "/api/v1/nodes?labelSelector=node-role.kubernetes.io/control-plane")[
            "items"
        ]
        assert (node["metadata"]["name"], node["spec"].get("taints")) == ("kind-control-plane", None)
        pods = read(serve.kubeconfig, "/api/v1/namespaces/kube-system/pods")["items"]
        assert [condition_is_true(each, "Ready") for each in pods] == [True] * 8
        assert "view" in names(read(serve.kubeconfig, "/apis/rbac.authorization.k8s.io/v1/clusterroles"))


def test_with_workers_a_pod_with_a_claim_runs_on_one_of_them():
    with kubejam.Cluster(nodes=2, preset="kind", strict=True) as cluster:
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
        cluster.apply(manifest("v1", "PersistentVolumeClaim", "data", spec=spec), pod(volumes=[volume]))
        assert cluster.wait("pod/a", "Ready")["spec"]["nodeName"] == "kind-worker"
        assert cluster.get("pvc/data")["spec"]["storageClassName"] == "standard"
        (subset,) = cluster.get("endpoints/kubernetes")["subsets"]
        (piece,) = cluster.list("endpointslices", labels={"kubernetes.io/service-name": "kubernetes"})
        assert piece["endpoints"][0]["addresses"] == [subset["addresses"][0]["ip"]]
        assert cluster.add_node() == "kind-worker2"


def test_an_unknown_preset_is_refused():
    with pytest.raises(ValueError, match='no preset "minikube"'):
        kubejam.Cluster(preset="minikube")
