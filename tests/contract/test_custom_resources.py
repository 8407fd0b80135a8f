import pytest

from tests.contract.probe import BAD_REQUEST, CRDS, HOLD, INVALID, TABLE, blames, dig, has, rv
from tests.contract.widgets import ANYTHING, crd, crd_version
from tests.objects import manifest, names
from tests.waiting import wait_for


def test_crd_appears_in_discovery(t):
    wait_for(lambda: t.send("GET", t.widgets).is_success)
    has(t.get(t.widgets), {"kind": "WidgetList", "items": []})
    found = {r["name"]: r for r in t.get(f"/apis/{t.group}/v1")["resources"]}
    has(found, {"widgets.shortNames": ["wd"], "widgets/status.kind": "Widget", "widgets/scale.kind": "Scale"})
    has(t.get(f"/apis/{t.group}"), {"preferredVersion.version": "v2"})


def test_crd_schema_rejects_bad_values(t):
    blames(t.post(t.widgets, t.widget(size="big"), want=INVALID), "spec.size")
    blames(t.post(t.widgets, t.widget(color="green"), want=INVALID), "spec.color")


def test_crd_prunes_and_defaults(t):
    made = t.post(t.widgets, t.widget(typo=1, extra={"any": {"thing": 1}}))
    assert (made["spec"]) == ({"size": 1, "color": "red", "extra": {"any": {"thing": 1}}})


def test_crd_status_subresource_and_generation(t):
    has(t.post(t.widgets, {**t.widget(), "status": {"size": 5}}), {"status": None, "metadata.generation": 1})
    both = {"spec": {"size": 2}, "status": {"size": 2}}
    has(t.merge(f"{t.widgets}/a/status", both), {"spec.size": 1, "status.size": 2, "metadata.generation": 1})
    both = {"spec": {"size": 3}, "status": {"size": 3}}
    has(t.merge(f"{t.widgets}/a", both), {"spec.size": 3, "status.size": 2, "metadata.generation": 2})


def test_crd_refuses_unconditional_update_and_strategic_patch(t):
    t.post(t.widgets, t.widget())
    blames(t.put(f"{t.widgets}/a", t.widget(size=2), want=INVALID), "metadata.resourceVersion")
    t.strategic(f"{t.widgets}/a", {"spec": {"size": 2}}, want=(415, "UnsupportedMediaType"))


def test_crd_versions_share_storage(t):
    made = t.post(t.widgets, t.widget())
    other = t.get(t.path(f"{t.group}/v2", "widgets/a"))
    has(other, {"apiVersion": f"{t.group}/v2", "metadata.uid": made["metadata"]["uid"], "spec.size": 1})


def test_crd_printer_columns(t):
    t.post(t.widgets, t.widget(size=4))
    table = t.get(t.widgets, accept=TABLE)
    assert (([c["name"] for c in table["columnDefinitions"]], table["rows"][0]["cells"])) == (
        (["Name", "Size"], ["a", 4])
    )


def test_crd_definition_is_validated(t):
    definition = crd(f"{t.ns}.example.com", crd_version())
    blames(
        t.post(CRDS, {**definition, "metadata": {"name": f"wrong.{t.ns}.example.com"}}, want=INVALID),
        "metadata.name",
    )
    blames(
        t.post(CRDS, crd(f"{t.ns}.example.com", crd_version(), crd_version("v2")), want=INVALID),
        "spec.versions",
    )


def test_crd_deletion_removes_its_objects_and_endpoint(t):
    group = t.own_crd(crd_version())
    path = t.path(f"{group}/v1", "widgets")
    watch = t.watch(path, resourceVersion=rv(t.post(path, manifest(f"{group}/v1", "Widget", "a"))))
    t.delete(f"{CRDS}/widgets.{group}")
    watch.expect("DELETED a")
    wait_for(lambda: t.send("GET", path).status_code == 404)


def with_spec(**properties):
    return {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}


def own_widgets(t, schema=None, **version):
    group = t.own_crd(crd_version(schema=schema, **version))

    def widget(name="a", meta=None, **spec):
        return manifest(f"{group}/v1", "Widget", name, meta, spec=spec)

    return t.path(f"{group}/v1", "widgets"), widget


STRING = {"type": "string"}
RULES = {
    "most": ({"type": "integer", "maximum": 5, "exclusiveMaximum": True}, 4, 5),
    "even": ({"type": "number", "multipleOf": 2}, 4, 3),
    "short": (STRING | {"maxLength": 2}, "üü", "abc"),
    "letters": (STRING | {"pattern": r"^\pL+$"}, "ü", "a\n"),
    "when": (STRING | {"format": "date-time"}, "2030-01-01T00:00:00Z", "soon"),
    "few": ({"type": "array", "items": STRING, "minItems": 1}, ["a"], []),
    "either": ({"x-kubernetes-int-or-string": True}, "50%", True),
    "maybe": (STRING | {"nullable": True}, None, 1),
    "small": (
        {"type": "object", "additionalProperties": STRING, "maxProperties": 1},
        {"a": ""},
        {"a": "", "b": ""},
    ),
}


