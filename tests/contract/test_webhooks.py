"""Admission webhooks. All cases share one set of them, and pick theirs with the label `hook`."""

import base64
from contextlib import ExitStack

import pytest

from tests.contract.hooks import (
    ADMISSION,
    Hooks,
    add,
    allow,
    configuration,
    deny,
    on_both_servers,
    patch,
    respond,
    rule,
)
from tests.contract.probe import HOLD, INVALID, NOT_FOUND, Probe, blames, dig, has
from tests.contract.widgets import ANYTHING, crd_version
from tests.objects import configmap, deployment, manifest, pod, secret
from tests.waiting import wait_for

pytestmark = on_both_servers

FAILED = 'Internal error occurred: failed calling webhook "{}.example.com": '
NOBODY = "https://127.0.0.1:1/"


def labelled(value):
    return {"objectSelector": {"matchLabels": {"hook": value}}}


def when(*expressions):
    return [{"name": f"c{number}", "expression": text} for number, text in enumerate(expressions)]


def webhooks(hooks, http2, t):
    """Return the mutating and the validating webhooks."""
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.ns}}}

    def hook(name, *rules, label=None, **fields):
        return hooks.webhook(name, *rules, **labelled(label or name) | fields)

    widgets = rule("widgets", groups=[f"{t.ns}.example.com"], versions=["v1"])
    mutating = [
        hook("again", label="chain", reinvocationPolicy="IfNeeded"),
        hook("once", label="chain"),
        hook("last", label="chain", reinvocationPolicy="IfNeeded"),
        hook("mutate", rule("configmaps", "pods"), label="both"),
        hook("lenient", failurePolicy="Ignore"),
        hook("beta", admissionReviewVersions=["v9", "v1beta1"]),
        hook("equivalent", widgets, label="widget"),
        hook("scaler", rule("deployments/scale", groups=["apps"]), objectSelector={}, **here),
    ]
    validating = [
        hook("validate", rule("configmaps", "pods", "pods/status"), label="both"),
        hook("slow", timeoutSeconds=1),
        hook("http2", clientConfig=http2.client_config("http2")),
        hook("down", clientConfig={"url": NOBODY}),
        hook("stranger", clientConfig=hooks.client_config("stranger") | {"caBundle": http2.bundle}),
        hook("exact", widgets, label="widget", matchPolicy="Exact"),
        hook("updates", rule("configmaps", operations=["UPDATE"])),
        hook("clusterwide", rule("*", scope="Cluster")),
        hook("teams", rule("configmaps", "namespaces"), namespaceSelector={"matchLabels": {"team": "a"}}),
        hook("conditional", matchConditions=when("object.data.size.size() > 1", "!has(object.data.skip)")),
        hook("masters", matchConditions=when("authorizer.requestResource.check('get').allowed()")),
        hook("parts", rule("pods/exec", "pods/eviction", "pods/binding"), objectSelector={}, **here),
        hook("everything", rule("*", groups=["*"]), clientConfig={"url": NOBODY}),
    ]
    return mutating, validating


@pytest.fixture(scope="module")
def installed(credentials, tmp_path_factory):
    folder = tmp_path_factory.mktemp("webhooks")
    with ExitStack() as stack:
        hooks = stack.enter_context(Hooks.with_own_authority(folder))
        http2 = stack.enter_context(Hooks.with_own_authority(folder, protocol="h2"))
        http2.reset(http2=deny(message="over HTTP/2"))
        t = Probe(credentials, stack)
        for kind, listed in zip(("Mutating", "Validating"), webhooks(hooks, http2, t), strict=True):
            path = f"{ADMISSION}/{kind.lower()}webhookconfigurations"
            t.post(path, configuration(kind, t.ns, *listed))
            stack.callback(t.delete, f"{path}/{t.ns}")
        wait_for(
            lambda: (
                t.post(t.cms, hooked("both"), dryRun="All") and {"mutate", "validate"} <= {*hooks.called()}
            )
        )
        yield t, hooks


@pytest.fixture
def t(installed):
    return installed[0]


