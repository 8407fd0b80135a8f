"""Pod: its defaults, and what the server sets when a pod is created or its status is written."""

from collections.abc import Iterator

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import fields
from kubejam_apiserver.resources.conditions import set_condition
from kubejam_apiserver.resources.kinds import compute, podchanges
from kubejam_apiserver.resources.kinds.podspec import annotations
from kubejam_apiserver.resources.kinds.podspec.containers import TRIMMED_IMAGE
from kubejam_apiserver.resources.kinds.podspec.disabled import PodSpecKind
from kubejam_apiserver.resources.kinds.podspec.spec import check_pod_spec, check_template
from kubejam_apiserver.resources.kinds.podspec.warnings import affinity_terms, name_warnings, pod_warnings
from kubejam_apiserver.resources.kinds.podstatus import check_status, drop_disabled_status
from kubejam_wire.kube.objects import Object, containers, dig, pod_is_finished


def _check_images(path: str, spec: Object) -> Causes:
    for field in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(field) or ()):
            if (image := container.get("image", "")) != image.strip():
                yield from TRIMMED_IMAGE(f"{path}.{field}[{index}]", container)


class Pod(PodSpecKind):
    checks = staticmethod(fields(spec=(check_pod_spec, _check_images)))
    fields = {
        "spec.nodeName": "",
        "spec.restartPolicy": "",
        "spec.schedulerName": "",
        "spec.serviceAccountName": "",
        "spec.hostNetwork": "false",
        "status.phase": "",
        "status.podIP": "",
        "status.nominatedNodeName": "",
    }
    indexed_field = "spec.nodeName"
    has_generation = True
    returns_deleted = True
    subresource_paths = {
        "ephemeralcontainers": ("spec", "ephemeralContainers"),
        "resize": ("spec", "containers"),
    }
    metadata_fixed_in_status = ("ownerReferences", "deletionTimestamp")
    pod_spec_path = ("spec",)

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        status = obj["status"]
        spec.setdefault("enableServiceLinks", True)
        if spec["terminationGracePeriodSeconds"] < 0:
            spec["terminationGracePeriodSeconds"] = 1
        for container in (*spec.get("initContainers", ()), *(spec["containers"] or ())):
            resources = container["resources"]
            if "limits" in resources:
                resources["requests"] = resources["limits"] | resources.get("requests", {})
            for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
                if port["containerPort"]:
                    port.setdefault("hostPort", port["containerPort"])
        if spec.get("resources"):
            _default_pod_resources(spec)
        if "podIP" in status and status.get("podIPs", [{}])[0].get("ip") != status["podIP"]:
            status["podIPs"] = [{"ip": status["podIP"]}]
        elif "podIPs" in status:
            status["podIP"] = status["podIPs"][0]["ip"]

    def prepare_create(self, obj: Object) -> None:
        spec = obj["spec"]
        obj["status"] = {"phase": "Pending", "qosClass": compute.qos_class(spec)}
        if "schedulingGates" in spec:
            message = "Scheduling is blocked due to non-empty scheduling gates"
            set_condition(obj["status"], "PodScheduled", "False", reason="SchedulingGated", message=message)
            obj["status"]["conditions"][0]["lastProbeTime"] = None
        if "affinity" in spec or "topologySpreadConstraints" in spec:
            _add_label_keys_to_selectors(obj)
        if "annotations" in obj["metadata"]:
            _copy_app_armor_annotations(obj)

    def prepare_status(self, obj: Object, old: Object) -> None:
        """Keep the fields that an older client would drop because it does not know them."""
        status = obj["status"]
        was = old["status"]
        drop_disabled_status(status)
        for field in was.keys() & {"qosClass", "observedGeneration"}:
            status.setdefault(field, was[field])
        observed = {
            c["type"]: c["observedGeneration"] for c in was.get("conditions", ()) if "observedGeneration" in c
        }
        for condition in status.get("conditions", ()) if observed else ():
            if condition["type"] in observed:
                condition.setdefault("observedGeneration", observed[condition["type"]])

    def prepare_subresource(self, obj: Object, old: Object, subresource: str) -> Object:
        if subresource == "resize":
            return podchanges.resized(obj, old)
        return super().prepare_subresource(
            obj | {"metadata": podchanges.kept_metadata(obj, old)}, old, subresource
        )

    def validate(self, obj: Object) -> Causes:
        spec = obj["spec"]
        if given := obj["metadata"].get("annotations"):
            yield from annotations.check_pod_annotations("metadata.annotations", given, spec)
        yield from super().validate(obj)

    def validate_create(self, obj: Object) -> Causes:
        spec = obj["spec"]
        yield from annotations.check_profiles_agree("spec", obj)
        if "ephemeralContainers" in spec:
            yield causes.forbidden("spec.ephemeralContainers", "cannot be set on create")
        for index, volume in enumerate(spec.get("volumes", ())):
            if "ephemeral" in volume:
                claim = f"{obj['metadata'].get('name', '')}-{volume['name']}"
                for problem in names.dns_subdomain(claim):
                    yield causes.invalid(
                        f"spec.volumes[{index}].name", volume["name"], f'PVC name "{claim}": {problem}'
                    )
        if "nodeName" in spec and "schedulingGates" in spec:
            problem = "cannot be set until all schedulingGates have been cleared"
            yield causes.forbidden("spec.nodeName", problem)

    def validate_change(self, obj: Object, old: Object, subresource: str) -> Causes:
        if subresource == "resize" and (reason := podchanges.why_not_resizable(old)):
            yield causes.forbidden("[]", reason)
            return
        yield from annotations.check_pod_annotation_changes(obj, old)
        yield from super().validate_change(obj, old, subresource)
        if subresource in podchanges.ALLOWED_CHANGES:
            yield from podchanges.ALLOWED_CHANGES[subresource](obj, old)

    def validate_status(self, obj: Object, old: Object) -> Causes:
        if (given := obj["metadata"].get("annotations")) != old["metadata"].get("annotations"):
            yield from annotations.check_pod_annotations("metadata.annotations", given or {}, obj["spec"])
        yield from check_status(obj, old)

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if old is None:
            yield from name_warnings(obj, "the Pod's hostname")
            yield from pod_warnings("", obj)

    def grace_period(self, obj: Object, requested: int | None) -> int:
        if not obj["spec"].get("nodeName") or pod_is_finished(obj):
            return 0
        return int(obj["spec"]["terminationGracePeriodSeconds"]) if requested is None else requested


