"""No expression can keep the server busy, and none that an earlier release stored can lock an object in."""

import pytest

from kubejam_apiserver.cel import cost
from kubejam_apiserver.cel.admission import Context, Expression, ExpressionFailed
from kubejam_apiserver.storage.record import Record
from kubejam_wire.kube.client import MERGE_PATCH, ApiError
from tests.contract.hooks import configuration, rule
from tests.contract.widgets import ANYTHING, crd, crd_version
from tests.objects import configmap, manifest

LARGE = {"text": "a" * 1_000_000, "numbers": list(range(5000))}
WIDGETS = "/apis/example.com/v1/namespaces/default/widgets"


def evaluate(source):
    return Expression(source, Context(), ()).evaluate({"object": LARGE}, cost.Budget())


@pytest.mark.parametrize(
    "source",
    [
        "object.text.replace('', object.text)",
        "object.numbers.map(x, object.text).join()",
        "object.numbers.map(x, object.text + '')",
        "object.text.matches(object.text)",
        "object.text.indexOf(object.text.substring(500000) + 'b')",
        "'%.999999999f'.format([1.0])",
        "sets.contains(object.numbers, object.numbers) || true",
    ],
)
def test_a_costly_call_is_refused_before_it_does_the_work(source):
    with pytest.raises(ExpressionFailed, match="actual cost limit exceeded"):
        evaluate(source)


def test_processor_time_ends_a_budget_too(monkeypatch):
    monkeypatch.setattr(cost, "_PROCESSOR_SECONDS", 0.001)
    with pytest.raises(cost.BudgetExhausted):
        evaluate("object.numbers.all(x, object.numbers.all(y, true))")


def test_a_type_that_would_double_again_and_again_is_refused():
    with pytest.raises(ExpressionFailed, match="keys that are not constants"):
        evaluate("[1]" + ".map(x, {x: x})" * 25)


async def store_unchecked(rig, plural, obj):
    collection = await rig.server.registry.named(plural)
    obj["metadata"] |= {"uid": "1", "generation": 1, "creationTimestamp": "2030-01-01T00:00:00Z"}
    await collection.storage.put(Record.of(obj), replacing=0)
    await rig.settle()


async def test_a_stored_rule_that_does_not_compile_keeps_its_objects_readable_and_removable(rig):
    definition = crd(
        "example.com", crd_version(schema=ANYTHING | {"x-kubernetes-validations": [{"rule": "self.a"}]})
    )
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": {"clientConfig": {"url": "none"}}}
    resource = rig.server.registry.catalog["customresourcedefinitions.apiextensions.k8s.io"]
    definition = resource.decode(definition | {"status": {"storedVersions": ["v1"]}})
    await store_unchecked(rig, resource.name, definition)
    widget = manifest("example.com/v1", "Widget", "a", {"namespace": "default", "finalizers": ["a.io/b"]})
    await store_unchecked(rig, "widgets.example.com", widget)
    with pytest.raises(ApiError, match=r"rule compile error: .* undefined field 'a'"):
        await rig.client.patch(f"{WIDGETS}/a", {"a": 1}, MERGE_PATCH)
    await rig.patch("customresourcedefinitions", "widgets.example.com", {"metadata": {"labels": {"a": "b"}}})
    await rig.delete("widgets", "a")
    await rig.patch("widgets", "a", {"metadata": {"finalizers": None}})
    assert await rig.items("widgets") == []
    await rig.delete("customresourcedefinitions", "widgets.example.com")
    await rig.until_gone("customresourcedefinitions", "widgets.example.com")


async def test_a_stored_webhook_without_defaults_or_an_address_fails_with_a_message(rig):
    webhook = {
        "name": "a.example.com",
        "clientConfig": {},
        "rules": [rule("configmaps")],
    }
    plural = "validatingwebhookconfigurations.admissionregistration.k8s.io"
    await store_unchecked(rig, plural, configuration("Validating", "a", webhook))
    with pytest.raises(ApiError, match="the webhook has no valid https URL"):
        await rig.create(configmap())
