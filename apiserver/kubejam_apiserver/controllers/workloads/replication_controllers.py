"""Keeps as many pods as each ReplicationController asks for, just as for a ReplicaSet."""

from kubejam_apiserver.controllers.workloads.replicasets import ReplicaSets
from kubejam_wire.kube.objects import Object, dig


class ReplicationControllers(ReplicaSets):
    resource = "replicationcontrollers"
    source = "replication-controller"

    def manages(self, obj: Object) -> bool:
        """An earlier release may have stored one that has no selector or no template."""
        is_complete = dig(obj, "spec", "selector") and dig(obj, "spec", "template", "spec")
        return bool(is_complete) and super().manages(obj)
