from tests.contract.probe import has
from tests.controllers.oracle.world import APP, name_of, soon
from tests.objects import container

READY = {"ready": True, "serving": True, "terminating": False}


def endpoints_become(w, expected):
    """Wait until the slices hold exactly these addresses with these values, and return the slices."""

    def read():
        slices = w.slices.list(labelSelector="kubernetes.io/service-name=a")
        found = {each["addresses"][0]: each for one in slices for each in one["endpoints"] or ()}
        assert slices and found.keys() == expected.keys(), slices
        for address, values in expected.items():
            has(found[address], values)
        return slices

    return soon(read)


def test_a_service_without_pods_has_empty_endpoints_and_one_empty_slice(w):
    w.services.create(meta={"labels": {"team": "x"}}, spec={"selector": APP, "ports": [{"port": 80}]})
    labels = {"team": "x", "endpoints.kubernetes.io/managed-by": "endpoint-controller"}
    w.endpoints.becomes("a", {"subsets": None, "metadata.labels": labels})
    (empty,) = endpoints_become(w, {})
    has(empty, {"ports": None, "addressType": "IPv4", "metadata.ownerReferences.0.kind": "Service"})
    assert empty["metadata"]["labels"] == {
        "team": "x",
        "kubernetes.io/service-name": "a",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    w.endpoints.delete()
    w.endpoints.becomes("a", {"subsets": None})
    w.services.delete()
    w.endpoints.gone()
    w.slices.counted(0)


def test_endpoints_follow_a_pod_through_its_life(w):
    node = w.add_node(labels={"topology.kubernetes.io/zone": "1"})
    w.services.create(spec={"selector": APP, "ports": [{"name": "web", "port": 80, "targetPort": 8080}]})
    placeholder = name_of(endpoints_become(w, {})[0])
    w.add_pod()
    w.run_pod("a", ready=False)
    w.endpoints.becomes("a", {"subsets.0.notReadyAddresses.0.nodeName": node, "subsets.0.addresses": None})
    endpoints_become(w, {"192.0.2.1": {"conditions.ready": False, "zone": "1", "targetRef.name": "a"}})
    w.run_pod("a")
    port = {"name": "web", "port": 8080, "protocol": "TCP"}
    w.endpoints.becomes("a", {"subsets.0.addresses.0.ip": "192.0.2.1", "subsets.0.ports": [port]})
    (only,) = endpoints_become(w, {"192.0.2.1": {"conditions": READY}})
    has(only, {"ports": [port], "metadata.name": placeholder})
    w.pods.delete()
    w.endpoints.becomes("a", {"subsets": None})
    endpoints_become(w, {"192.0.2.1": {"conditions": READY | {"ready": False, "terminating": True}}})
    w.remove_pod("a")
    endpoints_become(w, {})


def test_pods_whose_named_port_differs_are_listed_apart(w):
    w.add_node()
    for number in (1, 2):
        w.add_pod(f"p{number}", containers=[container(ports=[{"name": "web", "containerPort": number}])])
        w.run_pod(f"p{number}", f"192.0.2.{number}")
    w.services.create(spec={"selector": APP, "ports": [{"port": 80, "targetPort": "web"}]})
    slices = endpoints_become(w, {"192.0.2.1": {}, "192.0.2.2": {}})
    assert sorted(each["ports"][0]["port"] for each in slices) == [1, 2]
    w.pods.change("p1", metadata={"labels": None})
    w.endpoints.becomes("a", {"subsets.0.ports.0.port": 2, "subsets.1": None})
    w.slices.counted(1)


def test_a_headless_service_publishes_hostnames_of_pods_that_are_not_ready(w):
    w.add_node()
    w.services.create(spec={"selector": APP, "clusterIP": "None", "publishNotReadyAddresses": True})
    w.add_pod(hostname="first", subdomain="a")
    w.run_pod("a", ready=False)
    found = w.endpoints.becomes("a", {"subsets.0.addresses.0.hostname": "first", "subsets.0.ports": None})
    assert found["metadata"]["labels"]["service.kubernetes.io/headless"] == ""
    endpoints_become(w, {"192.0.2.1": {"hostname": "first", "conditions": READY | {"serving": False}}})


def test_endpoints_written_by_hand_are_mirrored_and_go_with_their_service(w):
    w.services.create(spec={"ports": [{"port": 80}]})
    addresses = {"addresses": [{"ip": "192.0.2.1"}], "notReadyAddresses": [{"ip": "192.0.2.2"}]}
    w.endpoints.create(subsets=[addresses | {"ports": [{"port": 81}]}])
    expected = {"192.0.2.1": {"conditions": {"ready": True}}, "192.0.2.2": {"conditions": {"ready": False}}}
    (mirror,) = endpoints_become(w, expected)
    has(mirror, {"metadata.ownerReferences.0.kind": "Endpoints", "ports.0.port": 81})
    w.services.delete()
    w.endpoints.gone()
    w.slices.counted(0)
