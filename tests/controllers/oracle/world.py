"""A namespace and nodes of a test's own. There is no kubelet, so the test reports its pods' status."""

import time
import uuid

from kubejam_wire.kube.objects import condition, timestamp, version_path
from tests.contract.probe import Probe, dig, has
from tests.objects import container, manifest
from tests.waiting import wait_for

APP = {"app": "a"}
HOSTNAME = "kubernetes.io/hostname"

_OWNER_LABEL = "example.com/test"
_PATIENCE = 30
_KINDS = {
    "claims": ("v1", "PersistentVolumeClaim", True),
    "configmaps": ("v1", "ConfigMap", True),
    "controllers": ("v1", "ReplicationController", True),
    "endpoints": ("v1", "Endpoints", True),
    "events": ("v1", "Event", True),
    "nodes": ("v1", "Node", False),
    "pods": ("v1", "Pod", True),
    "services": ("v1", "Service", True),
    "volumes": ("v1", "PersistentVolume", False),
    "daemonsets": ("apps/v1", "DaemonSet", True),
    "deployments": ("apps/v1", "Deployment", True),
    "replicasets": ("apps/v1", "ReplicaSet", True),
    "statefulsets": ("apps/v1", "StatefulSet", True),
    "cronjobs": ("batch/v1", "CronJob", True),
    "jobs": ("batch/v1", "Job", True),
    "requests": ("certificates.k8s.io/v1", "CertificateSigningRequest", False),
    "slices": ("discovery.k8s.io/v1", "EndpointSlice", True),
    "budgets": ("policy/v1", "PodDisruptionBudget", True),
    "priorities": ("scheduling.k8s.io/v1", "PriorityClass", False),
    "classes": ("storage.k8s.io/v1", "StorageClass", False),
}


def soon(assertion):
    """Repeat an assertion until it holds, and return its value."""
    deadline, step = time.monotonic() + _PATIENCE, 0.005
    while True:
        try:
            return assertion()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(step := min(0.2, step * 1.5))


def name_of(obj):
    return obj["metadata"]["name"]


class Objects:
    """The objects of one kind. The names of cluster-scoped ones start with the test's namespace."""

    def __init__(self, world, api_version, kind, namespaced):
        self._world, self._type, self._namespaced = world, (api_version, kind), namespaced
        plural = kind.lower() + ("es" if kind.endswith("ss") else "" if kind.endswith("s") else "s")
        scope = f"/namespaces/{world.ns}" if namespaced else ""
        self.path = f"{version_path(api_version)}{scope}/{plural}"

    def name(self, name="a"):
        return name if self._namespaced else f"{self._world.ns}-{name}"

    def at(self, name="a"):
        return f"{self.path}/{self.name(name)}"

    def create(self, name="a", meta=None, **fields):
        if not self._namespaced:
            self._world.stack.callback(self._world.send, "DELETE", self.at(name))
        return self._world.post(self.path, manifest(*self._type, self.name(name), meta, **fields))

    def get(self, name="a"):
        return self._world.get(self.at(name))

    def list(self, **params):
        return self._world.get(self.path, **params)["items"]

    def change(self, name="a", **patch):
        return self._world.merge(self.at(name), patch)

    def set_status(self, name="a", **status):
        return self._world.merge(f"{self.at(name)}/status", {"status": status})

    def delete(self, name="a", **params):
        self._world.delete(self.at(name), **params)

    def becomes(self, name, expected):
        """Wait until an object has these values at these dotted paths, and return it."""

        def read():
            has(found := self.get(name), expected)
            return found

        return soon(read)

    def status_becomes(self, name="a", **expected):
        return self.becomes(name, {f"status.{field}": value for field, value in expected.items()})

    def condition(self, name, kind, status="True", **fields):
        def read():
            has(found := condition(self.get(name), kind), {"status": status, **fields})
            return found

        return soon(read)

    def counted(self, count, **params):
        """Wait until this many exist that are neither finished nor being deleted, and return them."""

        def read():
            staying = (each for each in self.list(**params) if "deletionTimestamp" not in each["metadata"])
            found = [each for each in staying if dig(each, "status.phase") not in ("Succeeded", "Failed")]
            assert len(found) == count, [name_of(each) for each in found]
            return found

        return soon(read)

    def gone(self, name="a"):
        soon(lambda: self._world.get(self.at(name), want=404))


