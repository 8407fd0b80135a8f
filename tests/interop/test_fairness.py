"""The same overload on kube-apiserver and on kubejam, each with API Priority and Fairness and 60 seats."""

from contextlib import contextmanager
from itertools import chain

import pytest

from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import connect
from kubejam_wire.kube.kubeconfig import load_access
from tests.commands import Serve
from tests.interop.real_apiserver import real_apiserver
from tests.objects import manifest
from tests.waiting import eventually

pytestmark = pytest.mark.interop

MAPS = "/api/v1/namespaces/default/configmaps"
LIMITS = (
    "--max-requests-inflight=40",
    "--max-mutating-requests-inflight=20",
    "--http2-max-streams-per-connection=2000",
)
# The group of each flow, and the priority level that it belongs to.
FLOODING = {
    "flooding-user": ("strangers", "global-default"),
    "system:serviceaccount:default:flooding": ("system:serviceaccounts", "workload-low"),
    "root": ("system:masters", "exempt"),
}
QUIET = {
    "quiet-user": ("strangers", "global-default"),
    "system:serviceaccount:default:quiet": ("system:serviceaccounts", "workload-low"),
    "system:node:a": ("system:nodes", "system"),
    "system:kube-scheduler": ("strangers", "workload-high"),
}
FLOOD = 400
QUEUED = 6 * 50


@contextmanager
def ours(folder):
    with Serve(folder, "--nodes", "0", "--enable-priority-and-fairness", *LIMITS) as serve:
        yield serve.kubeconfig


@pytest.fixture(params=[ours, lambda folder: real_apiserver(folder, *LIMITS)], ids=["kubejam", "real"])
def kubeconfig(request, tmp_path):
    with request.param(tmp_path) as path:
        yield path


async def test_only_the_flooding_flows_are_rejected(kubeconfig):
    access = load_access(kubeconfig)
    async with connect(access) as client:
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"kind": "Group", "name": "system:authenticated"}]
        binding = manifest(
            "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "all", roleRef=role, subjects=subjects
        )
        await client.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        levels = await client.get("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
        names = {each["metadata"]["uid"]: each["metadata"]["name"] for each in levels["items"]}

        def send(user, group, *, stalls):
            """A create whose body never ends keeps its seat, as a slow request would."""
            headers = [*access.headers(), ("impersonate-user", user), ("impersonate-group", group)]
            return client.pool.submit(Request("POST" if stalls else "GET", MAPS, headers, endless=stalls))

        def level_of(stream):
            return names[stream.header(b"x-kubernetes-pf-prioritylevel-uid")]

        def rejected(user):
            return [stream for stream in flood[user] if stream.status == 429]

        flood = {
            user: [send(user, group, stalls=True) for _ in range(FLOOD)]
            for user, (group, _) in FLOODING.items()
        }
        limited = [user for user in FLOODING if user != "root"]
        await eventually(lambda: all(len(rejected(user)) >= FLOOD - QUEUED - 60 for user in limited))
        quiet = {user: send(user, group, stalls=False) for user, (group, _) in QUIET.items()}
        await quiet[
            "system:node:a"
        ].response()  # Its level has free seats, so it does not wait for the flood.
        assert {user: {level_of(each) for each in rejected(user)} for user in FLOODING} == {
            user: {level} - {"exempt"} for user, (_, level) in FLOODING.items()
        }
        assert all(len(rejected(user)) < FLOOD - QUEUED for user in limited)
        for stream in chain(*flood.values()):
            stream.cancel()
        for stream in quiet.values():
            await stream.response()
        assert {user: (stream.status, level_of(stream)) for user, stream in quiet.items()} == {
            user: (200, level) for user, (_, level) in QUIET.items()
        }
