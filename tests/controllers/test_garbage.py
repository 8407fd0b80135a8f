import pytest

from kubejam_wire.kube.objects import condition
from tests.objects import configmap, manifest, names, owned_by, pod

HOLD = "example.com/hold"


async def family(rig, **child_meta):
    owner = await rig.create(configmap("owner"))
    owners = owned_by(owner, blockOwnerDeletion=True)
    child = await rig.create(configmap("child", ownerReferences=owners))
    owners = owned_by(child, blockOwnerDeletion=True)
    await rig.create(configmap("grandchild", ownerReferences=owners, **child_meta))


async def left(rig):
    await rig.settle()
    return [name for name in names({"items": await rig.items("configmaps")}) if "root-ca" not in name]


@pytest.mark.parametrize("policy", ["Background", "Foreground", None])
async def test_dependents_go_with_their_owner(rig, policy):
    await family(rig)
    await rig.delete("configmaps", "owner", propagationPolicy=policy)
    assert await left(rig) == []


async def test_orphans_stay_without_their_owner(rig):
    await family(rig)
    await rig.delete("configmaps", "owner", propagationPolicy="Orphan")
    assert await left(rig) == ["child", "grandchild"]
    assert "ownerReferences" not in (await rig.get("configmaps", "child"))["metadata"]


async def test_in_the_foreground_the_owner_waits_for_the_whole_chain(rig):
    await family(rig, finalizers=[HOLD])
    await rig.delete("configmaps", "owner", propagationPolicy="Foreground")
    assert await left(rig) == ["child", "grandchild", "owner"]
    await rig.patch("configmaps", "grandchild", {"metadata": {"finalizers": None}})
    assert await left(rig) == []


async def test_an_object_with_another_owner_stays(rig):
    first, second = await rig.create(configmap("first")), await rig.create(configmap("second"))
    await rig.create(configmap("shared", ownerReferences=owned_by(first) + owned_by(second)))
    await rig.delete("configmaps", "first")
    assert await left(rig) == ["second", "shared"]
    assert (await rig.get("configmaps", "shared"))["metadata"]["ownerReferences"] == owned_by(second)


async def test_an_owner_is_known_by_uid_and_an_unknown_kind_is_not_taken_for_gone(rig):
    (reference,) = owned_by(await rig.create(configmap("owner")))
    await rig.create(configmap("stale", ownerReferences=[reference | {"uid": "earlier"}]))
    await rig.create(configmap("unknown", ownerReferences=[reference | {"kind": "Widget"}]))
    assert await left(rig) == ["owner", "unknown"]


async def test_a_cycle_does_not_hold_up_foreground_deletion(rig):
    await family(rig)
    owners = owned_by(await rig.get("configmaps", "grandchild"), blockOwnerDeletion=True)
    await rig.patch("configmaps", "owner", {"metadata": {"ownerReferences": owners}})
    await rig.delete("configmaps", "owner", propagationPolicy="Foreground")
    assert await left(rig) == []


async def test_a_namespace_goes_with_its_content_and_its_name_can_be_used_again(rig):
    await rig.kubelet()
    await rig.create(manifest("v1", "Namespace", "team"))
    await rig.create(configmap(namespace="team", finalizers=[HOLD]))
    await rig.create(pod(meta={"namespace": "team"}))
    await rig.delete("namespaces", "team")
    await rig.clock.sleep(10)
    remaining = condition(await rig.get("namespaces", "team"), "NamespaceContentRemaining")
    assert remaining["message"].endswith(": configmaps. has 1 resource instances")
    await rig.client.patch(rig.path("configmaps", "a", "team"), {"metadata": {"finalizers": None}})
    await rig.until_gone("namespaces", "team")
    await rig.create(manifest("v1", "Namespace", "team"))
    await rig.settle()
    assert names(await rig.client.get(rig.path("configmaps", namespace="team"))) == ["kube-root-ca.crt"]
    assert await rig.get("serviceaccounts", "default", "team")
