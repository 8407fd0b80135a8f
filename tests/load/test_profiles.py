import json
import zlib
from collections import Counter

import pytest

from kubejam.load.library import READY, parse_profile, read_profile, read_profiles, write_profile
from kubejam.load.objects.resources import CONFIGMAPS, NODES, PODS
from kubejam.load.plan import make_plan
from kubejam.load.selectors import selector_params
from kubejam.load.storage import estimate_storage
from kubejam.load.units import parse_size
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource
from tests.load.running import FIRST_RELEASE, GETS, WIDGETS

DEPLOYMENTS = ApiResource("apps/v1", "deployments", "Deployment", short_names=("deploy",))
STATUSES = ApiResource("v1", "componentstatuses", "ComponentStatus", False, ("get", "list"))
SERVED = [CONFIGMAPS, NODES, DEPLOYMENTS, STATUSES]


def profile(**changes):
    document = {"format": 1, "duration": "1s", "requests": GETS} | changes
    return parse_profile({key: value for key, value in document.items() if value is not None}, "p.yaml")


def plan(served=SERVED, **changes):
    return make_plan("run", profile(**changes), served, 1, 1)


def request(**changes):
    return {"requests": [GETS[0] | changes]}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"format": None}, "add `format: 1`"),
        ({"format": 2, "novelty": 1}, "reads profiles of format 1, not 2"),
        ({"format": True}, "format must be a whole number"),
        ({"duration": None}, 'the key "duration" is missing'),
        ({"duration": 14}, "duration must be a duration such as 500ms, 10s or 1m30s, not 14"),
        ({"duration": "0s"}, "duration: it must be above 0"),
        (
            {"durations": "1s"},
            'no key "durations" .did you mean "duration".*choose from: format, description',
        ),
        ({"namespace": "a/b"}, "cannot be the name of a namespace"),
        ({"requests": []}, "there is no load"),
        (request(rates=1), r'requests\[0\]: there is no key "rates" .did you mean "rate"'),
        (request(verb="fetch"), "one of get, list, watch-list"),
        (request(rate=0), "rate: it must be above 0"),
        (request(rate=-1), r"requests\[0\].rate"),
        (request(page_size=5), "a get takes no page_size"),
        (request(verb="list", cached=True, page_size=5), "never paged"),
        ({"thresholds": {"p95": "1s"}}, "thresholds: .* choose from: p50, p90, p99, max, lists"),
        ({"thresholds": {"pod_start": {"p9": "1s"}}}, "thresholds.pod_start: .* p99, max$"),
        ({"objects": [{"resource": "cm", "size": "big"}]}, "such as 512 or 4Ki, or a mapping"),
        ({"objects": [{"resource": "cm", "template": {"metadata": []}}]}, "metadata must be a mapping"),
        ({"fleet": {"nodes": 1, "release": "1.2"}}, "fleet: there is no release"),
        ({"fleet": {"nodes": 1, "pods": 2}}, "choose from: nodes, release"),
        ({"fleet": {"nodes": 1, "churn": 1}}, "churn: it needs pods_per_node"),
        ({"fleet": {"nodes": 1, "pods_per_node": 1, "updates": 1}}, "updates: it needs"),
        ({"fleet": {"nodes": 5000}, "search": {"to": 3}}, "would reach 15000 nodes"),
        ({"search": {"from": 3, "to": 2}}, "from: it must not be above"),
        (request(resource="deploymnts"), "did you mean deployments.apps"),
        (request(resource="componentstatuses", verb="patch"), "cannot take a patch"),
        ({"objects": [{"resource": "configmaps", "count": 0}]}, "count must be above 0"),
        ({"objects": [{"resource": "configmaps"}, {"resource": "ConfigMap"}]}, "two entries"),
        ({"objects": [{"resource": "nodes", "template": {"spec": {"taints": 5}}}]}, "taints must be a list"),
        ({"objects": [{"resource": "cm", "size": {"min": "2Ki", "max": 1}}]}, "min must not be above max"),
        ({"objects": [{"resource": "cm", "size": []}]}, "at least one size"),
        ({"objects": [{"resource": "cm", "size": [{"size": "2Mi", "weight": 1}]}]}, "at most 1Mi"),
        (
            request(verb="create", encoding="protobuf")
            | {"objects": [{"resource": "configmaps", "template": {"data": {"a": 1}}}]},
            "cannot be sent as protobuf",
        ),
        (request(groups=["a"]), "name a user as well"),
        (request(user="a\nb"), "one line of ASCII"),
        (request(field_selector="a=b"), "a get takes no field_selector"),
        ({"definitions": [{"kind": "Pod"}]}, "must be a CustomResourceDefinition"),
        ({"definitions": [WIDGETS | {"metadata": {"name": "w", "labels": "x"}}]}, "labels must be a mapping"),
    ],
)
def test_a_mistake_is_named(changes, complaint):
    with pytest.raises(BadInput, match=complaint):
        plan(**changes)


@pytest.mark.parametrize("name", READY)
def test_a_ready_profile_survives_being_written_and_read(name):
    ready = read_profile(name)
    assert ready.description and parse_profile(write_profile(ready), "again") == ready


def test_the_settings_in_a_result_of_the_first_release_run_again():
    settings = json.loads(FIRST_RELEASE.read_text())["settings"]
    assert parse_profile(settings, "old") == profile(duration="4s", thresholds={"p99": "1s"})


def test_sizes_read_as_kubernetes_writes_them():
    sizes = [parse_size(text) for text in (512, "512B", "4Ki", "4KiB", "1.5k", "1Mi")]
    assert sizes == [512, 512, 4096, 4096, 1500, 2**20]


