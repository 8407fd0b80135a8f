"""The pods that a group of nodes starts with, and the ConfigMaps and Secrets that they mount."""

from collections.abc import Iterator

from kubejam.scenarios.file.parts import Nodes
from kubejam_wire.kube.objects import Object


def standing_objects(node: str, group: Nodes) -> Iterator[Object]:
    """Yield the objects of one node. The pods are NODE-0, NODE-1 and so on."""
    for number in range(group.pods_per_node):
        pod = f"{node}-{number}"
        volumes: list[Object] = []
        for kind, source, key, amount in (
            ("ConfigMap", "configMap", "name", group.configmaps_per_pod),
            ("Secret", "secret", "secretName", group.secrets_per_pod),
        ):
            for index in range(amount):
                name = f"{pod}-{index}"
                volumes.append({"name": f"{kind.lower()}-{index}", source: {key: name}})
                yield {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
        mounts = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes]
        container = {"name": "app", "image": "example.com/app", "volumeMounts": mounts}
        spec = {"nodeName": node, "containers": [container], "volumes": volumes}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec}
