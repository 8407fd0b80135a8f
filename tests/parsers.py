"""Each parser that is our own, as a check that takes any bytes. It may refuse them only in its own way.

tests/apiserver/test_parsers.py runs them briefly, and scripts/fuzz.py for as long as it is asked.
"""

import base64
import json
from contextlib import suppress

from kubejam_apiserver import selectors
from kubejam_apiserver.codecs.json import parse_json
from kubejam_apiserver.patches.json import json_patch, merge_patch
from kubejam_apiserver.patches.strategic import strategic_merge_patch
from kubejam_apiserver.quantity import canonical_quantity, parse_quantity
from kubejam_apiserver.resources import builtin
from kubejam_apiserver.resources.shapes import Reading, ShapeError
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.storage.paging import Continuation
from kubejam_base.documents import decode_text, parse_documents
from kubejam_base.durations import parse_duration
from kubejam_base.errors import BadInput
from kubejam_etcdshim.grpc.protocol import Deframer, GrpcError, frame
from kubejam_wire.kube.protobuf.decoding import decode
from kubejam_wire.kube.protobuf.messages import ProtobufError
from tests.contract.protobuf import envelope, proto
from tests.objects import container, pod

POD = builtin.struct("io.k8s.api.core.v1.Pod")
STORED = json.dumps(pod(meta={"finalizers": ["a/b"]}, containers=[container(ports=[{"containerPort": 1}])]))


def label_selector(data):
    with suppress(StatusError):
        assert selectors.all_hold(selectors.parse_labels(data.decode(errors="replace")), {"a": "1"}) in (
            True,
            False,
        )


def field_selector(data):
    with suppress(StatusError):
        assert all(each.key == "a" for each in selectors.parse_fields(data.decode(errors="replace"), ["a"]))


def quantity(data):
    try:
        canonical = canonical_quantity(text := data.decode(errors="replace"))
    except ValueError:
        return
    assert abs(parse_quantity(canonical) - parse_quantity(text)) * 10**9 < 1
    assert parse_quantity(canonical_quantity(canonical)) == parse_quantity(canonical)


def duration(data):
    with suppress(ValueError):
        assert 0 <= parse_duration(data.decode(errors="replace")) < 1e10


def continue_token(data):
    with suppress(StatusError):
        token = Continuation.decode(data.decode(errors="replace"))
        assert Continuation.decode(token.encode()) == token
        assert token.revision < 2**63


def protobuf_body(data):
    with suppress(ProtobufError, ShapeError):
        obj = POD.read(decode(envelope("v1", "Pod", data)["body"]), None, Reading())
        assert POD.read(obj, None, Reading()) == obj


def patch(data):
    with suppress(StatusError, ShapeError):
        value = parse_json(data)
        if isinstance(value, dict):
            once = merge_patch(json.loads(STORED), value)
            assert merge_patch(once, value) == once
            POD.read(strategic_merge_patch(json.loads(STORED), value, POD), None, Reading())
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            POD.read(json_patch(json.loads(STORED), value), None, Reading())


def grpc_frames(data):
    with suppress(GrpcError):
        whole, piecemeal = Deframer(64).feed(data), Deframer(64)
        assert whole == [message for byte in data for message in piecemeal.feed(bytes([byte]))]
        assert data.startswith(b"".join(map(frame, whole)))


def document(data):
    with suppress(BadInput):
        for each in parse_documents(decode_text(data, "it"), "it"):
            assert json.dumps(each.value, allow_nan=False, ensure_ascii=False).encode()


_STRATEGIC = {
    "metadata": {"$deleteFromPrimitiveList/finalizers": ["a/b"], "labels": {"$patch": "replace", "a": None}},
    "spec": {
        "$setElementOrder/containers": [{"name": "b"}, {"name": "main"}],
        "containers": [{"name": "b"}, {"name": "main", "ports": [{"containerPort": 1, "$patch": "delete"}]}],
        "volumes": [{"$retainKeys": ["name"], "name": "v"}],
    },
}
_OPERATIONS = [
    {"op": "add", "path": "/spec/containers/-", "value": {"name": "b"}},
    {"op": "move", "from": "/spec/containers/0", "path": "/spec/containers/1"},
    {"op": "copy", "from": "/metadata/name", "path": "/spec/nodeName"},
    {"op": "test", "path": "/spec/a~1b", "value": None},
    {"op": "replace", "path": "/kind", "value": "Pod"},
    {"op": "remove", "path": "/metadata/finalizers/0"},
]
SAMPLES = {
    label_selector: [b"a=1,b!=2,!c,d in (e, f),g notin (),h>1,example.com/i"],
    field_selector: [rb"a=1,a!=\,\=,a==\\"],
    quantity: [b"-1.50Gi", b"100m", b"12e3", b"+.5k", b"9E", b"5" * 39 + b".75k"],
    duration: [b"1h2m3.5s", "4µs".encode(), b"0"],
    continue_token: [
        *(Continuation(revision, "default/a").encode().encode() for revision in (7, 2**63)),
        base64.urlsafe_b64encode(b'{"other":' + b"[" * 5000),
    ],
    protobuf_body: [
        proto(
            (1, proto((1, b"a"), (8, proto((1, 5))), (11, proto((1, b"k"), (2, b"v"))))),
            (
                2,
                proto(
                    (2, proto((1, b"c"), (6, proto((3, 80))), (8, proto((1, proto((2, proto((1, b"1")))))))))
                ),
            ),
        )
    ],
    patch: [json.dumps(each).encode() for each in (_STRATEGIC, _OPERATIONS)],
    grpc_frames: [frame(b"abc") + frame(b"")],
    document: [b"a: &a {b: [1, 0x2, 3.e4, ~, no]}\n<<: *a\nc: |\n  d\n---\n- !!int '1'\n", b'{"a":\t1.5}[]'],
}