@pytest.fixture
def hooks(installed):
    installed[1].reset()
    return installed[1]


def hooked(label, name=None, **data):
    return configmap(name, data, labels={"hook": label}, **({} if name else {"generateName": "a-"}))


def test_a_review_describes_the_request(t, hooks):
    made = t.post(t.cms, hooked("both"), fieldManager="me")
    (before,), (after,) = hooks.requests("mutate"), hooks.requests("validate")
    resource = {"group": "", "version": "v1", "resource": "configmaps"}
    has(before, {"operation": "CREATE", "resource": resource, "requestResource": resource, "namespace": t.ns})
    has(before, {"kind": {"group": "", "version": "v1", "kind": "ConfigMap"}, "userInfo.username": "admin"})
    assert before["options"] == {
        "kind": "CreateOptions",
        "apiVersion": "meta.k8s.io/v1",
        "fieldManager": "me",
    }
    has(before, {"name": None, "object.metadata.uid": None, "oldObject": None, "dryRun": False})
    has(after, {"name": made["metadata"]["name"], "object.metadata.uid": made["metadata"]["uid"]})


def test_validation_sees_the_patched_object_with_its_defaults(t, hooks):
    hooks.reset(mutate=patch(add("/spec/containers/-", {"name": "side", "image": "a:1", "typo": 1})))
    made = t.post(t.pods, pod("injected", {"labels": {"hook": "both"}}))
    has(made, {"spec.containers.1.imagePullPolicy": "IfNotPresent", "spec.containers.1.typo": None})
    has(hooks.requests("validate")[0], {"object.spec": made["spec"]})


def test_an_invalid_object_never_reaches_validating_webhooks(t, hooks):
    hooks.reset(mutate=patch(add("/data/no spaces", "")))
    t.post(t.cms, hooked("both"), want=INVALID)
    assert hooks.called() == ["mutate"]


def test_updates_and_deletions_show_the_old_object(t, hooks):
    t.post(t.cms, hooked("both", "old", k="1"))
    t.merge(f"{t.cms}/old", {"data": {"k": "2"}})
    t.delete(f"{t.cms}/old", gracePeriodSeconds=3)
    for name in ("mutate", "validate"):
        update, deletion = hooks.requests(name)[-2:]
        has(update, {"operation": "UPDATE", "object.data.k": "2", "oldObject.data.k": "1"})
        has(deletion, {"operation": "DELETE", "name": "old", "object": None, "oldObject.data.k": "2"})
        has(deletion, {"options.kind": "DeleteOptions", "options.gracePeriodSeconds": 3})


def test_a_denied_or_patched_deletion_keeps_the_object(t, hooks):
    t.post(t.cms, hooked("both", "kept"))
    hooks.reset(validate=deny(code=403))
    t.delete(f"{t.cms}/kept", want=403)
    t.delete(t.cms, fieldSelector="metadata.name=kept", want=403)
    hooks.reset(mutate=patch(add("/data", {})))
    assert "attempted to modify the object" in t.delete(f"{t.cms}/kept", want=500)["message"]
    t.get(f"{t.cms}/kept")


def test_an_update_cannot_be_patched_into_another_name(t, hooks):
    t.post(t.cms, hooked("both", "named"))
    hooks.reset(mutate=patch(add("/metadata/name", "other")))
    assert not t.send("PUT", f"{t.cms}/named", hooked("both", "named")).is_success
    t.get(f"{t.cms}/other", want=NOT_FOUND)


def test_apply_is_mutated_and_the_applier_does_not_own_the_change(t, hooks):
    hooks.reset(mutate=patch(add("/metadata/finalizers", [HOLD])))
    made = t.apply(f"{t.cms}/applied", hooked("both", "applied"))
    has(
        made,
        {"metadata.finalizers": [HOLD], "metadata.managedFields.0.fieldsV1.f:metadata.f:finalizers": None},
    )


