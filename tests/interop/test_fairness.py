"""The same overload on kube-apiserver and on kubejam, each with API Priority and Fairness and ten seats."""

import asyncio
from contextlib import contextmanager

import pytest

from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.commands import Serve
from tests.interop.real_apiserver import real_apiserver
from tests.objects import configmap, manifest

pytestmark = pytest.mark.interop

MAPS = "/api/v1/namespaces/default/configmaps"
LIMITS = (
    "--max-requests-inflight=8",
    "--max-mutating-requests-inflight=2",
    "--http2-max-streams-per-connection=1000",
)
# Each flow's groups, the requests that it sends at once, and the priority level that it belongs to.
FLOWS = {
    "flooding-user": ("", 900, "global-default"),
    "quiet-user": ("", 5, "global-default"),
    "system:serviceaccount:default:flooding": ("system:serviceaccounts", 900, "workload-low"),
    "system:serviceaccount:default:quiet": ("system:serviceaccounts", 5, "workload-low"),
    "system:node:a": ("system:nodes", 20, "system"),
    "system:kube-scheduler": ("", 20, "workload-high"),
    "root": ("system:masters", 100, "exempt"),
}


@contextmanager
def ours(folder):
    with Serve(folder, "--nodes", "0", "--enable-priority-and-fairness", *LIMITS) as serve:
        yield serve.kubeconfig


@pytest.fixture(params=[ours, lambda folder: real_apiserver(folder, *LIMITS)], ids=["kubejam", "real"])
def kubeconfig(request, tmp_path):
    with request.param(tmp_path) as path:
        yield path


async def test_only_the_flooding_flows_are_rejected(kubeconfig, request):
    access = load_access(kubeconfig)
    async with connect(access) as client:
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"kind": "Group", "name": "system:authenticated"}]
        binding = manifest(
            "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "all", roleRef=role, subjects=subjects
        )
        await client.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        for number in range(40):
            await client.post(MAPS, configmap(f"map-{number}", {"k": "x" * 2000}))
        if request.node.callspec.id == "kubejam":
            await client.post("/kubejam/v1/faults", {"fault": "capacity", "cores": 2, "cost": 2})
        levels = await client.get("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
        names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels["items"]}

        async def ask(user, group):
            headers = [
                *access.headers(),
                ("impersonate-user", user),
                *([("impersonate-group", group)] if group else []),
            ]
            with client.pool.submit(Request("GET", f"{MAPS}?labelSelector=none", headers)) as stream:
                await stream.read_all()
                return user, stream.status, names[stream.header(b"x-kubernetes-pf-prioritylevel-uid")]

        replies = await asyncio.gather(
            *(ask(user, group) for user, (group, count, _) in FLOWS.items() for _ in range(count))
        )
    assert {(user, level) for user, _, level in replies} == {
        (user, level) for user, (_, _, level) in FLOWS.items()
    }
    assert {user for user, status, _ in replies if status == 429} == {
        user for user in FLOWS if "flooding" in user
    }