def test_schema_keywords(t):
    path, widget = own_widgets(t, with_spec(**{name: rule[0] for name, rule in RULES.items()}))
    good = {name: rule[1] for name, rule in RULES.items()}
    assert t.post(path, widget(**good))["spec"] == good
    for name, (_, _, bad) in RULES.items():
        blames(t.post(path, widget("b", **{name: bad}), want=INVALID), f"spec.{name}")


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"size": None}, "spec.size"),
        ({"ports": [{}]}, "spec.ports[0].name"),
        ({"ports": [{"name": "p"}] * 2}, "spec.ports[1]"),
    ],
)
def test_required_fields_and_list_keys(t, spec, field):
    blames(t.post(t.widgets, t.widget(**spec), want=INVALID), field)


def test_nulls_take_defaults_also_inside_lists(t):
    made = t.post(t.widgets, t.widget(color=None, code=None, ports=[{"name": "p", "typo": 1}]))
    assert made["spec"] == {"size": 1, "color": "red", "ports": [{"name": "p", "port": 80}]}
    t.post(t.widgets, t.widget("b", typo=1), fieldValidation="Strict", want=BAD_REQUEST)


def test_a_custom_object_states_its_kind_also_in_lists(t):
    t.post(t.widgets, {"metadata": {"name": "a"}, "spec": {"size": 1}}, want=BAD_REQUEST)
    t.post(t.widgets, t.widget() | {"kind": "Gadget"}, want=INVALID)
    t.post(t.widgets, t.widget())
    has(t.get(t.widgets), {"items.0.kind": "Widget", "metadata.continue": ""})


def test_scale_follows_the_definitions_paths(t):
    t.post(t.widgets, t.widget(size=2))
    has(t.merge(f"{t.widgets}/a/scale", {"spec": {"replicas": 5}}), {"kind": "Scale", "status.replicas": 0})
    has(t.get(f"{t.widgets}/a"), {"spec.size": 5, "metadata.generation": 2})


def test_without_the_subresource_status_is_an_ordinary_field(t):
    path, widget = own_widgets(t)
    has(t.post(path, widget() | {"status": {"a": 1}}), {"status.a": 1})
    has(t.merge(f"{path}/a", {"status": {"a": 2}}), {"metadata.generation": 2})
    t.get(f"{path}/a/status", want=404)


def test_selectable_fields_and_printer_column_paths(t):
    schema = with_spec(color=STRING, on={"type": "boolean"}, parts={"type": "array", "items": ANYTHING})
    columns = [
        {"name": "B", "type": "integer", "jsonPath": '.spec.parts[?(@.name=="b")].n'},
        {"name": "First", "type": "string", "jsonPath": ".spec.parts[0].name"},
        {"name": "Missing", "type": "string", "jsonPath": ".status.none"},
    ]
    selectable = [{"jsonPath": ".spec.color"}, {"jsonPath": ".spec.on"}]
    path, widget = own_widgets(t, schema, selectableFields=selectable, additionalPrinterColumns=columns)
    t.post(path, widget(color="red", on=True, parts=[{"name": "a", "n": 1}, {"name": "b", "n": 2}]))
    t.post(path, widget("b"))
    assert [names(t.get(path, fieldSelector=s)) for s in ("spec.color=red,spec.on=true", "spec.color=")] == [
        ["a"],
        ["b"],
    ]
    t.get(path, fieldSelector="spec.parts=x", want=BAD_REQUEST)
    has(t.get(path, accept=TABLE), {"rows.0.cells": ["a", 2, "a", None]})


def test_a_changed_schema_defaults_old_objects_and_tolerates_what_they_already_hold(t):
    path, widget = own_widgets(t, with_spec(n={"type": "integer"}))
    t.post(path, widget(n=9))
    tighter = with_spec(n={"type": "integer", "maximum": 5}, color=STRING | {"default": "red"})
    t.merge(f"{CRDS}/widgets.{t.ns}.example.com", {"spec": {"versions": [crd_version(schema=tighter)]}})
    wait_for(lambda: dig(t.get(f"{path}/a"), "spec.color") == "red")
    t.merge(f"{path}/a", {"spec": {"color": "blue"}})
    t.merge(f"{path}/a", {"spec": {"n": 8}}, want=INVALID)