@pytest.mark.parametrize(
    ("status", "code", "ending"),
    [
        ({"message": "no", "code": 403, "reason": "Forbidden"}, 403, ": no"),
        ({"reason": "Because"}, 400, ": Because"),
        ({"code": 200}, 400, " without explanation"),
        ({"code": 422, "message": "bad", "details": {"causes": [{"field": "data"}]}}, 422, ": bad"),
    ],
)
def test_a_denial_becomes_the_reply(t, hooks, status, code, ending):
    hooks.reset(validate=deny(**status))
    refusal = t.post(t.cms, hooked("both", "denied"), want=code)
    assert refusal["message"] == f'admission webhook "validate.example.com" denied the request{ending}'
    has(refusal, {"reason": status.get("reason"), "details": status.get("details")})
    t.get(f"{t.cms}/denied", want=NOT_FOUND)


def test_warnings_reach_the_client_also_with_a_denial(t, hooks):
    hooks.reset(
        mutate=allow(warnings=["one"]), validate=lambda r: respond(r, allowed=False, warnings=["two"])
    )
    assert t.send("POST", t.cms, hooked("both")).headers.get_list("warning") == ['299 - "one"', '299 - "two"']


def test_a_dry_run_says_so_and_stores_nothing(t, hooks):
    hooks.reset(mutate=patch(add("/data/added", "1")))
    has(t.post(t.cms, hooked("both", "dry"), dryRun="All"), {"data.added": "1"})
    has(hooks.requests("validate")[0], {"dryRun": True, "options.dryRun": ["All"]})
    t.get(f"{t.cms}/dry", want=NOT_FOUND)


def encoded(data):
    return base64.b64encode(data).decode()


CALL, RESPONSE = "failed to call webhook: ", "received invalid webhook response: "
BROKEN = {
    "garbage": (lambda _: (200, b"<html>"), CALL + "couldn't get version/kind; json parse error"),
    "crash": (lambda _: (500, b"oops"), CALL + "an error on the server"),
    "missing": (lambda _: (404, b"oops"), CALL + "the server could not find the requested resource"),
    "empty": (lambda _: (200, b""), CALL + "0-length response with status code: 200"),
    "bad details": (deny(details={"retryAfterSeconds": "\r\n"}), ""),
    "no response": (lambda review: review, RESPONSE + "webhook response was absent"),
    "other uid": (allow(uid="x"), RESPONSE + "expected response.uid="),
    "no kind": (
        lambda r: {"response": allow()(r)["response"]},
        RESPONSE + "expected webhook response of admission",
    ),
    "wrong type": (lambda review: respond(review, allowed="yes"), ""),
    "no patch type": (allow(patch=encoded(b"[]")), RESPONSE + "webhook returned response.patch but not"),
    "no patch": (allow(patchType="JSONPatch"), RESPONSE + "webhook returned response.patchType but not"),
    "not base64": (allow(patchType="JSONPatch", patch="[!]"), ""),
    "not a patch": (allow(patchType="JSONPatch", patch=encoded(b"{")), "received undecodable patch"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_answer_is_left_to_the_failure_policy(t, hooks, case):
    behaviour, problem = BROKEN[case]
    hooks.reset(mutate=behaviour, lenient=behaviour)
    refusal = t.post(t.cms, hooked("both", "broken"), want=(500, "InternalError"))
    assert refusal["message"].startswith(FAILED.format("mutate") + problem)
    t.get(f"{t.cms}/broken", want=NOT_FOUND)
    t.post(t.cms, hooked("lenient"))


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "remove", "path": "/data/none"},
        add("/no/parent", 1),
        add("/data", 5),
        {"op": "x", "path": "/data"},
    ],
)
def test_a_patch_that_does_not_apply_fails_whatever_the_policy(t, hooks, operation):
    hooks.reset(lenient=patch(operation))
    t.post(t.cms, hooked("lenient", "unpatched"), want=(500, "InternalError"))
    t.get(f"{t.cms}/unpatched", want=NOT_FOUND)


