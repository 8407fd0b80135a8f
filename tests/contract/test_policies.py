"""ValidatingAdmissionPolicies. All are installed together, and a case picks one by the label `policy`."""

from contextlib import ExitStack

import pytest

from tests.contract.hooks import ADMISSION, on_both_servers, rule
from tests.contract.probe import INVALID, NOT_FOUND, Probe, blames, has
from tests.objects import configmap, manifest, secret
from tests.waiting import wait_for

pytestmark = on_both_servers

POLICIES, BINDINGS = (f"{ADMISSION}/validatingadmissionpolic{end}" for end in ("ies", "ybindings"))
VERSION = "admissionregistration.k8s.io/v1"
PARAMS = {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}


def policy(name, *validations, rules=None, **spec):
    listed = [{"expression": each} if isinstance(each, str) else each for each in validations]
    constraints = {
        "resourceRules": rules or [rule("configmaps")],
        "objectSelector": {"matchLabels": {"policy": name}},
    }
    spec |= {"matchConstraints": constraints, "validations": listed}
    return manifest(VERSION, "ValidatingAdmissionPolicy", name, spec=spec)


def named(**expressions):
    return [{"name": name, "expression": text} for name, text in expressions.items()]


def reference(action="Deny", **fields):
    return {"paramRef": {"parameterNotFoundAction": action, **fields}}


LIMITED = {
    "expression": "int(object.data.k) <= int(params.data.k)",
    "messageExpression": "'over ' + params.data.k",
}
CASES = {
    # The name: the policy's validations, the rest of its spec, and the binding's spec.
    "plain": (["object.data.k == 'good'"], {}, {}),
    "worded": ([{"expression": "false", "message": "no", "reason": "Forbidden"}], {}, {}),
    "fallback": (
        [{"expression": "false", "message": "no", "messageExpression": "string(object.none)"}],
        {},
        {},
    ),
    "failing": (["object.none == 1"], {}, {}),
    "lenient": (["object.none == 1"], {"failurePolicy": "Ignore"}, {}),
    "warning": (["false", "1 == 2"], {}, {"validationActions": ["Warn", "Audit"]}),
    "audited": (["false"], {}, {"validationActions": ["Audit"]}),
    "variables": (
        ["variables.twice < 10", "object.data.k != '4' || variables.broken == 1"],
        {"variables": named(number="int(object.data.k)", twice="variables.number * 2", broken="object.none")},
        {},
    ),
    "conditional": (["false"], {"matchConditions": named(big="int(object.data.k) > 5")}, {}),
    "context": (
        [
            "request.userInfo.username == 'admin' && request.operation == 'CREATE' && oldObject == null",
            "namespaceObject.metadata.name == request.namespace && request.kind.kind == 'ConfigMap'",
            "authorizer.group('').resource('pods').namespace('a').check('get').allowed()",
            "authorizer.path('/healthz').check('get').allowed()",
        ],
        {},
        {},
    ),
    "changes": (
        ["object != null && object.data == oldObject.data"],
        {"rules": [rule("configmaps", operations=["UPDATE", "DELETE"])]},
        {},
    ),
    "narrowed": (
        ["false"],
        {},
        {"matchResources": {"excludeResourceRules": [rule("configmaps", resourceNames=["a"])]}},
    ),
    "elsewhere": (["false"], {}, {"matchResources": {"namespaceSelector": {"matchLabels": {"no": "where"}}}}),
    "by-name": ([LIMITED], PARAMS, reference(name="five")),
    "by-selector": ([LIMITED], PARAMS, reference(selector={"matchLabels": {"limit": "yes"}})),
    "no-params": ([LIMITED], PARAMS, reference(name="none")),
    "optional-params": ([LIMITED], PARAMS, reference("Allow", name="none")),
    "null-params": (["params != null"], PARAMS, {}),
    "unknown-kind": (["true"], {"paramKind": {"apiVersion": "a.io/v1", "kind": "None"}}, reference(name="a")),
    "unbound": (["false"], {}, None),
}


def checked(label, k="1", name="a"):
    return configmap(name, {"k": k}, labels={"policy": label})


@pytest.fixture(scope="module")
def t(credentials):
    with ExitStack() as stack:
        t = Probe(credentials, stack)
        for name, limit in (("five", "5"), ("three", "3")):
            t.post(t.cms, configmap(name, {"k": limit}, labels={"limit": "yes"}))
        for name, (validations, spec, binding) in CASES.items():
            t.post(POLICIES, policy(name, *validations, **spec))
            if binding is not None:
                binding_spec = {"policyName": name, "validationActions": ["Deny"], **binding}
                t.post(
                    BINDINGS, manifest(VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding_spec)
                )
        stack.callback(t.delete, POLICIES)
        stack.callback(t.delete, BINDINGS)
        # The policy whose binding was created last.
        wait_for(lambda: "denied" in t.send("POST", t.cms, checked("unknown-kind"), dryRun="All").text)
        yield t


