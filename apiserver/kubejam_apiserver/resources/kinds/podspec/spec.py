"""Checks a pod's spec as a whole, and a template that holds one."""

from collections.abc import Collection

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.quantity import parse_quantity
from kubejam_apiserver.resources.addresses import IP
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    QUALIFIED_NAME,
    between,
    each,
    fields,
    first_of,
    forbidden,
    missing,
    must,
    one_of,
    remembered,
    reported_as,
    required,
    syntax,
    unique,
    unless_empty,
    when,
)
from kubejam_apiserver.resources.kinds import compute
from kubejam_apiserver.resources.kinds.metadata import LABELS, validate_annotations, validate_labels
from kubejam_apiserver.resources.kinds.podspec.annotations import check_pod_annotations, check_profiles_agree
from kubejam_apiserver.resources.kinds.podspec.containers import (
    CONTAINER,
    EPHEMERAL_CONTAINER,
    INIT_CONTAINER,
)
from kubejam_apiserver.resources.kinds.podspec.security import POD_SECURITY, check_isolation, check_os
from kubejam_apiserver.resources.kinds.podspec.volumes import check_devices, check_mounts, check_volumes
from kubejam_apiserver.resources.kinds.scheduling import (
    AFFINITY,
    PREEMPTION_POLICY,
    TOLERATIONS,
    TOPOLOGY_SPREAD,
)
from kubejam_wire.kube.objects import Object, dig


def _check_references(path: str, spec: Object) -> Causes:
    """Check the volumes, and every reference from a container to the rest of the pod."""
    volumes = yield from check_volumes(f"{path}.volumes", spec.get("volumes", ()))
    claims = {claim["name"] for claim in spec.get("resourceClaims", ())}
    if not spec["containers"]:
        yield causes.required(f"{path}.containers")
    seen: set[str] = set()
    for field in ("containers", "initContainers", "ephemeralContainers"):
        targets = frozenset(seen)
        for index, container in enumerate(spec.get(field) or ()):
            at = f"{path}.{field}[{index}]"
            name = container["name"]
            if name in seen and (name or field != "initContainers"):
                yield causes.duplicate(f"{at}.name", name)
            seen.add(name)
            if "volumeMounts" in container:
                yield from check_mounts(f"{at}.volumeMounts", container, volumes)
            if "volumeDevices" in container:
                yield from check_devices(f"{at}.volumeDevices", container, volumes)
            if "claims" in container["resources"]:
                yield from _check_claim_uses(
                    f"{at}.resources.claims", container["resources"]["claims"], claims
                )
            if "lifecycle" in container and (field == "containers" or "restartPolicy" in container):
                yield from _check_sleeps(f"{at}.lifecycle", container["lifecycle"], spec)
            for policy in container.get("resizePolicy", ()):
                if spec["restartPolicy"] == "Never" and policy["restartPolicy"] != "NotRequired":
                    problem = "must be 'NotRequired' when `restartPolicy` is 'Never'"
                    yield causes.invalid(f"{at}.resizePolicy", policy["restartPolicy"], problem)
            if (target := container.get("targetContainerName")) and target not in targets:
                yield causes.not_found(f"{at}.targetContainerName", target)
            if field == "initContainers":  # They run one at a time, so each may use the same host port.
                yield from _check_host_ports(f"{path}.{field}", [container])
    yield from _check_host_ports(
        f"{path}.containers", spec["containers"] or [], spec.get("hostNetwork", False)
    )


def _check_claim_uses(path: str, uses: list[Object], claims: Collection[str]) -> Causes:
    requests_by_claim: dict[str, set[str]] = {}
    for index, use in enumerate(uses):
        at = f"{path}[{index}]"
        name = use["name"]
        request = use.get("request", "")
        if not name:
            yield causes.required(at)
            continue
        earlier = requests_by_claim.setdefault(name, set())
        if "" in earlier or (earlier and not request):
            yield causes.duplicate(at, name)
        elif request in earlier:
            yield causes.duplicate(at, f"{name}/{request}")
        if request and "" not in earlier:
            yield from DNS_LABEL(f"{at}.request", request)
        earlier.add(request)
        if name not in claims:
            known = ": " + ", ".join(sorted(claims)) if claims else " which is empty"
            yield causes.not_found(at, name, f"must be one of the names in pod.spec.resourceClaims{known}")