def test_a_huge_patch_stores_nothing(t, hooks):
    hooks.reset(lenient=patch(add("/data/big", "x" * (2 << 20))))
    t.post(t.cms, hooked("lenient", "huge"), want=INVALID)
    t.get(f"{t.cms}/huge", want=NOT_FOUND)


def test_a_validating_webhook_may_not_patch(t, hooks):
    hooks.reset(validate=patch(add("/data/a", "b")))
    assert (
        "validating webhook may not return response.patch"
        in t.post(t.cms, hooked("both"), want=500)["message"]
    )


@pytest.mark.parametrize(
    ("label", "problem"),
    [
        ("slow", '?timeout=1s": context deadline exceeded'),
        ("down", "dial tcp 127.0.0.1:1: connect: connection refused"),
        ("stranger", "tls: failed to verify certificate: x509: certificate signed by unknown authority"),
    ],
)
def test_a_webhook_that_cannot_be_reached_fails_the_request(t, hooks, label, problem):
    hooks.reset(slow=hooks.hang)
    message = t.post(t.cms, hooked(label), want=500)["message"]
    assert message.startswith(FAILED.format(label) + CALL + 'Post "https://127.0.0.1:') and problem in message


def test_a_webhook_may_speak_only_http2(t):
    for _ in range(2):
        assert t.post(t.cms, hooked("http2"), want=400)["message"].endswith("over HTTP/2")


def test_the_older_review_needs_no_uid_kind_or_patch_type(t, hooks):
    operations = encoded(b'[{"op": "add", "path": "/data/beta", "value": "1"}]')
    hooks.reset(beta=lambda _: {"response": {"allowed": True, "patch": operations}})
    has(t.post(t.cms, hooked("beta")), {"data.beta": "1"})
    has(hooks.seen[0][1], {"apiVersion": "admission.k8s.io/v1beta1"})


@pytest.mark.parametrize(
    ("changers", "again"),
    [((), []), (("again",), []), (("once",), ["again"]), (("again", "once", "last"), ["again"])],
)
def test_reinvocation_follows_a_later_change(t, hooks, changers, again):
    hooks.reset(**{name: patch(add(f"/data/{name}", "1")) for name in changers})
    assert t.post(t.cms, hooked("chain"))["data"].keys() == {"k", *changers}
    assert hooks.called() == ["again", "once", "last", *again]


def test_a_change_in_the_second_pass_reaches_later_webhooks_but_starts_no_third(t, hooks):
    def count(review):
        return patch(add(f"/data/{len(hooks.seen)}", ""))(review)

    hooks.reset(again=count, once=count, last=count)
    t.post(t.cms, hooked("chain"))
    assert hooks.called() == ["again", "once", "last", "again", "last"]


def test_rules_choose_by_resource_operation_and_scope(t, hooks):
    t.post(t.secrets, secret("plain", hook="both"))
    t.post(t.cms, hooked("updates", "changed"))
    t.post(t.cms, hooked("clusterwide"))
    assert hooks.called() == []
    t.merge(f"{t.cms}/changed", {"metadata": {"labels": None}})
    t.post("/api/v1/nodes", manifest("v1", "Node", t.ns, {"labels": {"hook": "clusterwide"}}), dryRun="All")
    assert hooks.called() == ["updates", "clusterwide"]


def test_a_namespace_selector_reads_the_labels_of_the_namespace(t, hooks):
    t.post(t.cms, hooked("teams"))
    assert hooks.called() == []
    name = t.namespace(labels={"team": "a", "hook": "teams"})
    t.post(f"/api/v1/namespaces/{name}/configmaps", hooked("teams"))
    assert [(each["kind"]["kind"], each["namespace"]) for each in hooks.requests("teams")] == [
        ("Namespace", name),
        ("ConfigMap", name),
    ]


@pytest.mark.parametrize(
    ("label", "data", "called"),
    [
        ("conditional", {"size": "10"}, ["conditional"]),
        ("conditional", {"size": "1"}, []),
        ("conditional", {"skip": ""}, []),
        ("masters", {}, ["masters"]),
    ],
)
def test_match_conditions_must_all_hold_and_a_false_one_outweighs_an_error(t, hooks, label, data, called):
    t.post(t.cms, hooked(label, **data))
    assert hooks.called() == called


