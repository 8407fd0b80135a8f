"""A custom resource whose versions a webhook converts. `spec.size` in v1 is `spec.count` in v2."""

from contextlib import ExitStack

import pytest

from tests.contract.hooks import Hooks, on_both_servers, respond
from tests.contract.probe import CRDS, HOLD, NOT_FOUND, Probe, dig, has, rv
from tests.contract.widgets import crd, crd_version
from tests.objects import manifest, names
from tests.waiting import wait_for

pytestmark = on_both_servers

FIELDS = {"v1": "size", "v2": "count"}


def converter(change=lambda obj: obj, **response):
    def convert(review):
        request = review["request"]
        wanted = request["desiredAPIVersion"]
        objects = [
            change(
                obj | {"apiVersion": wanted, "spec": {FIELDS[wanted[-2:]]: next(iter(obj["spec"].values()))}}
            )
            for obj in request["objects"]
        ]
        return respond(review, **{"result": {"status": "Success"}, "convertedObjects": objects} | response)

    return convert


def versions(stored="v1"):
    return [
        crd_version(
            name,
            {
                "type": "object",
                "properties": {"spec": {"type": "object", "properties": {field: {"type": "integer"}}}},
            },
            storage=name == stored,
            selectableFields=[{"jsonPath": f".spec.{field}"}],
        )
        for name, field in FIELDS.items()
    ]


def converted_crd(group, client_config, review="v1"):
    definition = crd(group, *versions())
    webhook = {"clientConfig": client_config, "conversionReviewVersions": [review]}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return definition


class Widgets:
    def __init__(self, t, group):
        self.t, self.group = t, group
        self.v1, self.v2 = (t.path(f"{group}/{version}", "widgets") for version in FIELDS)

    def make(self, version, name, number=1, **meta):
        return manifest(f"{self.group}/{version}", "Widget", name, meta, spec={FIELDS[version]: number})


@pytest.fixture(scope="module")
def installed(credentials, tmp_path_factory):
    with ExitStack() as stack:
        hooks = stack.enter_context(Hooks.with_own_authority(tmp_path_factory.mktemp("conversion")))
        t = Probe(credentials, stack)
        group = f"{t.ns}.example.com"
        t.establish(converted_crd(group, hooks.client_config("convert")))
        yield hooks, group
        hooks.reset(convert=converter())
        t.delete(f"{CRDS}/widgets.{group}")


@pytest.fixture
def hooks(installed):
    installed[0].reset(convert=converter())
    return installed[0]


@pytest.fixture
def w(t, hooks, installed):
    return Widgets(t, installed[1])


def test_every_verb_converts(t, w):
    has(t.post(w.v2, w.make("v2", "a", 2)), {"apiVersion": f"{w.group}/v2", "spec": {"count": 2}})
    has(t.get(f"{w.v1}/a"), {"spec": {"size": 2}})
    has(t.merge(f"{w.v2}/a", {"spec": {"count": 3}}), {"spec": {"count": 3}, "metadata.generation": 2})
    has(t.apply(f"{w.v2}/a", w.make("v2", "a", 4), force="true"), {"spec": {"count": 4}})
    has(t.get(w.v1), {"items.0.spec": {"size": 4}})
    has(t.get(w.v2), {"items.0.spec": {"count": 4}, "items.0.apiVersion": f"{w.group}/v2"})
    t.merge(f"{w.v2}/a", {"metadata": {"finalizers": [HOLD]}})
    has(t.delete(f"{w.v2}/a"), {"spec": {"count": 4}})
    t.merge(f"{w.v2}/a", {"metadata": {"finalizers": None}})
    t.get(f"{w.v1}/a", want=NOT_FOUND)


def test_a_watch_converts_in_order(t, w):
    t.post(w.v1, w.make("v1", "a"))
    watch = t.watch(w.v2)
    watch.expect("ADDED a")
    for size in (2, 3):
        t.merge(f"{w.v1}/a", {"spec": {"size": size}})
    t.delete(f"{w.v1}/a")
    assert [obj["spec"]["count"] for obj in watch.expect("MODIFIED a", "MODIFIED a", "DELETED a")] == [
        2,
        3,
        3,
    ]


