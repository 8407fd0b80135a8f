"""Checks a write to a Pod's status."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import IP, one_of_each_family, parse_ip
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    NOT_NEGATIVE,
    QUALIFIED_NAME,
    each,
    fields,
    reported_as,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds.podspec.security import USER_ID
from kubejam_wire.kube.objects import Object, dig

_STATUS_LISTS = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_OWN_CONDITIONS = frozenset(
    ("PodScheduled", "Ready", "Initialized", "ContainersReady", "PodReadyToStartContainers")
)


def drop_disabled_status(status: Object) -> None:
    """Remove the fields whose feature gate is off by default."""
    status.pop("extendedResourceClaimStatus", None)
    for field in _STATUS_LISTS:
        for container in status.get(field, ()):
            container.pop("allocatedResourcesStatus", None)


def _check_addresses(path: str, entries: list[Object]) -> Causes:
    addresses = [entry["ip"] for entry in entries]
    yield from each(IP)(path, addresses)
    yield from one_of_each_family("IP", parse_ip)(path, addresses)


_CONTAINER_STATUSES = each(
    fields(user=fields(linux=fields(uid=USER_ID, gid=USER_ID, supplementalGroups=each(USER_ID))))
)
_STATUS = fields(
    conditions=each(
        fields(
            type=when(lambda name: name not in _OWN_CONDITIONS, reported_as("Type", QUALIFIED_NAME)),
            observedGeneration=NOT_NEGATIVE,
        )
    ),
    nominatedNodeName=DNS_SUBDOMAIN,
    observedGeneration=NOT_NEGATIVE,
    resourceClaimStatuses=(
        unique("name"),
        each(fields(resourceClaimName=reported_as("name", DNS_SUBDOMAIN))),
    ),
    podIPs=_check_addresses,
    hostIPs=_check_addresses,
    **dict.fromkeys(_STATUS_LISTS, _CONTAINER_STATUSES),
)


def check_status(pod: Object, old: Object) -> Causes:
    """Yield what is wrong with the new status. Fields that have not changed are known to be valid."""
    status = pod["status"]
    was = old["status"]
    spec = old["spec"]
    yield from _STATUS("status", {field: value for field, value in status.items() if value != was.get(field)})
    yield from causes.check_unchanged("status.qosClass", status.get("qosClass"), was.get("qosClass"))
    if "hostIPs" in status and (first := status["hostIPs"][0]["ip"]) != status.get("hostIP", ""):
        yield causes.invalid("status.hostIPs[0].ip", first, "must be equal to `hostIP`")
    claims = {claim["name"] for claim in spec.get("resourceClaims", ())}
    for index, claim in enumerate(status.get("resourceClaimStatuses", ())):
        if claim["name"] not in claims:
            problem = "must match the name of an entry in `spec.resourceClaims`"
            yield causes.invalid(f"status.resourceClaimStatuses[{index}].name", claim["name"], problem)
    for field in _STATUS_LISTS:
        if field in was and (spec["restartPolicy"] != "Always" or field == "ephemeralContainerStatuses"):
            yield from _check_stays_terminated(field, status.get(field, []), old)


def _check_stays_terminated(field: str, statuses: list[Object], old: Object) -> Causes:
    """Refuse to revive a container that the pod's restart policy does not restart."""
    spec = old["spec"]
    sidecars = {c["name"] for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"}
    retries = spec["restartPolicy"] == "OnFailure" and field != "ephemeralContainerStatuses"
    running = {status["name"] for status in statuses if "terminated" not in status["state"]}
    for index, before in enumerate(old["status"][field]):
        code = dig(before, "state", "terminated", "exitCode")
        restartable = code is None or (code and retries) or before["name"] in sidecars
        if before["name"] in running and not restartable:
            yield causes.forbidden(
                f"status.{field}[{index}].state", "may not be transitioned to non-terminated state"
            )
