"""What the apiserver decides about logs, exec, port-forward and proxy before it calls a kubelet."""

from tests.contract.probe import BAD_REQUEST, INVALID, NOT_FOUND
from tests.objects import container, pod, service

REFUSALS = [
    ("pods/several/log", BAD_REQUEST, "must be specified for pod several, choose one of: [first a b]"),
    ("pods/several/exec?container=z", BAD_REQUEST, "container z is not valid for pod several"),
    ("pods/several/log?container=first", NOT_FOUND, 'pods "gone" not found'),
    ("pods/unbound/log?tailLines=-1", INVALID, "tailLines: Invalid value: -1: must be greater than or equal"),
    ("pods/unbound/log?limitBytes=0", INVALID, "limitBytes: Invalid value: 0: must be greater than 0"),
    ("pods/unbound/log?sinceSeconds=1&sinceTime=2020-01-01T00:00:00Z", INVALID, "[]: Forbidden: at most one"),
    ("pods/unbound/log?stream=Stdout", INVALID, "stream: Forbidden: may not be specified"),
    ("pods/unbound/log?sinceTime=2020-01-01", BAD_REQUEST, '"2020-01-01"'),
    ("pods/unbound/log/more", NOT_FOUND, "could not find the requested resource"),
    ("pods/unbound/attach?stdout=1", BAD_REQUEST, "pod unbound does not have a host assigned"),
    ("pods/unbound/portforward?ports=x", BAD_REQUEST, "cannot convert to []int32"),
    ("pods/unbound/proxy/", BAD_REQUEST, "address not allowed"),
    ("pods/unbound:80:1:2/proxy/", BAD_REQUEST, 'invalid pod request "unbound:80:1:2"'),
    ("pods/absent:80/proxy/", NOT_FOUND, 'pods "absent" not found'),
    ("services/a:81/proxy/", (503, "ServiceUnavailable"), 'no service port 81 found for service "a"'),
    ("services/a:80/proxy/", NOT_FOUND, 'services "a" not found'),
]


def test_refusals(t):
    several = {"initContainers": [container("first")], "containers": [container("a"), container("b")]}
    t.call("POST", t.pods, pod("several", nodeName="gone", **several))
    t.call("POST", t.pods, pod("unbound"))
    t.call("POST", t.services, service())
    for path, expected, message in REFUSALS:
        reply = t.http.get(t.path("v1", path))
        assert (reply.status_code, reply.json()["reason"]) == expected, path
        assert message in reply.json()["message"]
    assert t.http.get(f"{t.pods}/unbound/log").status_code == 204
