"""ValidatingAdmissionPolicy and its binding."""

import re

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    PATH_SEGMENT,
    QUALIFIED_NAME,
    Check,
    each,
    fields,
    first_of,
    max_items,
    must,
    one_of,
    present,
    required,
    syntax,
    unique,
    unless_empty,
)
from kubejam_apiserver.resources.kinds.metadata import CONDITIONS, LABEL_SELECTOR, USER_METADATA
from kubejam_apiserver.resources.kinds.webhooks import (
    EXPRESSION,
    FAILURE_POLICY,
    MATCH_CONDITIONS,
    MATCHING,
    RULE,
    AdmissionKind,
)
from kubejam_wire.kube.objects import Object

_RESERVED_WORDS = (
    "true false null in as break const continue else for function if import let loop package "
    "namespace return "
    "var void while"
)
_NAMED_RULES = each(RULE, fields(resourceNames=(each(PATH_SEGMENT), unique())))
_MATCH_RESOURCES = fields(MATCHING, resourceRules=_NAMED_RULES, excludeResourceRules=_NAMED_RULES)


def _check_api_version(path: str, text: str) -> Causes:
    group, _, version = text.rpartition("/")
    if "/" in group:
        yield causes.invalid(path, text, f"unexpected GroupVersion string: {text}")
        return
    yield from unless_empty(DNS_SUBDOMAIN)(path, group)
    yield from first_of(must(bool, "version must be specified"), syntax(names.dns_1035_label))(path, version)


def _not_blank(field: str) -> Check:
    return must(str.strip, f"{field} must be non-empty if specified")


_VALIDATION = fields(
    expression=EXPRESSION,
    messageExpression=_not_blank("messageExpression"),
    message=(
        _not_blank("message"),
        must(lambda text: "\n" not in text.strip(), "message must not contain line breaks"),
    ),
    reason=one_of("Forbidden", "Invalid", "RequestEntityTooLarge"),
)
_VARIABLE_NAME = must(
    lambda name: re.fullmatch("[_a-zA-Z][_a-zA-Z0-9]*", name) and name not in _RESERVED_WORDS.split(),
    "must be a valid CEL identifier",
)
_POLICY_SPEC = fields(
    failurePolicy=FAILURE_POLICY,
    paramKind=fields(
        apiVersion=required(_check_api_version),
        kind=required(syntax(lambda kind: names.dns_1035_label(kind.lower()))),
    ),
    matchConstraints=present(_MATCH_RESOURCES, fields(resourceRules=required())),
    matchConditions=MATCH_CONDITIONS,
    variables=each(
        fields(name=required(_VARIABLE_NAME, detail="name is not specified"), expression=EXPRESSION)
    ),
    validations=each(_VALIDATION),
    auditAnnotations=(max_items(20), each(fields(valueExpression=EXPRESSION)), unique("key")),
)
_POLICY_STATUS = fields(
    typeChecking=fields(expressionWarnings=each(fields(warning=required(), fieldRef=required()))),
    conditions=CONDITIONS,
)


def _check_policy(path: str, policy: Object) -> Causes:
    spec = policy["spec"]
    yield from _POLICY_SPEC("spec", spec)
    if "validations" not in spec and "auditAnnotations" not in spec:
        for field in ("validations", "auditAnnotations"):
            yield causes.required(
                f"spec.{field}", "validations or auditAnnotations must contain at least one item"
            )
    for index, annotation in enumerate(spec.get("auditAnnotations", ())):
        key = f"{policy['metadata'].get('name', '')}/{annotation['key']}"
        yield from QUALIFIED_NAME(f"spec.auditAnnotations[{index}].key", key)


def _check_parameter_choice(path: str, reference: Object) -> Causes:
    if "name" in reference and "selector" in reference:
        for field in ("name", "selector"):
            yield causes.forbidden(f"{path}.{field}", "name and selector are mutually exclusive")
    elif "name" not in reference and "selector" not in reference:
        yield causes.required(path, "one of name or selector must be specified")


_BINDING_SPEC = fields(
    policyName=required(DNS_SUBDOMAIN),
    paramRef=fields(
        _check_parameter_choice,
        name=PATH_SEGMENT,
        selector=LABEL_SELECTOR,
        parameterNotFoundAction=required(one_of("Deny", "Allow")),
    ),
    matchResources=_MATCH_RESOURCES,
    validationActions=required(
        each(one_of("Audit", "Deny", "Warn")),
        unique(),
        must(
            lambda actions: not {"Deny", "Warn"} <= set(actions),
            "must not contain both Deny and Warn (repeating the same validation failure "
            "information in the API "
            "response and headers serves no purpose)",
        ),
        detail="at least one validation action is required",
    ),
)

KINDS = {
    "validatingadmissionpolicies": AdmissionKind(
        checks=_check_policy, status_checks=_POLICY_STATUS, metadata_fixed_in_status=USER_METADATA
    ),
    "validatingadmissionpolicybindings": AdmissionKind(checks=fields(spec=_BINDING_SPEC)),
}
