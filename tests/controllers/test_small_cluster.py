"""The controllers that a real cluster gets from add-ons, and what is off by default."""

import pytest

from kubejam_apiserver.controllers.volumes import provisioner
from kubejam_kubelet.naming import native_nodes
from tests.contract.probe import has
from tests.objects import container, manifest, node, pod, service, workload

DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
APART = {"topologyKey": "zone", "labelSelector": {}}


@pytest.mark.parametrize("full_scheduling", [True, False])
async def test_a_claim_gets_a_volume_on_its_pods_node_that_goes_with_it(start_rig, full_scheduling):
    rig = await start_rig(full_scheduling=full_scheduling)
    for identity in native_nodes(2):
        await rig.kubelet(identity=identity)
    fields = {"provisioner": provisioner.NAME, "volumeBindingMode": "WaitForFirstConsumer"}
    await rig.create(manifest("storage.k8s.io/v1", "StorageClass", "standard", DEFAULT, **fields))
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    policy = {"whenDeleted": "Delete"}
    await rig.create(
        workload("StatefulSet", volumeClaimTemplates=claims, persistentVolumeClaimRetentionPolicy=policy)
    )
    await rig.until_field("statefulsets", "a", "status.readyReplicas", 1)
    claim = await rig.until_field("persistentvolumeclaims", "data-a-0", "status.phase", "Bound")
    where = "spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.values.0"
    volume = await rig.get("persistentvolumes", claim["spec"]["volumeName"])
    has(volume, {where: (await rig.get("pods", "a-0"))["spec"]["nodeName"], "spec.capacity.storage": "1Gi"})
    await rig.delete("statefulsets", "a")
    await rig.until_count("persistentvolumes", 0, within=60)


@pytest.mark.parametrize(("controllers", "addresses"), [(("*",), 0), (("*", "loadbalancer"), 2)])
async def test_load_balancers_get_distinct_addresses_if_asked(start_rig, controllers, addresses):
    rig = await start_rig(controllers=controllers)
    for name in "ab":
        await rig.create(service(name, type="LoadBalancer"))
    await rig.create(service("c", type="LoadBalancer", loadBalancerClass="example.com/other"))
    await rig.settle()
    balancers = (each["status"]["loadBalancer"] for each in await rig.items("services"))
    assert len({entry["ip"] for each in balancers for entry in each.get("ingress", ())}) == addresses


@pytest.mark.parametrize(("full_scheduling", "placed"), [(False, 4), (True, 1)])
async def test_only_full_scheduling_keeps_pods_off_a_node_for_what_they_ask(
    start_rig, full_scheduling, placed
):
    rig = await start_rig(full_scheduling=full_scheduling)
    await rig.create(node("n", {"zone": "a"}))
    await rig.create(pod("plain"))
    await rig.create(pod("big", containers=[container(resources={"requests": {"cpu": "99"}})]))
    await rig.create(
        pod("claiming", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}])
    )
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
    await rig.create(pod("lonely", affinity=apart))
    await rig.settle()
    assert len(await rig.items("pods", fieldSelector="spec.nodeName=n")) == placed
    await rig.delete("pods", "plain", gracePeriodSeconds=0)
    await rig.until_field("pods", "lonely", "spec.nodeName", "n")


async def test_a_big_service_fills_several_slices_and_a_change_rewrites_one(start_rig):
    rig = await start_rig(controllers=("endpointslice",))
    await rig.create(node("n"))
    for number in range(101):
        await rig.create(pod(f"p{number}", {"labels": {"app": "a"}}, nodeName="n"))
        await rig.client.patch(
            rig.path("pods", f"p{number}") + "/status", {"status": {"podIP": f"10.0.0.{number + 1}"}}
        )
    await rig.create(service(selector={"app": "a"}))
    before = await rig.until_count("endpointslices", 2)
    assert sorted(len(each["endpoints"]) for each in before) == [1, 100]
    await rig.delete("pods", "p0")
    await rig.clock.sleep(10)
    assert sum(each in before for each in await rig.items("endpointslices")) == 1
