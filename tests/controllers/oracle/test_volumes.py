import pytest

from tests.contract.probe import has
from tests.controllers.oracle.world import HOSTNAME, name_of

CSI = {"csi": {"driver": "disk.example.com", "volumeHandle": "one"}}
MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "a"}}]
WAITING = {"volumeBindingMode": "WaitForFirstConsumer"}
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}


def claim_spec(w, size="1Gi", **spec):
    own = {"accessModes": ["ReadWriteOnce"], "storageClassName": w.classes.name()}
    return own | {"resources": {"requests": {"storage": size}}} | spec


def add_volume(w, name="a", size="1Gi", meta=None, source=CSI, **spec):
    own = {"accessModes": ["ReadWriteOnce"], "storageClassName": w.classes.name()}
    w.volumes.create(name, meta, spec=own | {"capacity": {"storage": size}} | source | spec)
    return name_of(w.volumes.status_becomes(name, phase="Available"))


def only_on(node):
    requirement = {"key": HOSTNAME, "operator": "In", "values": [node]}
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement]}]}}


def test_a_claim_takes_the_smallest_volume_that_suits_it(w):
    add_volume(w, "small", "1Gi", {"labels": {"tier": "1"}})
    add_volume(w, "big", "9Gi", {"labels": {"tier": "1"}})
    add_volume(w, "unlabeled", "2Gi")
    add_volume(w, "block", "2Gi", {"labels": {"tier": "1"}}, volumeMode="Block")
    add_volume(w, "shared", "2Gi", {"labels": {"tier": "1"}}, accessModes=["ReadWriteOnce", "ReadWriteMany"])
    fitting = add_volume(w, "fitting", "3Gi", {"labels": {"tier": "1"}})
    uid = w.claims.create(spec=claim_spec(w, "2Gi", selector={"matchLabels": {"tier": "1"}}))["metadata"][
        "uid"
    ]
    claim = w.claims.status_becomes(phase="Bound", capacity={"storage": "3Gi"}, accessModes=["ReadWriteOnce"])
    has(claim, {"spec.volumeName": fitting, "metadata.finalizers": ["kubernetes.io/pvc-protection"]})
    marks = {"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes"}
    assert claim["metadata"]["annotations"] == marks
    w.volumes.becomes("fitting", {"status.phase": "Bound", "spec.claimRef.uid": uid})


def test_a_waiting_claim_gets_a_volume_that_comes_later_or_is_reserved_for_it(w):
    for name in "ab":
        w.claims.create(name, spec=claim_spec(w))
    w.event("ProvisioningFailed", message=f'storageclass.storage.k8s.io "{w.classes.name()}" not found')
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}} | CSI
    w.volumes.create("reserved", spec=spec | {"claimRef": {"namespace": w.ns, "name": "b"}})
    w.claims.becomes("b", {"spec.volumeName": w.volumes.name("reserved")})
    w.volumes.create("free", spec=spec | {"storageClassName": w.classes.name()})
    w.claims.becomes("a", {"spec.volumeName": w.volumes.name("free")})


def test_a_claim_that_names_its_volume_gets_it_only_if_it_suits(w):
    volume = add_volume(w)
    w.claims.create("greedy", spec=claim_spec(w, "2Gi", volumeName=volume))
    w.event(
        "VolumeMismatch", message=f'Cannot bind to requested volume "{volume}": requested PV is too small'
    )
    w.claims.create(spec=claim_spec(w, volumeName=volume))
    w.claims.status_becomes(phase="Bound")
    w.event("FailedBinding", message=f'volume "{volume}" already bound to a different claim.')


def test_a_retained_volume_is_released_and_can_be_offered_again(w):
    add_volume(w)
    w.claims.create(spec=claim_spec(w))
    w.claims.status_becomes(phase="Bound")
    w.claims.delete()
    w.volumes.becomes("a", {"status.phase": "Released", "spec.claimRef.name": "a"})
    w.volumes.change(spec={"claimRef": None})
    w.volumes.status_becomes(phase="Available")


@pytest.mark.parametrize(
    ("source", "phase", "message"),
    [
        (CSI, "Released", None),
        ({"nfs": {"server": "example.com", "path": "/"}}, "Failed", "no deletable volume plugin matched"),
        ({"hostPath": {"path": "/absent"}}, "Failed", "only supports /tmp/.+ but received provided /absent"),
    ],
)
def test_a_volume_that_nothing_can_delete_stays(w, source, phase, message):
    add_volume(w, source=source, persistentVolumeReclaimPolicy="Delete")
    w.claims.create(spec=claim_spec(w))
    w.claims.status_becomes(phase="Bound")
    w.claims.delete()
    status = w.volumes.status_becomes(phase=phase)["status"]
    assert status["message"].endswith(message) if message else "message" not in status


def test_a_bound_volume_and_a_claim_in_use_outlive_their_deletion(w):
    add_volume(w)
    w.claims.create(spec=claim_spec(w))
    w.claims.status_becomes(phase="Bound")
    w.claims.create("unused", spec=claim_spec(w))
    w.add_pod(nodeName=w.add_node(), volumes=MOUNT)
    w.volumes.delete(), w.claims.delete(), w.claims.delete("unused")
    w.claims.gone("unused")
    assert "deletionTimestamp" in w.claims.get()["metadata"] and w.volumes.get()
    w.add_pod("late", volumes=MOUNT)
    w.unschedulable("late", 'persistentvolumeclaim "a" is being deleted')
    w.remove_pod("a")
    w.claims.gone()
    w.volumes.gone()


