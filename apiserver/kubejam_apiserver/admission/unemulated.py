"""Warns when an object is stored that a real cluster would act on, and kubejam will not."""

from kubejam_apiserver.registry.admission import Attributes, Plugin

_FAIRNESS = "apply API Priority and Fairness"
_DOES_NOT = {
    "apiservices.apiregistration.k8s.io": "proxy to aggregated API servers",
    "certificatesigningrequests.certificates.k8s.io": "sign certificate requests",
    "cronjobs.batch": "start Jobs on a CronJob's schedule",
    "flowschemas.flowcontrol.apiserver.k8s.io": _FAIRNESS,
    "horizontalpodautoscalers.autoscaling": "autoscale",
    "limitranges": "apply LimitRanges",
    "persistentvolumeclaims": "bind volumes: the claim stays Pending, and its pods run anyway",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io": _FAIRNESS,
    "replicationcontrollers": "create the pods of a ReplicationController; use a ReplicaSet",
    "resourcequotas": "enforce ResourceQuotas",
}
_JOB_POLICIES = ("podFailurePolicy", "successPolicy", "backoffLimitPerIndex")


class UnemulatedWarnings(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    async def validate(self, attributes: Attributes) -> None:
        if attributes.subresource:
            return
        resource = attributes.resource
        obj = attributes.obj
        missing = [_DOES_NOT[resource.name]] if resource.name in _DOES_NOT else []
        if resource.name == "jobs.batch":
            missing += [f"act on a Job's {field}" for field in _JOB_POLICIES if field in obj["spec"]]
        attributes.warnings.extend(f"kubejam does not {what}" for what in missing)
