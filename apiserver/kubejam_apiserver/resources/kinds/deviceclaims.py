"""ResourceClaim and ResourceClaimTemplate, which ask for devices."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.addresses import CIDR
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    LABEL_VALUE,
    POSITIVE,
    QUALIFIED_NAME,
    Check,
    all_of,
    by_value,
    each,
    fields,
    invalid,
    max_bytes,
    max_items,
    missing,
    must,
    one_of,
    present,
    required,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds import devices
from kubejam_apiserver.resources.kinds.base import BuiltinKind, below
from kubejam_apiserver.resources.kinds.devices import listing
from kubejam_apiserver.resources.kinds.metadata import CONDITIONS, USER_METADATA, check_template_metadata
from kubejam_apiserver.resources.kinds.scheduling import NODE_SELECTOR
from kubejam_apiserver.resources.kinds.volumes import check_driver_name, needs
from kubejam_wire.kube.objects import Object, dig

_ALLOCATION_MODES = {
    "All": fields(count=invalid("must not be specified when allocationMode is 'All'")),
    "ExactCount": fields(count=POSITIVE),
}
_TOLERATION_OPERATORS = {
    "Equal": fields(value=LABEL_VALUE),
    "Exists": fields(value=invalid("must be empty for operator `Exists`")),
}
_TOLERATION = fields(
    by_value("operator", _TOLERATION_OPERATORS),
    key=QUALIFIED_NAME,
    operator=one_of(*_TOLERATION_OPERATORS),
    effect=one_of("NoExecute", "NoSchedule"),
)
_ASKED_DEVICES = fields(
    by_value("allocationMode", _ALLOCATION_MODES),
    deviceClassName=required(DNS_SUBDOMAIN),
    selectors=devices.SELECTORS,
    tolerations=each(_TOLERATION),
    allocationMode=one_of(*_ALLOCATION_MODES),
)
_ONE_WAY = "exactly one of `exactly` or `firstAvailable` is required"
_REQUEST = fields(
    when(lambda request: len(request) == 1, missing(_ONE_WAY)),
    must(lambda request: len(request) < 3, f"{_ONE_WAY}, but multiple fields are set"),
    name=DNS_LABEL,
    exactly=_ASKED_DEVICES,
    firstAvailable=listing(8, fields(name=DNS_LABEL), _ASKED_DEVICES, key="name"),
)
_MATCHED_ATTRIBUTE = all_of(
    devices.check_attribute_name, must(lambda name: not name or "/" in name, "must include a domain")
)
_DISABLED_IN_SPEC = (
    "devices.requests.exactly.capacity",
    "devices.requests.firstAvailable.capacity",
)
_DISABLED_IN_RESULT = (
    "bindingConditions",
    "bindingFailureConditions",
    "consumedCapacity",
    "shareID",
)


def _request_reference(spec: Object) -> Check:
    """Return the check of a name that refers to one of the claim's requests or subrequests."""
    known = set()
    for request in spec["devices"]["requests"] or ():
        known |= {
            request["name"],
            *(f"{request['name']}/{sub['name']}" for sub in request.get("firstAvailable", ())),
        }
    problem = (
        "must be the name of a request in the claim or the name of a request and a subrequest "
        "separated by '/'"
    )
    return must(known.__contains__, problem)


def _check_spec(path: str, spec: Object) -> Causes:
    references = listing(32, _request_reference(spec), key="")
    constraint = fields(
        by_value(
            "distinctAttribute",
            {None: fields(matchAttribute=present())},
            by_value("matchAttribute", {None: fields(distinctAttribute=_MATCHED_ATTRIBUTE)}),
        ),
        requests=references,
        matchAttribute=_MATCHED_ATTRIBUTE,
    )
    yield from fields(
        requests=listing(32, _REQUEST, key="name"),
        constraints=listing(32, constraint),
        config=listing(32, fields(requests=references), devices.CONFIGURATION),
    )(f"{path}.devices", spec["devices"])


_DEVICE_ID = fields(driver=check_driver_name, pool=devices.POOL_NAME, device=DNS_LABEL)
_DEVICE_STATUS = fields(
    _DEVICE_ID,
    conditions=(max_items(8), CONDITIONS),
    data=devices.JSON_OBJECT,
    networkData=fields(
        interfaceName=max_bytes(256), hardwareAddress=max_bytes(128), ips=listing(16, CIDR, key="")
    ),
)
_STATUS = fields(
    reservedFor=(listing(256, needs("resource", "name", "uid")), unique("uid")),
    devices=each(_DEVICE_STATUS),
)


def _check_allocation(path: str, allocation: Object, spec: Object) -> Causes:
    reference = _request_reference(spec)
    configuration = fields(
        source=required(one_of("FromClaim", "FromClass")), requests=listing(32, reference, key="")
    )
    yield from fields(
        devices=fields(
            results=listing(32, fields(request=reference), _DEVICE_ID),
            config=listing(64, configuration, devices.CONFIGURATION),
        ),
        nodeSelector=NODE_SELECTOR,
    )(path, allocation)


def _device_id(device: Object) -> str:
    return f"{device['driver']}/{device['pool']}/{device['device']}"


def _allocated(claim: Object) -> set[str]:
    return set(map(_device_id, dig(claim, "status", "allocation", "devices", "results") or ()))


class ResourceClaim(BuiltinKind):
    returns_deleted = True
    checks = staticmethod(fields(spec=_check_spec))
    status_checks = staticmethod(_STATUS)
    immutable = ("spec",)
    metadata_fixed_in_status = USER_METADATA
    disabled = (
        *below("spec", _DISABLED_IN_SPEC),
        *below("status.allocation.devices.results", _DISABLED_IN_RESULT),
        "status.allocation.allocationTimestamp",
        "status.devices.shareID",
    )

    def prepare_status(self, obj: Object, old: Object) -> None:
        """Drop the status of each device that is no longer allocated."""
        released = _allocated(old) - _allocated(obj)
        if kept := [
            device for device in obj["status"].pop("devices", ()) if _device_id(device) not in released
        ]:
            obj["status"]["devices"] = kept

    def validate_status(self, obj: Object, old: Object) -> Causes:
        yield from super().validate_status(obj, old)
        status = obj["status"]
        was = old["status"]
        allocated = _allocated(obj)
        seen = set()
        for index, device in enumerate(map(_device_id, status.get("devices", ()))):
            if device not in allocated:
                yield causes.invalid(
                    f"status.devices[{index}]", device, "must be an allocated device in the claim"
                )
            if device in seen:
                yield causes.duplicate(f"status.devices[{index}].deviceID", device)
            seen.add(device)
        if "allocation" not in status:
            if "reservedFor" in status:
                yield causes.forbidden(
                    "status.reservedFor", "may not be specified when `allocated` is not set"
                )
        elif "allocation" in was:
            yield from causes.check_unchanged("status.allocation", status["allocation"], was["allocation"])
        else:
            yield from _check_allocation("status.allocation", status["allocation"], obj["spec"])


KINDS = {
    "resourceclaims": ResourceClaim(),
    "resourceclaimtemplates": BuiltinKind(
        returns_deleted=True,
        checks=fields(spec=fields(metadata=check_template_metadata, spec=_check_spec)),
        immutable=("spec",),
        disabled=below("spec.spec", _DISABLED_IN_SPEC),
    ),
}
