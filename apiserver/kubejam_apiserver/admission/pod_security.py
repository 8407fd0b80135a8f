"""PodSecurity, which holds pods to the standard that their namespace's labels name.

Only a pod is ever refused. A workload whose pods would be gets a warning.
"""

from kubejam_apiserver import status
from kubejam_apiserver.pod_security.policy import LEVELS, Policy, Standard, read_policy
from kubejam_apiserver.registry.admission import Attributes, Plugin
from kubejam_apiserver.registry.registry import Registry
from kubejam_wire.kube.objects import Object, containers, dig

_TEMPLATE_PATHS = {
    "pods": (),
    "podtemplates": ("template",),
    "cronjobs.batch": ("spec", "jobTemplate", "spec", "template"),
}
_MOST_PODS_CHECKED = 3000


class PodSecurity(Plugin):
    OPERATIONS = ("CREATE", "UPDATE")

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def validate(self, attributes: Attributes) -> None:
        if attributes.subresource not in ("", "ephemeralcontainers"):
            return
        if attributes.resource.name == "namespaces":
            self._check_namespace(attributes)
        elif namespace := self._registry.peek("namespaces", "", attributes.namespace):
            _check_pod(attributes, _policy_of(namespace.decode()))

    def _check_namespace(self, write: Attributes) -> None:
        policy = _policy_of(write.obj)
        before = _policy_of(write.old)
        if policy.problems != before.problems:
            status.refuse_invalid("", "Namespace", write.name, policy.problems)
        new = policy.enforce
        old = before.enforce
        relaxed = new.version == old.version and LEVELS.index(new.level) <= LEVELS.index(old.level)
        if write.old is not None and not relaxed:
            write.warnings += self._existing_violations(write.name, new)

    def _existing_violations(self, namespace: str, standard: Standard) -> list[str]:
        records = self._registry.cached("pods", namespace)
        pods: dict[str, list[str]] = {}
        for record in records[:_MOST_PODS_CHECKED]:
            if reasons := ", ".join(each.reason for each in standard.violations(record.decode())):
                pods.setdefault(reasons, []).append(record.name)
        warnings = []
        if len(records) > _MOST_PODS_CHECKED:
            checked = f"the first {_MOST_PODS_CHECKED} of {len(records)} existing pods"
            warnings.append(f"new PodSecurity enforce level only checked against {checked}")
        if pods:
            warnings.append(
                f'existing pods in namespace "{namespace}" violate the new '
                f'PodSecurity enforce level "{standard}"'
            )
        return warnings + sorted(f"{_first_and_others(names)}: {reasons}" for reasons, names in pods.items())


def _policy_of(namespace: Object | None) -> Policy:
    return read_policy(dig(namespace, "metadata", "labels") or {})


def _first_and_others(names: list[str]) -> str:
    others = len(names) - 1
    return f"{names[0]} (and {others} other pod{'s' * (others > 1)})" if others else names[0]


def _check_pod(write: Attributes, policy: Policy) -> None:
    is_pod = write.resource.name == "pods"
    pod = dig(write.obj, *_TEMPLATE_PATHS.get(write.resource.name, ("spec", "template")))
    if pod is None or (is_pod and write.old is not None and _images(pod) == _images(write.old)):
        return
    if found := _findings(policy.audit, pod):
        write.annotate("pod-security.kubernetes.io/audit-violations", f"would violate {found}")
    if is_pod:
        write.annotate("pod-security.kubernetes.io/enforce-policy", str(policy.enforce))
        if found := _findings(policy.enforce, pod):
            raise status.forbidden(write.resource, write.name, f"violates {found}")
    if found := _findings(policy.warn, pod):
        write.warnings.append(f"would violate {found}")


def _images(pod: Object) -> list[str | None]:
    """A pod that exists is checked again only if it is to run something else."""
    return [container.get("image") for container in containers(pod["spec"])]


def _findings(standard: Standard, pod: Object) -> str:
    listed = ", ".join(f"{reason} ({detail})" for reason, detail in standard.violations(pod))
    return listed and f'PodSecurity "{standard}": {listed}'