def test_field_selectors_see_the_converted_object(t, w):
    t.post(w.v1, w.make("v1", "a", 1))
    start = rv(t.post(w.v1, w.make("v1", "b", 2)))
    assert names(t.get(w.v2, fieldSelector="spec.count=2")) == ["b"]
    watch = t.watch(w.v2, fieldSelector="spec.count=2", resourceVersion=start)
    t.merge(f"{w.v1}/b", {"spec": {"size": 3}})
    t.merge(f"{w.v1}/a", {"spec": {"size": 2}})
    watch.expect("DELETED b", "ADDED a")


def test_only_labels_and_annotations_may_change_and_the_result_is_pruned(t, w, hooks):
    def meddle(obj):
        return obj | {"typo": 1, "metadata": obj["metadata"] | {"labels": {"a": "b"}, "finalizers": [HOLD]}}

    t.post(w.v1, w.make("v1", "a"))
    hooks.reset(convert=converter(meddle))
    has(t.get(f"{w.v2}/a"), {"metadata.labels": {"a": "b"}, "metadata.finalizers": None, "typo": None})


def with_metadata(**fields):
    return converter(lambda obj: obj | {"metadata": obj["metadata"] | fields})


BROKEN = {
    "failure": (converter(result={"status": "Failure", "message": "cannot"}), "failed: cannot"),
    "no result": (converter(result={}), "response.result.status was '', not 'Success'"),
    "garbage": (lambda _: (200, b"<html>"), "json parse error"),
    "other uid": (converter(uid="x"), "expected response.uid="),
    "no objects": (converter(convertedObjects=[]), "returned 0 objects, expected 1"),
    "other version": (converter(lambda obj: obj | {"apiVersion": "a/b"}), "invalid groupVersion"),
    "other kind": (converter(lambda obj: obj | {"kind": "Gadget"}), "invalid kind"),
    "other name": (with_metadata(name="z"), "must have the same name"),
    "bad label": (with_metadata(labels={"a b": ""}), "returned invalid metadata"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_conversion_that_fails_is_an_error_and_changes_nothing(t, w, hooks, case):
    behaviour, problem = BROKEN[case]
    stored = t.post(w.v1, w.make("v1", "a"))
    hooks.reset(convert=behaviour)
    for refusal in (
        t.get(f"{w.v2}/a", want=500),
        t.get(w.v2, want=500),
        t.post(w.v2, w.make("v2", "b"), want=500),
        t.post(w.v2, w.make("v2", "b"), dryRun="All", want=500),
        t.merge(f"{w.v2}/a", {"spec": {"count": 2}}, want=500),
        t.delete(f"{w.v2}/a", want=500),
    ):
        assert f"conversion webhook for {w.group}/v" in refusal["message"] and problem in refusal["message"]
    assert t.get(w.v1)["items"] == [stored]


def test_an_update_that_changes_nothing_migrates_to_the_new_storage_version(t, hooks):
    w = Widgets(t, f"{t.ns}.example.com")
    definition = f"{CRDS}/widgets.{w.group}"
    t.establish(converted_crd(w.group, hooks.client_config("convert"), "v1beta1"))
    before = t.post(w.v1, w.make("v1", "a", 7))
    t.merge(definition, {"spec": {"versions": versions(stored="v2")}})
    wait_for(lambda: rv(t.put(f"{w.v2}/a", t.get(f"{w.v2}/a"))) != rv(before))
    assert dig(hooks.seen[-1][1], "apiVersion") == "apiextensions.k8s.io/v1beta1"
    hooks.reset(convert=BROKEN["failure"][0])
    has(t.get(f"{w.v2}/a"), {"spec": {"count": 7}})
    t.delete(definition)