class World:
    def __init__(self, credentials, stack):
        self.stack = stack
        self.http = stack.enter_context(credentials.client())
        self.ns = f"test-{uuid.uuid4().hex[:10]}"
        self.post("/api/v1/namespaces", manifest("v1", "Namespace", self.ns))
        stack.callback(self.send, "DELETE", f"/api/v1/namespaces/{self.ns}")
        wait_for(lambda: self.send("GET", f"/api/v1/namespaces/{self.ns}/serviceaccounts/default").is_success)
        for name, kind in _KINDS.items():
            setattr(self, name, Objects(self, *kind))

    send, call = Probe.send, Probe.call
    get, post, put, delete, merge = (vars(Probe)[verb] for verb in ("get", "post", "put", "delete", "merge"))

    def add_node(self, name="a", labels=None, cpu="4", **spec):
        """Register a Ready node, and return its name once the controllers have accepted it."""
        room = {"cpu": cpu, "memory": "16Gi", "pods": "110"}
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp()}
        own = {_OWNER_LABEL: self.ns, HOSTNAME: self.nodes.name(name), **(labels or {})}
        self.nodes.create(
            name, {"labels": own}, spec=spec, status={"allocatable": room, "conditions": [ready]}
        )
        wait_for(lambda: "not-ready" not in str(self.nodes.get(name)["spec"]))
        return self.nodes.name(name)

    def pod_spec(self, cpu=None, **spec):
        """Return a pod's spec that fits only this test's nodes."""
        containers = [container(resources={"requests": {"cpu": cpu}} if cpu else {})]
        return {"nodeSelector": {_OWNER_LABEL: self.ns}, "containers": containers, **spec}

    def add_pod(self, name="a", labels=APP, **spec):
        return self.pods.create(name, {"labels": labels}, spec=self.pod_spec(**spec))

    def workload(self, pod=None, **spec):
        template = {"metadata": {"labels": APP}, "spec": self.pod_spec(**(pod or {}))}
        return {"selector": {"matchLabels": APP}, "template": template, **spec}

    def job_spec(self, **spec):
        return {"template": {"spec": self.pod_spec(restartPolicy="Never")}, **spec}

    def node_of(self, pod):
        """Wait until a pod is scheduled, and return the short name of its node."""
        self.pods.condition(pod, "PodScheduled")
        return self.pods.get(pod)["spec"]["nodeName"].removeprefix(f"{self.ns}-")

    def unschedulable(self, pod, reasons):
        """Wait until a pod is unschedulable for these reasons, and return the whole message."""

        def read():
            message = self.pods.condition(pod, "PodScheduled", "False", reason="Unschedulable")["message"]
            assert message.partition(" nodes are available: ")[2].startswith(f"{reasons}."), message
            return message

        return soon(read)

    def run_pod(self, name, ip="192.0.2.1", ready=True, since=None):
        self.node_of(name)
        readiness = {"type": "Ready", "status": str(ready), "lastTransitionTime": since or timestamp()}
        conditions = [{"type": "PodScheduled", "status": "True"}, readiness]
        self.pods.set_status(name, phase="Running", podIP=ip, podIPs=[{"ip": ip}], conditions=conditions)

    def end_pod(self, name, exit_code=0, *conditions):
        """Report that a pod's container exited so long ago that no back-off is left."""
        self.node_of(name)
        ended = {"terminated": {"exitCode": exit_code, "finishedAt": timestamp(time.time() - 3600)}}
        status = {**container(), "imageID": "", "ready": False, "restartCount": 0, "state": ended}
        listed = [{"type": kind, "status": "True"} for kind in ("PodScheduled", *conditions)]
        phase = "Failed" if exit_code else "Succeeded"
        self.pods.set_status(name, phase=phase, containerStatuses=[status], conditions=listed)

    def remove_pod(self, name):
        self.pods.delete(name, gracePeriodSeconds=0)

    def event(self, reason, **fields):
        """Wait for an Event that has this reason and these values, and return it."""

        def read():
            found = self.events.list(fieldSelector=f"reason={reason}")
            matching = [each for each in found if all(dig(each, k) == v for k, v in fields.items())]
            assert matching, [each["message"] for each in found]
            return matching[0]

        return soon(read)