def test_a_cluster_scoped_definition_and_an_unserved_version(t):
    group = t.own_crd(crd_version(), crd_version("v2", served=False, storage=False), scope="Cluster")
    made = t.post(f"/apis/{group}/v1/widgets", manifest(f"{group}/v1", "Widget", "a"))
    has(made, {"metadata.namespace": None})
    assert [
        t.send("GET", path).status_code
        for path in (t.path(f"{group}/v1", "widgets"), f"/apis/{group}/v2/widgets")
    ] == [404, 404]
    definition = t.get(f"{CRDS}/widgets.{group}")
    has(
        definition,
        {
            "status.storedVersions": ["v1"],
            "status.acceptedNames.listKind": "WidgetList",
            "spec.conversion.strategy": "None",
        },
    )
    blames(t.merge(f"{CRDS}/widgets.{group}", {"spec": {"scope": "Namespaced"}}, want=INVALID), "spec.scope")


def test_a_definition_waits_for_its_objects_finalizers_and_takes_no_new_ones(t):
    path, widget = own_widgets(t)
    definition = f"{CRDS}/widgets.{t.ns}.example.com"
    t.post(path, widget(meta={"finalizers": [HOLD]}))
    t.delete(definition)
    wait_for(lambda: dig(t.get(f"{path}/a"), "metadata.deletionTimestamp"))
    t.post(path, widget("b"), want=403)
    t.merge(f"{path}/a", {"metadata": {"finalizers": None}})
    wait_for(lambda: t.send("GET", definition).status_code == 404)


def test_a_name_that_is_taken_is_not_accepted(t):
    group = t.own_crd(crd_version())
    rival = crd(group, crd_version()) | {"metadata": {"name": f"rivals.{group}"}}
    rival["spec"]["names"] = {"plural": "rivals", "singular": "rival", "kind": "Widget", "listKind": "Rivals"}
    t.post(CRDS, rival)
    conditions = wait_for(lambda: dig(t.get(f"{CRDS}/rivals.{group}"), "status.conditions"))
    assert {c["type"]: c["reason"] for c in conditions} == {
        "NamesAccepted": "KindConflict",
        "Established": "NotAccepted",
    }
    t.delete(f"{CRDS}/rivals.{group}")


def test_a_definition_appears_in_openapi(t):
    t.get(t.widgets)
    wait_for(lambda: f"apis/{t.group}/v1" in t.get("/openapi/v3")["paths"])
    widget = t.get(f"/openapi/v3/apis/{t.group}/v1")["components"]["schemas"]["com.example.shared.v1.Widget"]
    has(widget, {"properties.spec.required": ["size"], "x-kubernetes-group-version-kind.0.kind": "Widget"})


X = "spec.validation.openAPIV3Schema.properties[spec].properties[x]"


@pytest.mark.parametrize(
    ("version", "field"),
    [
        (crd_version() | {"schema": None}, "spec.versions[0].schema.openAPIV3Schema"),
        (crd_version("V1"), "spec.versions[0].name"),
        (crd_version(schema=with_spec(x={"minimum": 1})), f"{X}.type"),
        (crd_version(schema=with_spec(x={"type": "array"})), f"{X}.items"),
        (crd_version(schema=with_spec(x=STRING | {"pattern": "(?=a)"})), f"{X}.pattern"),
        (crd_version(schema=with_spec(x=STRING | {"default": 1})), f"{X}.default"),
        (
            crd_version(schema=with_spec(x={"type": "array", "items": STRING, "uniqueItems": True})),
            f"{X}.uniqueItems",
        ),
        (
            crd_version(selectableFields=[{"jsonPath": ".spec.x"}], schema=with_spec(y=STRING)),
            "spec.selectableFields[0].jsonPath",
        ),
    ],
)
def test_an_unsound_definition_is_refused(t, version, field):
    blames(t.post(CRDS, crd(f"{t.ns}.example.com", version), want=INVALID), field)


def test_a_deprecated_version_warns(t):
    path, _ = own_widgets(t, deprecated=True)
    assert "v1 Widget is deprecated" in t.send("GET", path).headers["Warning"]


def test_alternatives_that_all_fail_name_the_first(t):
    either = {
        "type": "object",
        "properties": {"a": STRING, "b": STRING},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    }
    path, widget = own_widgets(t, with_spec(one=either))
    t.post(path, widget(one={"b": ""}))
    blames(t.post(path, widget("b", one={}), want=INVALID), "spec.one.a")


def test_a_new_object_has_the_default_status_whatever_status_it_was_given(t):
    schema = {"type": "object", "properties": {"status": STRING | {"default": "Pending"}}}
    path, widget = own_widgets(t, schema, subresources={"status": {}})
    has(t.post(path, widget() | {"status": "Done"}), {"status": "Pending"})


def test_a_version_shows_no_defaults_of_its_own_in_objects_stored_in_another(t):
    newer = crd_version("v2", with_spec(color=STRING | {"default": "red"}), storage=False)
    group = t.own_crd(crd_version(schema=with_spec(color=STRING)), newer)
    t.post(t.path(f"{group}/v1", "widgets"), manifest(f"{group}/v1", "Widget", "a", spec={}))
    has(t.get(t.path(f"{group}/v2", "widgets/a")), {"spec": {}})