def test_thresholds_default_to_the_objectives_of_kubernetes():
    def limits(**given):
        return [profile(thresholds=given).thresholds.of_verb(verb) for verb in ("get", "list")]

    assert limits() == [{"p99": 1}, {"p99": 30}]
    assert limits(max="2s") == [{"max": 2}, {"max": 2}]
    assert limits(lists={"p50": "5s"}) == [{"p99": 1}, {"p50": 5}]


@pytest.mark.parametrize(
    "name", ["deployments", "deploy", "Deployment", "deployments.apps", "deploy.v1.apps"]
)
def test_a_resource_is_named_as_for_kubectl(name):
    assert plan(**request(resource=name)).resources == {name: DEPLOYMENTS}


def test_a_definition_that_the_server_has_is_used_and_not_created():
    changes = request(resource="widgets") | {"definitions": [WIDGETS]}
    assert plan(**changes).definitions == (WIDGETS,)
    assert plan([ApiResource("load.example/v2", "widgets", "Widget")], **changes).definitions == ()


def test_a_node_is_a_marked_guest_whatever_its_template_says():
    template = {"metadata": {"name": "real", "labels": {"kubejam/run": "other"}}, "spec": {"taints": []}}
    node = plan(objects=[{"resource": "nodes", "template": template}]).factory(NODES).make("ours")
    assert (node["metadata"]["name"], node["metadata"]["labels"]["kubejam/run"]) == ("ours", "run")
    assert node["metadata"]["labels"]["node.kubernetes.io/exclude-disruption"] == "true"
    assert node["spec"]["taints"] == [{"key": "kubejam/fake", "effect": "NoSchedule"}]


VARIANTS = """\
format: 1
duration: 1s
fleet: {nodes: 2}
requests:
  - {verb: get, resource: configmaps, rate: 5}
variants:
  as-written:
  cache: {fleet.strategy: cache, "requests[0].rate": 7}
"""


def test_variants_change_the_profile_and_set_changes_every_variant(tmp_path):
    (file := tmp_path / "p.yaml").write_text(VARIANTS)
    found = read_profiles(str(file), ["fleet.nodes=30", "thresholds.p99=2s"])
    assert {name: (p.fleet.strategy, p.requests[0].rate, p.fleet.nodes) for name, p in found.items()} == {
        "as-written": (None, 5, 30),
        "cache": ("cache", 7, 30),
    }
    assert list(read_profiles(str(file), chosen=["cache"])) == ["cache"]


@pytest.mark.parametrize(
    ("old", "new", "flags", "complaint"),
    [
        ("rate: 5", "rate: x", {}, r"p\.yaml, line 5: requests\[0\].rate must be a number"),
        ("strategy: cache", "stratgy: cache", {}, r'p\.yaml, line 8: variant cache: fleet: .* "strategy"'),
        ("  cache:", "  ../up:", {}, "line 8: .* must suit a folder"),
        ("", "", {"assignments": ["fleet.nodes=0"]}, "^--set: fleet.nodes must be a whole number from 1"),
        ("", "", {"assignments": ["requests.rate=1"]}, r"^--set: .* as in requests\[0\].rate"),
        ("", "", {"chosen": ["cash"]}, 'no variant "cash" .did you mean "cache"'),
    ],
)
def test_a_mistake_is_blamed_on_its_line_its_variant_or_its_flag(tmp_path, old, new, flags, complaint):
    (file := tmp_path / "p.yaml").write_text(VARIANTS.replace(old, new))
    with pytest.raises(BadInput, match=complaint):
        read_profiles(str(file), **flags)


@pytest.mark.parametrize(
    ("selector", "fields", "params"),
    [
        ("app in (a, b),spec.io/x=1", "", {"labelSelector": "app in (a, b),spec.io/x=1"}),
        ("spec.nodeName=a", "", {"fieldSelector": "spec.nodeName=a"}),
        (
            "a=b, status.phase != Failed",
            "type=x",
            {"labelSelector": "a=b", "fieldSelector": "type=x,status.phase!=Failed"},
        ),
    ],
)
def test_a_field_selector_is_sent_as_one(selector, fields, params):
    assert selector_params(selector, fields) == params


def paddings(size):
    factory = plan(objects=[{"resource": "configmaps", "size": size}]).factory(CONFIGMAPS)
    return [factory.make("a")["data"]["padding"] for _ in range(200)]


def test_sizes_follow_their_distribution_and_the_padding_is_not_free_to_compress():
    weighted = Counter(map(len, paddings([{"size": 100, "weight": 9}, {"size": "8Ki", "weight": 1}])))
    assert weighted == pytest.approx({100: 180, 8192: 20}, abs=1)
    spread = sorted(map(len, paddings({"min": 1000, "max": 2000})))
    assert spread[::50] == pytest.approx([1000, 1250, 1500, 1750], abs=10)
    text = "".join(paddings("1Ki")).encode()
    assert len(zlib.compress(text)) > 0.4 * len(text)


def test_pods_have_the_profiles_resources():
    resources = {"requests": {"cpu": 0.1, "memory": "8Mi"}}
    made = plan([PODS], pod_resources=resources, **request(resource="pods")).factory(PODS).make("a")
    assert made["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "0.1", "memory": "8Mi"}}


def test_each_patch_counts_as_a_whole_object_written():
    objects = [{"resource": "configmaps", "count": 10, "size": "1Mi"}]
    storage = estimate_storage(plan(duration="10m", objects=objects, **request(verb="patch", rate=25)))
    assert storage == pytest.approx((10 * 2**20, 15_010 * 2**20), rel=0.01)
