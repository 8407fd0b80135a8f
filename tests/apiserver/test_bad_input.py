"""Bad input never becomes a 500, or a crash behind the scenes."""

import json
import os
import random
from urllib.parse import unquote

import pytest

from kubejam_apiserver.codecs.media import JSON
from kubejam_apiserver.storage.settings import EtcdSettings
from kubejam_wire.client.stream import Request
from tests.contract.probe import TABLE
from tests.contract.widgets import WIDGET_V1, crd
from tests.sequences import APPLY, KINDS, MERGE, STRATEGIC, draw

JUNK = [
    None,
    0,
    -1,
    2**63,
    1.5,
    True,
    "",
    "x",
    "%",
    "\0",
    "٣",
    [],
    [None],
    [{}],
    [[]],
    {},
    {"": {}},
    {"$patch": "delete"},
]


def mangled(rng, value):
    if rng.random() < 0.04:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {key: mangled(rng, item) for key, item in value.items() if rng.random() > 0.02}
    return [mangled(rng, item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("plural", [*KINDS, "customresourcedefinitions"])
async def test_mangled_objects_crash_neither_routes_nor_controllers_nor_kubelets(rig, plural):
    """The `stack` fixture fails the test if a controller or the kubelet has logged a crash."""
    rng = random.Random(f"{os.environ.get('KUBEJAM_SEEDS')}/{plural}")
    await rig.kubelet()
    await rig.create(crd("shared.example.com", WIDGET_V1))
    await rig.settle()
    path, codes = rig.path(plural), set()
    for _ in range(250):
        obj = (
            draw(rng, KINDS[plural]) | {"metadata": {"name": "a"}}
            if plural in KINDS
            else crd("example.com", WIDGET_V1)
        )
        one = f"{path}/{obj['metadata']['name']}"
        method, target, kind = rng.choice(
            [
                ("POST", path, JSON),
                ("PUT", one, JSON),
                ("DELETE", one, JSON),
                ("GET", path, JSON),
                *(
                    ("PATCH", one + below, kind)
                    for kind in (MERGE, STRATEGIC, APPLY)
                    for below in ("", "/status")
                ),
            ]
        )
        headers = [("authorization", f"Bearer {rig.server.token}"), ("content-type", kind), ("accept", TABLE)]
        body = b"" if method in ("GET", "DELETE") else json.dumps(mangled(rng, obj)).encode()
        with rig.client.pool.submit(Request(method, f"{target}?fieldManager=m", headers, body)) as stream:
            reply = await stream.read_all()
        assert stream.status < 500, (method, target, body, reply)
        codes.add(stream.status)
    assert {201, 200, 400} <= codes


PARAMETERS = (
    *("limit", "continue", "resourceVersion", "resourceVersionMatch", "watch", "timeout", "timeoutSeconds"),
    *("labelSelector", "fieldSelector", "sendInitialEvents", "allowWatchBookmarks", "dryRun", "fieldManager"),
    *("gracePeriodSeconds", "propagationPolicy", "includeObject", "force", "fieldValidation", "since", "id"),
)
TEXTS = (
    *(
        "",
        "0",
        "1",
        "-1",
        "true",
        "9" * 18,
        "9" * 19,
        "9" * 5000,
        "1e9",
        "%00",
        "%ff",
        "%zz",
        "%C2%B2",
        "%D9%A3",
    ),
    *(
        "%0d%0aa:b",
        "..",
        "%2F",
        "a=b",
        "metadata.name=%ff",
        "Exact",
        "NotOlderThan",
        "All",
        "1h",
        "status",
        "scale",
    ),
)
STEMS = (
    *("/api/v1/namespaces/default/configmaps", "/api/v1/events", "/api/v1/watch/nodes", "/api/v1/namespaces"),
    *(
        "/apis/apps/v1/namespaces/default/deployments",
        "/apis",
        "/openapi/v3",
        "/readyz",
        "/version",
        "/metrics",
    ),
    *("/kubejam/v1/journal", "/kubejam/v1/faults", "/kubejam/v1/connections", ""),
)


@pytest.mark.parametrize("loopback", [False, True])
async def test_odd_targets_and_headers_never_give_a_500(start_rig, loopback):
    rng = random.Random(os.environ.get("KUBEJAM_SEEDS", ""))
    rig = await start_rig(etcd=EtcdSettings(loopback=loopback), controllers=())
    for _ in range(1500):
        path = "/".join([rng.choice(STEMS), *rng.choices(TEXTS, k=rng.choice((0, 0, 0, 1, 2)))]) or "*"
        query = "&".join(f"{name}={rng.choice(TEXTS)}" for name in rng.sample(PARAMETERS, rng.randrange(4)))
        odd = rng.choice(("accept", "content-type", "user-agent", "impersonate-user", "authorization"))
        headers = {"authorization": f"Bearer {rig.server.token}"}
        headers[odd] = rng.choice(("", "Bearer ") if odd == "authorization" else ("",)) + unquote(
            rng.choice(TEXTS), "latin-1"
        )
        method = rng.choice(("GET", "GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "BREW"))
        request = Request(method, f"{path}?{query}", list(headers.items()), rng.choice((b"", b"{}", b"\xff")))
        with rig.client.pool.submit(request) as stream:
            await stream.response()
            assert stream.status != 500, (request, await stream.read_all())
    assert rig.client.pool.dialled == 1