def _check_sleeps(path: str, lifecycle: Object, spec: Object) -> Causes:
    grace = spec["terminationGracePeriodSeconds"]
    for hook in ("postStart", "preStop"):
        handler = lifecycle.get(hook, {})
        if handler.keys() == {"sleep"} and not 0 <= (seconds := handler["sleep"]["seconds"]) <= grace:
            problem = f"must be non-negative and less than terminationGracePeriodSeconds ({grace})"
            yield causes.invalid(f"{path}.{hook}.sleep", seconds, problem)


def _check_host_ports(path: str, containers: list[Object], host_network: bool = False) -> Causes:
    seen = set()
    for index, container in enumerate(containers):
        for position, port in enumerate(container.get("ports", ())):
            if number := port.get("hostPort"):
                at = f"{path}[{index}].ports[{position}].hostPort"
                if (binding := f"{port['protocol']}/{port.get('hostIP', '')}/{number}") in seen:
                    yield causes.duplicate(at, binding)
                seen.add(binding)
                if host_network and number != port["containerPort"]:
                    yield causes.invalid(at, number, "must match `containerPort` when `hostNetwork` is true")


def _check_claims(path: str, claims: list[Object]) -> Causes:
    yield from unique("name", skip_empty=True)(path, claims)
    for index, claim in enumerate(claims):
        at = f"{path}[{index}]"
        choices = "`resourceClaimName`, `resourceClaimTemplateName`"
        sources = claim.keys() - {"name"}
        yield from required(DNS_LABEL)(f"{at}.name", claim["name"])
        if len(sources) != 1:
            too_many = "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified"
            yield causes.invalid(at, claim, too_many if sources else f"must specify one of: {choices}")
        for field in sources:
            yield from DNS_SUBDOMAIN(f"{at}.{field}", claim[field])


def _check_pod_resource(path: str, name: str) -> Causes:
    if not compute.is_pod_level(name):
        yield causes.unsupported(path, name, ("cpu", compute.HUGE_PAGES, "memory"))


_POD_REQUIREMENTS = fields(
    compute.requirements(first_of(compute.RESOURCE_NAME, _check_pod_resource)),
    claims=forbidden("claims may not be set for Resources at pod-level"),
)


def _check_pod_resources(path: str, spec: Object) -> Causes:
    """Check the resources of the pod as a whole, which must cover those of its containers."""
    if "resources" not in spec or dig(spec, "os", "name") == "windows":
        return
    at = f"{path}.resources"
    own = spec["resources"]
    yield from _POD_REQUIREMENTS(at, own)
    claims = {claim["name"] for claim in spec.get("resourceClaims", ())}
    yield from _check_claim_uses(f"{at}.claims", own.get("claims", []), claims)
    for side in ("requests", "limits"):
        for name, total in compute.container_totals(spec, side).items():
            amount = dig(own, side, name)
            summed = side == "requests" or name.startswith(compute.HUGE_PAGES)
            if amount and summed and parse_quantity(total) > parse_quantity(amount):
                problem = f"must be greater than or equal to aggregate container {side} of {total}"
                yield causes.invalid(f"{at}.{side}[{name}]", amount, problem)
    for index, container in enumerate(spec["containers"] or ()):
        for name, amount in container["resources"].get("limits", {}).items():
            if (limit := dig(own, "limits", name)) and parse_quantity(amount) > parse_quantity(limit):
                problem = f"must be less than or equal to pod limits of {limit}"
                yield causes.invalid(f"{at}.containers[{index}][{name}].limits", amount, problem)