def test_a_match_condition_that_fails_is_left_to_the_failure_policy(t):
    message = t.post(t.cms, hooked("conditional", "a"), want=(403, "Forbidden"))["message"]
    assert message.endswith("expression 'object.data.size.size() > 1' resulted in error: no such key: size")


@pytest.mark.parametrize("expression", ["object.", "params.a == 1", "request.typo == ''", "'text'"])
def test_a_match_condition_is_compiled_when_it_is_stored(t, hooks, expression):
    unsound = configuration("Mutating", "a", hooks.webhook("a", matchConditions=when(expression)))
    refusal = t.post(f"{ADMISSION}/mutatingwebhookconfigurations", unsound, dryRun="All", want=INVALID)
    blames(refusal, "webhooks[0].matchConditions[0].expression")


def test_no_webhook_sees_webhook_configurations(t):
    t.post(t.secrets, secret(hook="everything"), want=500)
    own = configuration("Validating", "a")
    own["metadata"]["labels"] = {"hook": "everything"}
    t.post(f"{ADMISSION}/validatingwebhookconfigurations", own, dryRun="All")


def test_an_equivalent_version_is_converted_for_the_webhook_and_back(t, hooks):
    group = t.own_crd(crd_version(schema=ANYTHING), crd_version("v2", storage=False))
    hooks.reset(equivalent=patch(add("/spec", 1)))
    widget = manifest(f"{group}/v2", "Widget", "a", {"labels": {"hook": "widget"}})
    has(t.post(t.path(f"{group}/v2", "widgets"), widget), {"apiVersion": f"{group}/v2", "spec": 1})
    assert hooks.called() == ["equivalent"]
    has(
        hooks.requests("equivalent")[0],
        {"object.apiVersion": f"{group}/v1", "resource.version": "v1", "requestKind.version": "v2"},
    )


def test_a_status_write_matches_only_rules_that_name_the_subresource(t, hooks):
    t.post(t.pods, pod("reporting", {"labels": {"hook": "both"}}))
    hooks.reset()
    t.merge(f"{t.pods}/reporting/status", {"status": {"message": "a"}})
    assert {*hooks.called()} == {"validate"}
    has(hooks.requests("validate")[-1], {"subResource": "status", "object.status.message": "a"})


def test_scaling_is_reviewed_as_a_scale(t, hooks):
    t.post(t.deploys, deployment())
    hooks.reset(scaler=patch(add("/spec/replicas", 3)))
    has(t.merge(f"{t.deploys}/a/scale", {"spec": {"replicas": 9}}), {"spec.replicas": 3})
    kind = {"group": "autoscaling", "version": "v1", "kind": "Scale"}
    has(hooks.requests("scaler")[0], {"kind": kind, "object.spec.replicas": 9, "oldObject.spec.replicas": 1})


@pytest.mark.parametrize(
    ("part", "body", "query", "seen"),
    [
        (
            "eviction",
            manifest("policy/v1", "Eviction", "eviction"),
            {},
            {"operation": "CREATE", "kind.group": "policy"},
        ),
        (
            "binding",
            manifest("v1", "Binding", "binding", target={"name": "n"}),
            {},
            {"object.target.name": "n"},
        ),
        (
            "exec",
            None,
            {"command": ["ls", "-l"], "stdout": "true"},
            {"operation": "CONNECT", "object.kind": "PodExecOptions", "object.command": ["ls", "-l"]},
        ),
    ],
)
def test_subresources_are_reviewed_as_their_own_kinds(t, hooks, part, body, query, seen):
    t.post(t.pods, pod(part))
    hooks.reset(parts=deny(code=403))
    t.post(f"{t.pods}/{part}/{part}", body, want=403, **query)
    has(hooks.requests("parts")[0], {"subResource": part, "name": part, **seen})
    assert dig(t.get(f"{t.pods}/{part}"), "spec.nodeName") is None
