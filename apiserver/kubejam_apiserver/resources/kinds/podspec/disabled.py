"""Drops the fields of a pod's spec whose feature gate is off by default."""

from kubejam_apiserver.resources.kinds.base import BuiltinKind
from kubejam_wire.kube.objects import Object, dig


class PodSpecKind(BuiltinKind):
    """A kind that holds a pod's spec. Every pod passes through here, so this is code instead of a table."""

    pod_spec_path: tuple[str, ...] = ("spec", "template", "spec")

    def drop_disabled(self, obj: Object, old: Object | None) -> None:
        super().drop_disabled(obj, old)
        spec = dig(obj, *self.pod_spec_path)
        if spec is None or spec == dig(old, *self.pod_spec_path):
            return
        spec.pop("hostnameOverride", None)
        images = {volume["name"] for volume in spec.get("volumes", ()) if "image" in volume}
        if images:
            _remove_named(spec, "volumes", images)
        for volume in spec.get("volumes", ()):
            for source in dig(volume, "projected", "sources") or ():
                source.pop("clusterTrustBundle", None)
                source.pop("podCertificate", None)
        for field in ("containers", "initContainers", "ephemeralContainers"):
            for container in spec.get(field) or ():
                container.pop("restartPolicyRules", None)
                if images:
                    _remove_named(container, "volumeMounts", images)
                if field != "initContainers" or container.get("restartPolicy") != "Always":
                    container.pop("restartPolicy", None)
                if "stopSignal" in container.get("lifecycle", ()):
                    del container["lifecycle"]["stopSignal"]
                    if not container["lifecycle"]:
                        del container["lifecycle"]
                for variable in container.get("env", ()):
                    variable.get("valueFrom", {}).pop("fileKeyRef", None)


def _remove_named(owner: Object, field: str, names: set[str]) -> None:
    if kept := [item for item in owner.pop(field, ()) if item["name"] not in names]:
        owner[field] = kept
