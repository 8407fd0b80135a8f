"""`kubejam kubelet` reports a failed clean-up only if something may have been left behind."""

import pytest

from kubejam import Cluster
from kubejam.cli.kubelet_cleanup import clean_up
from kubejam_base.errors import CannotRun
from kubejam_kubelet.impersonation import impersonating
from kubejam_wire.kube.kubeconfig import load_access
from tests.objects import node

RBAC = "rbac.authorization.k8s.io"
ALL = "create list delete"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(nodes=0, authorization_mode="Node,RBAC") as running:
        yield running


def user_who_may(cluster, **verbs):
    rules = [{"apiGroups": ["*"], "resources": [name], "verbs": each.split()} for name, each in verbs.items()]
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "guest"}}
    cluster.apply(common | {"kind": "ClusterRole", "rules": rules})
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "guest"}
    subjects = [{"apiGroup": RBAC, "kind": "User", "name": "guest"}]
    cluster.apply(common | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
    return impersonating(load_access(cluster.kubeconfig, None), "guest")


@pytest.mark.parametrize(
    ("rights", "own_names", "reported"),
    [
        ({"leases": ALL, "events": ALL}, False, None),
        ({"leases": ALL, "events": ALL}, True, None),
        ({}, False, None),
        ({"leases": ALL, "events": "create"}, False, "events"),
        ({"leases": "create", "events": ALL}, False, "leases"),
        ({"leases": ALL}, True, "events"),
    ],
)
async def test_a_forbidden_list_fails_only_where_objects_may_stay(cluster, rights, own_names, reported):
    registered = node("kubejam-run-0")
    registered["metadata"]["labels"] = {"kubejam/run": "run"}
    cluster.apply(registered)
    access = user_who_may(cluster, nodes=ALL, pods="list", **rights)
    if reported:
        with pytest.raises(CannotRun, match=f"could not clean up {reported} ") as failure:
            await clean_up(access, "run", own_names=own_names)
        assert "csinodes" not in str(failure.value)
    else:
        await clean_up(access, "run", own_names=own_names)
    assert cluster.get("nodes") == []
