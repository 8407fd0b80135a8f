"""The CPU time that requests cost a real kube-apiserver and its etcd, in seconds.

`make bench BENCH=calibrate` measures these against kube-apiserver 1.34.3. Only their proportions
carry over to another machine, and a `capacity` rule scales them all by one factor.
"""

HANDSHAKE = 3000e-6
"""A new connection, with its TLS handshake."""

BY_VERB = {
    "get": 800e-6,
    "list": 390e-6,
    "watch": 530e-6,
    "create": 1400e-6,
    "update": 2000e-6,
    "patch": 2300e-6,
    "delete": 1300e-6,
}
"""A request about one small object. A list adds the costs below."""

PER_OBJECT_SCANNED = 0.24e-6
"""Matching one object of the watch cache against a list's selectors."""

PER_BYTE_FROM_ETCD = 14e-9
"""Reading from etcd and decoding, for a list that the watch cache does not serve."""

PER_BYTE_IN_JSON = 17e-9
PER_BYTE_IN_PROTOBUF = 10e-9
"""Encoding and sending the items of a list. All sizes are those of the objects in JSON."""