def _check_dns(path: str, spec: Object) -> Causes:
    if spec["dnsPolicy"] == "None":
        if "dnsConfig" not in spec:
            yield causes.required(f"{path}.dnsConfig", "must provide `dnsConfig` when `dnsPolicy` is None")
        elif "nameservers" not in spec["dnsConfig"]:
            problem = "must provide at least one DNS nameserver when `dnsPolicy` is None"
            yield causes.required(f"{path}.dnsConfig.nameservers", problem)


_DNS_CONFIG = fields(
    nameservers=(must(lambda servers: len(servers) <= 3, "must not have more than 3 nameservers"), each(IP)),
    searches=(
        must(lambda domains: len(domains) <= 32, "must not have more than 32 search paths"),
        must(
            lambda domains: len(" ".join(domains)) <= 2048,
            "must not have more than 2048 characters (including spaces) in the search list",
        ),
        each(
            syntax(lambda domain: [] if domain == "." else names.dns_search_domain(domain.removesuffix(".")))
        ),
    ),
    options=each(when(lambda option: "name" not in option, missing("must not be empty"))),
)
_SETTINGS = remembered(
    fields(
        _check_dns,
        _check_pod_resources,
        check_isolation,
        check_os,
        containers=each(CONTAINER),
        initContainers=each(INIT_CONTAINER),
        ephemeralContainers=each(EPHEMERAL_CONTAINER),
        resourceClaims=_check_claims,
        restartPolicy=one_of("Always", "OnFailure", "Never"),
        dnsPolicy=one_of("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"),
        nodeSelector=LABELS,
        securityContext=unless_empty(POD_SECURITY),
        affinity=AFFINITY,
        dnsConfig=_DNS_CONFIG,
        readinessGates=each(fields(conditionType=QUALIFIED_NAME)),
        schedulingGates=(
            each(lambda path, gate: QUALIFIED_NAME(path, gate["name"])),
            unique("name", blame_item=True),
        ),
        topologySpreadConstraints=TOPOLOGY_SPREAD,
        serviceAccountName=DNS_SUBDOMAIN,
        activeDeadlineSeconds=between(1, 2**31 - 1),
        hostname=DNS_LABEL,
        subdomain=DNS_LABEL,
        tolerations=TOLERATIONS,
        hostAliases=each(fields(ip=IP, hostnames=each(DNS_SUBDOMAIN))),
        priorityClassName=DNS_SUBDOMAIN,
        runtimeClassName=DNS_SUBDOMAIN,
        preemptionPolicy=PREEMPTION_POLICY,
        overhead=compute.check_overhead,
        os=fields(name=(required(), reported_as("", unless_empty(one_of("linux", "windows"))))),
    ),
)


def check_pod_spec(path: str, spec: Object) -> Causes:
    yield from _check_references(path, spec)
    if "nodeName" in spec:
        yield from DNS_SUBDOMAIN(f"{path}.nodeName", spec["nodeName"])
    # The pods of one workload differ in their node and in the name of their token's volume.
    shared = spec | {"nodeName": None, "volumes": None}
    for field in spec.keys() & ("containers", "initContainers"):
        shared[field] = [container | {"volumeMounts": None} for container in spec[field] or ()]
    yield from _SETTINGS(path, shared)


def check_template(path: str, template: Object) -> Causes:
    meta = template["metadata"]
    spec = template["spec"]
    yield from validate_labels(f"{path}.labels", meta.get("labels"))
    if annotations := meta.get("annotations"):
        yield from validate_annotations(f"{path}.annotations", annotations)
        yield from check_pod_annotations(f"{path}.annotations", annotations, spec)
        yield from check_profiles_agree(f"{path}.spec", template)
    yield from check_pod_spec(f"{path}.spec", spec)
    if "ephemeralContainers" in spec:
        problem = "ephemeral containers not allowed in pod template"
        yield causes.forbidden(f"{path}.spec.ephemeralContainers", problem)