@pytest.mark.parametrize(
    ("label", "k"),
    [
        ("plain", "good"),
        ("lenient", "1"),
        ("audited", "1"),
        ("variables", "3"),
        ("conditional", "5"),
        ("context", "1"),
        ("changes", "1"),
        ("narrowed", "1"),
        ("elsewhere", "1"),
        ("by-name", "5"),
        ("by-selector", "3"),
        ("optional-params", "9"),
        ("unbound", "1"),
    ],
)
def test_what_a_policy_lets_through(t, label, k):
    assert "warning" not in t.send("POST", t.cms, checked(label, k), dryRun="All").raise_for_status().headers


@pytest.mark.parametrize(
    ("label", "k", "message"),
    [
        ("plain", "bad", "failed expression: object.data.k == 'good'"),
        ("fallback", "1", "no"),
        ("failing", "1", "expression 'object.none == 1' resulted in error: no such key: none"),
        ("variables", "5", "failed expression: variables.twice < 10"),
        ("variables", "4", 'composited variable "broken" fails to evaluate: no such key: none'),
        ("conditional", "6", "failed expression: false"),
        ("conditional", "x", "resulted in error: type conversion error from 'string' to 'int'"),
        ("narrowed", "1", "failed expression: false"),
        ("by-name", "6", "over 5"),
        ("by-selector", "4", "over 3"),
        ("no-params", "1", "binding: no params found for policy binding with `Deny` parameterNotFoundAction"),
        ("null-params", "1", "failed expression: params != null"),
        (
            "unknown-kind",
            "1",
            "policy: failed to find resource referenced by paramKind: 'a.io/v1, Kind=None'",
        ),
    ],
)
def test_what_a_policy_denies(t, label, k, message):
    refusal = t.post(t.cms, checked(label, k, "b"), want=INVALID)
    assert refusal["message"].startswith(
        f"configmaps \"b\" is forbidden: ValidatingAdmissionPolicy '{label}' "
    )
    assert refusal["message"].endswith(message)
    t.get(f"{t.cms}/b", want=NOT_FOUND)


def test_the_reason_chooses_the_code(t):
    message = "ValidatingAdmissionPolicy 'worded' with binding 'worded' denied request: no"
    refusal = t.post(t.cms, checked("worded"), want=(403, "Forbidden"))
    has(refusal, {"details.causes": [{"message": message}], "details.kind": "configmaps"})


def test_warn_reports_every_failure_and_stores_the_object(t):
    reply = t.send("POST", t.cms, checked("warning", name="warned")).raise_for_status()
    start = "299 - \"Validation failed for ValidatingAdmissionPolicy 'warning' with binding 'warning': "
    assert reply.headers.get_list("warning") == [
        f'{start}failed expression: {text}"' for text in ("false", "1 == 2")
    ]


def test_updates_and_deletions_are_checked_but_not_other_resources(t):
    t.post(t.cms, checked("changes", name="fixed"))
    t.merge(f"{t.cms}/fixed", {"metadata": {"annotations": {"a": "b"}}})
    t.merge(f"{t.cms}/fixed", {"data": {"k": "2"}}, want=INVALID)
    t.delete(f"{t.cms}/fixed", want=INVALID)
    t.post(t.secrets, secret(policy="worded"))


@pytest.mark.parametrize(
    ("validation", "spec", "field", "problem"),
    [
        ("object.", {}, "validations[0].expression", "Syntax error"),
        ("1", {}, "validations[0].expression", "must evaluate to bool"),
        ("object.data", {}, "validations[0].expression", "must evaluate to bool"),
        ("params.a == 1", {}, "validations[0].expression", "undeclared reference to 'params'"),
        ("variables.a == 1", {"variables": named(b="1")}, "validations[0].expression", "undefined field 'a'"),
        (
            "variables.a == 1",
            {"variables": named(a="'text'")},
            "validations[0].expression",
            "no matching overload",
        ),
        (
            "true",
            {"variables": named(a="variables.b", b="1")},
            "variables[0].expression",
            "undefined field 'b'",
        ),
        (
            {"expression": "true", "messageExpression": "1"},
            {},
            "validations[0].messageExpression",
            "to string",
        ),
        ("true", {"matchConditions": named(a="1")}, "matchConditions[0].expression", "must evaluate to bool"),
        (
            "true",
            {"auditAnnotations": [{"key": "a", "valueExpression": "1"}]},
            "auditAnnotations[0].valueExpression",
            "one of [string null_type]",
        ),
    ],
)
def test_expressions_are_compiled_when_a_policy_is_stored(t, validation, spec, field, problem):
    refusal = t.post(POLICIES, policy("unsound", validation, **spec), want=INVALID)
    blames(refusal, f"spec.{field}")
    assert problem in refusal["message"]
