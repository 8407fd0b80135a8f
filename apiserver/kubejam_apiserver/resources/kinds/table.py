"""Which rules each built-in resource has. One that is not listed has the generic ones."""

from kubejam_apiserver.resources.kinds import cluster, config, event, job, pod, service
from kubejam_apiserver.resources.kinds.base import Kind

_RULES: dict[str, Kind] = {
    "configmaps": config.ConfigMap(),
    "events": event.Event(),
    "jobs.batch": job.Job(),
    "leases.coordination.k8s.io": cluster.Lease(),
    "namespaces": cluster.Namespace(),
    "nodes": cluster.Node(),
    "pods": pod.Pod(),
    "secrets": config.Secret(),
    "services": service.Service(),
}


def rules_for(group: str, plural: str) -> Kind:
    return _RULES.get(f"{plural}.{group}" if group else plural) or Kind()
