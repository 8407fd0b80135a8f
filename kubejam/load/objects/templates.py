"""The least that a server accepts as an object of each kind. None of them runs anything."""

from kubejam_wire.kube.objects import Object

_IMAGE = "registry.invalid/kubejam/never-pulled"


def pod_spec(account: str, image: str = _IMAGE) -> Object:
    """Return a pod's spec that passes the restricted Pod Security level, and mounts no token."""
    return {
        "serviceAccountName": account,
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [
            {
                "name": "main",
                "image": image,
                "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
    }


def template(resource: str, name: str, namespace: str, pod: Object) -> Object:
    """Return an object without metadata. `name` is the run's name, and `pod` the spec for any pods."""
    labels = {"kubejam/template": name}
    spec = pod | {"schedulerName": "kubejam-never", "nodeSelector": labels}
    pods = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
    idle = {"spec": pods | {"replicas": 0}}
    job = {"suspend": True, "template": {"spec": spec | {"restartPolicy": "Never"}}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    storage = {"requests": {"storage": "1Mi"}}
    templates: dict[str, Object] = {
        "pods": {"spec": spec},
        "podtemplates": {"template": pods["template"]},
        "services": {"spec": {"clusterIP": "None"}},
        "events": {"involvedObject": {"kind": "Lease", "namespace": namespace, "name": name}},
        "persistentvolumeclaims": {
            "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": storage}
        },
        "deployments.apps": idle,
        "replicasets.apps": idle,
        "statefulsets.apps": idle,
        "daemonsets.apps": {"spec": pods},
        "jobs.batch": {"spec": job},
        "cronjobs.batch": {"spec": {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job}}},
        "endpointslices.discovery.k8s.io": {"addressType": "IPv4", "endpoints": []},
        "networkpolicies.networking.k8s.io": {"spec": {"podSelector": {"matchLabels": labels}}},
        "rolebindings.rbac.authorization.k8s.io": {"roleRef": role},
        "clusterrolebindings.rbac.authorization.k8s.io": {"roleRef": role},
    }
    return templates.get(resource, {})
