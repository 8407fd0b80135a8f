"""The advice that a real server gives about a valid pod or pod template."""

from collections.abc import Iterator

from kubejam_apiserver import names
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.addresses import ip_warnings
from kubejam_apiserver.resources.kinds.claims import claim_warnings
from kubejam_apiserver.resources.kinds.podspec.annotations import APP_ARMOR, annotated_profiles
from kubejam_apiserver.resources.kinds.podspec.security import located_containers
from kubejam_apiserver.resources.kinds.scheduling import PREFERRED, REQUIRED
from kubejam_wire.kube.objects import Object, dig

DEPRECATED_NODE_LABELS = {
    "beta.kubernetes.io/arch": 'deprecated since v1.14; use "kubernetes.io/arch" instead',
    "beta.kubernetes.io/os": 'deprecated since v1.14; use "kubernetes.io/os" instead',
    "beta.kubernetes.io/instance-type": (
        'deprecated since v1.17; use "node.kubernetes.io/instance-type" instead'
    ),
    "failure-domain.beta.kubernetes.io/region": (
        'deprecated since v1.17; use "topology.kubernetes.io/region" instead'
    ),
    "failure-domain.beta.kubernetes.io/zone": (
        'deprecated since v1.17; use "topology.kubernetes.io/zone" instead'
    ),
    "node-role.kubernetes.io/master": 'use "node-role.kubernetes.io/control-plane" instead',
}
REMOVED_VOLUME_SOURCES = {
    "cephfs": "deprecated in v1.28, non-functional in v1.31+",
    "flocker": "deprecated in v1.22, non-functional in v1.25+",
    "gitRepo": "deprecated in v1.11, and disabled by default in v1.33+",
    "glusterfs": "deprecated in v1.25, non-functional in v1.26+",
    "photonPersistentDisk": "deprecated in v1.11, non-functional in v1.16+",
    "quobyte": "deprecated in v1.22, non-functional in v1.25+",
    "rbd": "deprecated in v1.28, non-functional in v1.31+",
    "scaleIO": "deprecated in v1.16, non-functional in v1.22+",
    "storageos": "deprecated in v1.22, non-functional in v1.25+",
}

_CRITICAL = "scheduler.alpha.kubernetes.io/critical-pod"
_NULL_SELECTOR = "labelSelector: a null labelSelector results in matching no pod"


def name_warnings(obj: Object, use: str) -> Iterator[str]:
    if problems := names.dns_label(obj["metadata"]["name"]):
        advice = (
            f"which can result in surprising behavior; a DNS label is recommended: [{' '.join(problems)}]"
        )
        yield f"metadata.name: this is used in {use}, {advice}"


def pod_warnings(prefix: str, pod: Object) -> Iterator[str]:
    """Yield the warnings for a pod or a template. `prefix` is its path with a final dot, or empty."""
    path = f"{prefix}spec"
    spec = pod["spec"]
    yield from _placement_warnings(path, spec)
    for key, at, profile in annotated_profiles(path, pod):
        if profile is None or key.startswith(APP_ARMOR):
            fate = "deprecated since v1.30" if key.startswith(APP_ARMOR) else "non-functional in v1.27+"
            yield (
                f'{prefix}metadata.annotations[{key}]: {fate}; use the "{at.rpartition(".")[2]}" '
                "field instead"
            )
    if _CRITICAL in pod["metadata"].get("annotations", ()):
        advice = 'non-functional in v1.16+; use the "priorityClassName" field instead'
        yield f"{prefix}metadata.annotations[{_CRITICAL}]: {advice}"
    for index, volume in enumerate(spec.get("volumes", ())):
        for source in volume.keys() & REMOVED_VOLUME_SOURCES.keys():
            yield f"{path}.volumes[{index}].{source}: {REMOVED_VOLUME_SOURCES[source]}"
        if claim := dig(volume, "ephemeral", "volumeClaimTemplate", "spec"):
            yield from claim_warnings(f"{path}.volumes[{index}].ephemeral.volumeClaimTemplate.spec", claim)
    for field, key in (("hostAliases", "ip"), ("imagePullSecrets", "name")):
        for index, value in _repeats(spec.get(field, ()), key):
            yield f'{path}.{field}[{index}].{key}: duplicate {key} "{value}"'
    for index, secret in enumerate(spec.get("imagePullSecrets", ())):
        if not secret:
            yield f'{path}.imagePullSecrets[{index}].name: invalid empty name ""'
    for index, alias in enumerate(spec.get("hostAliases", ())):
        yield from ip_warnings(f"{path}.hostAliases[{index}].ip", alias["ip"])
    for index, server in enumerate(dig(spec, "dnsConfig", "nameservers") or ()):
        yield from ip_warnings(f"{path}.dnsConfig.nameservers[{index}]", server)
    if spec["terminationGracePeriodSeconds"] < 0:
        yield (
            f"{path}.terminationGracePeriodSeconds: must be >= 0; negative values are invalid and "
            "will be treated as 1"
        )
    yield from _container_warnings(path, spec)


