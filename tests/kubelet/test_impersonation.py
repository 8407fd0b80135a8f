import pytest

from kubejam_base.errors import CannotRun
from kubejam_kubelet.impersonation import choose_identity
from kubejam_kubelet.naming import guest_nodes

(NODE,) = guest_nodes(1, "kubejam", "run")


async def test_nodes_use_their_own_names_unless_told_not_to(rig):
    assert await choose_identity(rig.server.access(), NODE, "user") == (False, "")
    assert await choose_identity(rig.server.access(), NODE, "auto") == (True, "")
    assert {entry.user for entry in rig.server.journal.entries()} == {"system:node:kubejam-run-0"}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('User "a" cannot impersonate resource "users"', "may not impersonate"),
        ("forbidden", "Node authorizer"),
    ],
)
async def test_where_they_cannot_auto_warns_and_node_refuses(rig, message, cause):
    await rig.server.faults.add({"fault": "respond", "status": 403, "body": {"message": message}})
    own_names, warning = await choose_identity(rig.server.access(), NODE, "auto")
    assert not own_names and cause in warning
    with pytest.raises(CannotRun, match=cause):
        await choose_identity(rig.server.access(), NODE, "node")