def test_a_claim_is_lost_with_its_volume(w):
    add_volume(w)
    w.claims.create(spec=claim_spec(w))
    w.claims.status_becomes(phase="Bound")
    w.volumes.delete()
    w.volumes.change(metadata={"finalizers": None})
    w.claims.status_becomes(phase="Lost", capacity=None)


def test_the_default_class_reaches_new_claims_and_those_that_wait(w):
    w.claims.create("early", spec=claim_spec(w, storageClassName=None))
    w.claims.create("classless", spec=claim_spec(w, storageClassName=""))
    name = name_of(w.classes.create(meta=DEFAULT, provisioner="example.com/disks"))
    early = w.claims.becomes("early", {"spec.storageClassName": name})
    assert w.claims.create(spec=claim_spec(w, storageClassName=None))["spec"]["storageClassName"] == name
    assert w.claims.get("classless")["spec"]["storageClassName"] == ""
    w.event("ExternalProvisioning", **{"involvedObject.uid": early["metadata"]["uid"]})
    annotations = w.claims.get("early")["metadata"]["annotations"]
    assert annotations["volume.kubernetes.io/storage-provisioner"] == "example.com/disks"


def test_a_pod_waits_for_its_claim_and_then_follows_the_volume(w):
    w.add_node("a")
    node = w.add_node("b", cpu="1")
    w.claims.create(spec=claim_spec(w))
    w.add_pod(volumes=MOUNT)
    assert w.unschedulable("a", "pod has unbound immediate PersistentVolumeClaims").endswith(". not found")
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "nodeAffinity": only_on(node)}
    w.volumes.create(spec=spec | CSI | {"storageClassName": w.classes.name()})
    assert w.node_of("a") == "b"
    w.add_pod("big", cpu="2", volumes=MOUNT)
    w.unschedulable("big", "1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity")


def test_a_claim_that_waits_for_a_consumer_gets_a_volume_on_the_pods_node(w):
    w.classes.create(provisioner="kubernetes.io/no-provisioner", **WAITING)
    add_volume(w, "unusable", nodeAffinity=only_on(w.add_node("a", unschedulable=True)))
    node = w.add_node("b")
    w.claims.create(spec=claim_spec(w))
    w.event("WaitForFirstConsumer")
    w.add_pod(volumes=MOUNT)
    w.unschedulable(
        "a", "1 node(s) didn't find available persistent volumes to bind, 1 node(s) were unschedulable"
    )
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "5Gi"}, "nodeAffinity": only_on(node)}
    w.volumes.create("usable", spec=spec | CSI | {"storageClassName": w.classes.name()})
    assert w.node_of("a") == "b"
    has(w.claims.get(), {"spec.volumeName": w.volumes.name("usable")})


def test_the_scheduler_tells_an_external_provisioner_which_node_it_chose(w):
    topology = [{"matchLabelExpressions": [{"key": "zone", "values": ["2"]}]}]
    w.classes.create(provisioner="example.com/disks", allowedTopologies=topology, **WAITING)
    w.add_node("a", {"zone": "1"})
    node = w.add_node("b", {"zone": "2"})
    w.claims.create(spec=claim_spec(w))
    w.add_pod(volumes=MOUNT)
    w.event("ExternalProvisioning")
    assert w.claims.get()["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == node
    assert "nodeName" not in w.pods.get()["spec"]
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "nodeAffinity": only_on(node)}
    w.volumes.create(spec=spec | CSI | {"claimRef": {"namespace": w.ns, "name": "a"}})
    assert w.node_of("a") == "b"


def test_a_claim_for_one_pod_keeps_a_second_waiting(w):
    w.add_node()
    add_volume(w, accessModes=["ReadWriteOncePod"])
    w.claims.create(spec=claim_spec(w, accessModes=["ReadWriteOncePod"]))
    w.claims.status_becomes(phase="Bound")
    w.add_pod(volumes=MOUNT)
    w.node_of("a")
    w.add_pod("second", volumes=MOUNT)
    why = "PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
    w.unschedulable("second", f"1 node(s) unavailable due to {why}")
    w.remove_pod("a")
    w.node_of("second")


def test_an_ephemeral_volume_has_a_claim_for_as_long_as_its_pod(w):
    w.add_node()
    add_volume(w)
    w.add_pod(volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(w)}}}])
    w.node_of("a")
    has(w.claims.get("a-tmp"), {"metadata.ownerReferences.0.kind": "Pod"})
    w.remove_pod("a")
    w.claims.gone("a-tmp")


@pytest.mark.parametrize(("scaled", "deleted"), [("Delete", "Retain"), ("Retain", "Delete")])
def test_a_stateful_sets_claims_follow_its_retention_policy(w, scaled, deleted):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(w)}]
    w.statefulsets.create(
        spec=w.workload(replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=claims)
    )
    w.pods.counted(2)
    policy = {"whenScaled": scaled, "whenDeleted": deleted}
    w.statefulsets.change(spec={"persistentVolumeClaimRetentionPolicy": policy, "replicas": 1})
    w.pods.gone("a-1")
    if scaled == "Delete":
        w.claims.gone("data-a-1")
    else:
        w.claims.becomes("data-a-1", {"metadata.ownerReferences.0.kind": "StatefulSet"})
    w.statefulsets.delete()
    w.pods.gone("a-0")
    w.claims.counted(1 if deleted == "Retain" else 0)