def _container_warnings(path: str, spec: Object) -> Iterator[str]:
    bindings: dict[tuple[object, ...], str] = {}
    port_names: dict[str, str] = {}
    for at, container in located_containers(path, spec):
        for side in ("limits", "requests"):
            for name in ("memory", "ephemeral-storage"):
                amount = container["resources"].get(side, {}).get(name)
                if amount and parse_quantity(amount).denominator != 1:
                    problem = f'fractional byte value "{amount}" is invalid, must be an integer'
                    yield f"{at}.resources.{side}[{name}]: {problem}"
        for index, name in _repeats(container.get("env", ()), "name"):
            yield (
                f'{at}.env[{index}]: hides previous definition of "{name}", which may be dropped when '
                "using apply"
            )
        for index, port in enumerate(container.get("ports", ())):
            here = f"{at}.ports[{index}]"
            if "hostIP" in port and "hostPort" not in port:
                shown = (
                    "Name:{name} HostPort:0 ContainerPort:{containerPort} Protocol:{protocol} HostIP:{hostIP}"
                )
                yield f"{here}: hostIP set without hostPort: {{{shown.format_map({'name': ''} | port)}}}"
            binding = tuple(map(port.get, ("containerPort", "protocol", "hostIP", "hostPort")))
            if (first := bindings.setdefault(binding, here)) != here:
                yield f"{here}: duplicate port definition with {first}"
            if "name" in port and (first := port_names.setdefault(port["name"], here)) != here:
                effect = f"services and probes that select ports by name will use {first}"
                yield f'{here}: duplicate port name "{port["name"]}" with {first}, {effect}'


def _placement_warnings(path: str, spec: Object) -> Iterator[str]:
    for key in spec.get("nodeSelector", ()):
        if key in DEPRECATED_NODE_LABELS:
            yield f"{path}.nodeSelector[{key}]: {DEPRECATED_NODE_LABELS[key]}"
    for index, constraint in enumerate(spec.get("topologySpreadConstraints", ())):
        at = f"{path}.topologySpreadConstraints[{index}]"
        yield from _deprecated_label(f"{at}.topologyKey", constraint["topologyKey"])
        if "labelSelector" not in constraint:
            yield f"{at}.{_NULL_SELECTOR}"
    for at, term in affinity_terms(path, spec):
        if "topologyKey" in term and "labelSelector" not in term:
            yield f"{at}.{_NULL_SELECTOR}"
        for index, expression in enumerate(term.get("matchExpressions", ())):
            yield from _deprecated_label(f"{at}.matchExpressions[{index}].key", expression["key"])


def affinity_terms(path: str, spec: Object) -> Iterator[tuple[str, Object]]:
    """Yield the path and the value of every node selector term and pod affinity term."""
    for kind, affinity in spec.get("affinity", {}).items():
        at = f"{path}.affinity.{kind}"
        of_nodes = kind == "nodeAffinity"
        terms = dig(affinity, REQUIRED, "nodeSelectorTerms") if of_nodes else affinity.get(REQUIRED)
        for index, term in enumerate(terms or ()):
            yield f"{at}.{REQUIRED}{'.nodeSelectorTerms' if of_nodes else ''}[{index}]", term
        inner = "preference" if of_nodes else "podAffinityTerm"
        for index, weighted in enumerate(affinity.get(PREFERRED, ())):
            yield f"{at}.{PREFERRED}[{index}].{inner}", weighted[inner]


def _deprecated_label(path: str, key: str) -> Iterator[str]:
    if key in DEPRECATED_NODE_LABELS:
        yield f"{path}: {key} is {DEPRECATED_NODE_LABELS[key]}"


def _repeats(items: list[Object], key: str) -> Iterator[tuple[int, str]]:
    seen = set()
    for index, item in enumerate(items):
        if (value := item.get(key, "")) in seen:
            yield index, value
        seen.add(value)
