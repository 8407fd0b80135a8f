import pytest

from kubejam.load.library import READY, parse_profile, read_profile, write_profile
from kubejam.load.objects.resources import CONFIGMAPS, NODES
from kubejam.load.plan import make_plan
from kubejam.load.units import Bytes
from kubejam_base.errors import BadInput
from kubejam_wire.kube.names import ApiResource
from tests.load.running import GETS, WIDGETS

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
        ({"format": True}, "format: Expected `int`"),
        ({"duration": None}, 'the key "duration" is missing'),
        ({"duration": 14}, 'duration: invalid duration "14"'),
        ({"duration": "0s"}, "duration must be above 0"),
        ({"durations": "1s"}, 'no key "durations"; the keys are: format, description'),
        ({"namespace": "a/b"}, "cannot be the name of a namespace"),
        ({"requests": []}, "there is no load"),
        (request(rates=1), r'requests\[0\]: there is no key "rates"; the keys are: verb, resource, rate'),
        (request(verb="fetch"), "choose from: get, list, watch-list"),
        (request(rate=0), "rate must be above 0"),
        (request(rate=-1), r"requests\[0\].rate"),
        (request(page_size=5), "a get takes no page_size"),
        (request(verb="list", cached=True, page_size=5), "never paged"),
        ({"thresholds": {"p95": "1s"}}, "thresholds: .* the keys are: p50, p90, p99, max, lists"),
        ({"thresholds": {"pod_start": {"p9": "1s"}}}, "thresholds.pod_start: .* p99, max$"),
        ({"objects": [{"resource": "cm", "size": "big"}]}, "write it as 512, 4Ki or 1Mi"),
        ({"objects": [{"resource": "cm", "template": {"metadata": []}}]}, "metadata must be a mapping"),
        ({"fleet": {"nodes": 1, "release": "1.2"}}, "fleet: there is no release"),
        ({"fleet": {"nodes": 1, "pods": 2}}, "the keys are: nodes, release"),
        ({"fleet": {"nodes": 1, "churn": 1}}, "churn needs pods_per_node"),
        ({"fleet": {"nodes": 1, "pods_per_node": 1, "updates": 1}}, "updates needs"),
        ({"fleet": {"nodes": 5000}, "search": {"to": 3}}, "would reach 15000 nodes"),
        ({"search": {"from": 3, "to": 2}}, "from must not be above to"),
        (request(resource="deploymnts"), "did you mean deployments.apps"),
        (request(resource="componentstatuses", verb="patch"), "cannot take a patch"),
        ({"objects": [{"resource": "configmaps", "count": 0}]}, "count must be above 0"),
        ({"objects": [{"resource": "configmaps"}, {"resource": "ConfigMap"}]}, "two entries"),
        ({"objects": [{"resource": "nodes", "template": {"spec": {"taints": 5}}}]}, "taints must be a list"),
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


def test_sizes_read_as_kubernetes_writes_them():
    sizes = [Bytes.parse(text) for text in (512, "512B", "4Ki", "4KiB", "1.5k", "1Mi")]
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
