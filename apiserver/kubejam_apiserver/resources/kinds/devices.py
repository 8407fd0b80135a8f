"""DeviceClass and ResourceSlice, which offer devices for dynamic resource allocation."""

import re

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    NOT_NEGATIVE,
    POSITIVE,
    Check,
    all_of,
    anything,
    each,
    entries,
    fields,
    first_of,
    max_bytes,
    max_items,
    missing,
    must,
    or_else,
    present,
    required,
    syntax,
    unique,
    when,
)
from kubejam_apiserver.resources.kinds.base import BuiltinKind, below
from kubejam_apiserver.resources.kinds.scheduling import NODE_SELECTOR
from kubejam_apiserver.resources.kinds.volumes import check_driver_name
from kubejam_wire.kube.objects import Object

_NUMBER = "(0|[1-9][0-9]*)"
_SEMANTIC_VERSION = rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?"
_IDENTIFIER = all_of(max_bytes(32), syntax(names.c_identifier))


def listing(limit: int, *checks: Check, key: str | None = None) -> Check:
    """Return the check of a list of at most `limit` items, which must be distinct in `key` if it is given."""
    return all_of(max_items(limit), each(*checks), anything if key is None else unique(key))


def check_attribute_name(path: str, name: str) -> Causes:
    *domains, identifier = name.split("/")
    if not name:
        yield causes.required(path, "name required")
    elif len(domains) == 1:
        yield from required(check_driver_name, detail="the domain must not be empty")(path, domains[0])
        yield from required(_IDENTIFIER, detail="the name must not be empty")(path, identifier)
    elif not domains:
        yield from _IDENTIFIER(path, identifier)


def _check_expression(path: str, expression: str) -> Causes:
    from kubejam_apiserver.resources.kinds.deviceselectors import check_expression

    return check_expression(path, expression)


POOL_NAME = required(
    max_bytes(253), lambda path, name: each(DNS_SUBDOMAIN, indexed=False)(path, name.split("/"))
)
JSON_OBJECT = must(lambda value: isinstance(value, dict), "parameters must be a valid JSON object")
SELECTORS = listing(
    32, fields(cel=present(fields(expression=first_of(max_bytes(10 << 10), _check_expression))))
)
CONFIGURATION = fields(opaque=present(fields(driver=check_driver_name, parameters=present(JSON_OBJECT))))

_ATTRIBUTE = fields(
    when(lambda attribute: not attribute, missing("exactly one value must be specified")),
    must(lambda attribute: len(attribute) < 2, "exactly one value must be specified"),
    string=max_bytes(64),
    version=(
        must(
            lambda text: re.fullmatch(_SEMANTIC_VERSION, text),
            "must be a string compatible with semver.org spec 2.0.0",
        ),
        max_bytes(64),
    ),
)
_DEVICE = fields(
    must(
        lambda device: len(device.get("attributes", ())) + len(device.get("capacity", ())) <= 32,
        "the total number of attributes and capacities must not exceed 32",
    ),
    name=DNS_LABEL,
    attributes=entries(check_attribute_name, _ATTRIBUTE),
    capacity=entries(check_attribute_name),
)


def _check_node_choice(path: str, spec: Object) -> Causes:
    given = [field for field in ("nodeName", "nodeSelector", "allNodes") if spec.get(field)]
    problem = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
    if not given:
        yield causes.required(path, problem)
    elif len(given) > 1:
        yield causes.invalid(path, f"{{{', '.join(given)}}}", f"{problem}, but multiple fields are set")


_SLICE_SPEC = fields(
    _check_node_choice,
    driver=check_driver_name,
    pool=fields(name=POOL_NAME, resourceSliceCount=POSITIVE, generation=NOT_NEGATIVE),
    nodeName=first_of(must(bool, "must be either unset or set to a non-empty string"), DNS_SUBDOMAIN),
    nodeSelector=fields(
        NODE_SELECTOR,
        nodeSelectorTerms=or_else(
            [], must(lambda terms: len(terms) == 1, "must have exactly one node selector term")
        ),
    ),
    allNodes=must(bool, "must be either unset or set to true"),
    devices=listing(128, _DEVICE, key="name"),
)
_DISABLED_IN_DEVICE = (
    *("allNodes", "nodeName", "nodeSelector", "consumesCounters", "taints", "allowMultipleAllocations"),
    *("bindingConditions", "bindingFailureConditions", "bindsToNode", "capacity.*.requestPolicy"),
)

KINDS = {
    "deviceclasses": BuiltinKind(
        has_generation=True,
        returns_deleted=True,
        checks=fields(spec=fields(selectors=SELECTORS, config=listing(32, CONFIGURATION))),
        disabled=("spec.extendedResourceName",),
    ),
    "resourceslices": BuiltinKind(
        has_generation=True,
        returns_deleted=True,
        fields={"spec.nodeName": "", "spec.driver": ""},
        checks=fields(spec=_SLICE_SPEC),
        immutable=("spec.driver", "spec.nodeName", "spec.pool.name"),
        disabled=(
            "spec.perDeviceNodeSelection",
            "spec.sharedCounters",
            *below("spec.devices", _DISABLED_IN_DEVICE),
        ),
    ),
}