class PodTemplate(PodSpecKind):
    has_generation = True
    returns_deleted = True
    checks = staticmethod(fields(template=check_template))
    pod_spec_path = ("template", "spec")

    def warnings(self, obj: Object, old: Object | None) -> Iterator[str]:
        if old is None or obj["template"] != old["template"]:
            yield from pod_warnings("template.", obj["template"])


def _default_pod_resources(spec: Object) -> None:
    """Derive what the pod as a whole lacks from its containers, or else from its own limits."""
    own = spec["resources"]
    for name, total in compute.container_totals(spec, "limits").items():
        if name.startswith(compute.HUGE_PAGES) and name not in own.get("requests", ()):
            own.setdefault("limits", {}).setdefault(name, total)
    if "limits" in own:
        totals = compute.container_totals(spec, "requests")
        derived = own["limits"] | {name: totals[name] for name in totals.keys() & {"cpu", "memory"}}
        requests = {name: amount for name, amount in derived.items() if compute.is_pod_level(name)}
        if requests := requests | own.get("requests", {}):
            own["requests"] = requests


def _add_label_keys_to_selectors(pod: Object) -> None:
    labels = pod["metadata"].get("labels", {})
    spec = pod["spec"]
    for term in (*(term for _, term in affinity_terms("", spec)), *spec.get("topologySpreadConstraints", ())):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(expression)


def _copy_app_armor_annotations(pod: Object) -> None:
    given = pod["metadata"]["annotations"]
    spec = pod["spec"]
    for container in containers(spec) if dig(spec, "os", "name") != "windows" else ():
        profile = annotations.profile_of(given.get(annotations.APP_ARMOR + container["name"], ""))
        if profile and profile != spec["securityContext"].get("appArmorProfile"):
            container.setdefault("securityContext", {}).setdefault("appArmorProfile", profile)


KINDS = {"pods": Pod(), "podtemplates": PodTemplate()}
