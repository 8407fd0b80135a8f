"""Small manifests."""


def manifest(api_version, kind, name, meta=None, **fields):
    metadata = {**({"name": name} if name else {}), **(meta or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def configmap(name="a", data=None, **meta):
    return manifest("v1", "ConfigMap", name, meta, data=data or {"k": "1"})


def secret(name="a", **labels):
    return manifest("v1", "Secret", name, {"labels": labels} if labels else None)


def container(name="main", **fields):
    return {"name": name, "image": "example.com/app:1", **fields}


def pod(name="a", meta=None, **spec):
    return manifest("v1", "Pod", name, meta, spec={"containers": [container()], **spec})


def mounting(*configmaps):
    """The part of a pod's spec that mounts these ConfigMaps and nothing else."""
    volumes = [{"name": name, "configMap": {"name": name}} for name in configmaps]
    return {"volumes": volumes, "automountServiceAccountToken": False}


def node(name, labels=None, pods="110", **spec):
    status = {"allocatable": {"pods": pods}, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest("v1", "Node", name, {"labels": labels or {}}, spec=spec, status=status)


def job(name="a", annotations=None, restart="Never", **spec):
    template = {
        "metadata": {"annotations": annotations or {}},
        "spec": {"restartPolicy": restart, "containers": [container()]},
    }
    return manifest("batch/v1", "Job", name, spec={"template": template, **spec})


def owned_by(owner, **flags):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    return [reference | {key: owner["metadata"][key] for key in ("name", "uid")} | flags]


def names(listing):
    return [item["metadata"]["name"] for item in listing["items"]]


def workload(kind, *containers, **spec):
    labels = {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": list(containers) or [container()]}}
    return manifest(
        "apps/v1", kind, "a", spec={"selector": {"matchLabels": labels}, "template": template, **spec}
    )


def deployment(*containers, **spec):
    return workload("Deployment", *containers, **spec)


def in_template(**spec):
    return {"spec": {"template": {"spec": spec}}}


def service(name="a", **spec):
    return manifest("v1", "Service", name, spec={"ports": [{"port": 80}], **spec})


def event(namespace, name, about):
    return manifest(
        "v1", "Event", name, involvedObject={"kind": "Pod", "name": about, "namespace": namespace}
    )
