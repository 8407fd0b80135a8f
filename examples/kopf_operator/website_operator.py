"""The code under test: an operator that keeps a Deployment for each Website."""

import kopf
from kubernetes import client


@kopf.on.create("websites", backoff=0.5)
@kopf.on.update("websites", backoff=0.5)
def deploy(name, namespace, spec, patch, **_):
    labels = {"website": name}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "spec": {
            "replicas": spec["replicas"],
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": "nginx"}]},
            },
        },
    }
    kopf.adopt(deployment, forced=True, strict=True)
    with client.ApiClient() as api:
        apps = client.AppsV1Api(api)
        try:
            apps.create_namespaced_deployment(namespace, deployment)
        except client.ApiException as error:
            if error.status != 409:  # Ours from before, or from an attempt whose reply was lost.
                raise
            apps.patch_namespaced_deployment(name, namespace, deployment)
    patch.status["replicas"] = spec["replicas"]
