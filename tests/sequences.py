"""Seeded sequences of API requests, valid and not, over a few names so that they collide."""

import random
from copy import deepcopy
from typing import NamedTuple

from tests.contract.probe import HOLD, JSON, TABLE
from tests.objects import container, job, manifest, workload

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"


class Choice(tuple):
    """One of these."""


class Some(list):
    """A few of these, in any order."""


class Maybe(NamedTuple):
    value: object
    chance: float = 0.35


def one_of(*values):
    return Choice(values)


def rarely(value):
    return Maybe(value, 0.03)


def mostly(usual, *unusual):
    return Choice([usual] * 25 + list(unusual))


def draw(rng, pattern):
    if isinstance(pattern, Choice):
        return draw(rng, rng.choice(pattern))
    if isinstance(pattern, Some):
        return [draw(rng, item) for item in rng.sample(pattern, rng.randint(1, len(pattern)))]
    if isinstance(pattern, list):
        return [draw(rng, item) for item in pattern]
    if not isinstance(pattern, dict):
        return pattern
    kept = {k: v for k, v in pattern.items() if not isinstance(v, Maybe) or rng.random() < v.chance}
    return {k: draw(rng, v.value if isinstance(v, Maybe) else v) for k, v in kept.items()}


DIGIT = one_of("1", "2")
PAIRS = {"x": Maybe(DIGIT, 0.6), "y": Maybe(DIGIT), "not a key": rarely("1")}
META = {
    "labels": Maybe(PAIRS),
    "annotations": Maybe(PAIRS),
    "finalizers": Maybe(Some([HOLD, "example.com/other"]), 0.1),
}


def containers(name):
    return container(
        name,
        image=one_of("app:1", "app:2", "app"),
        args=Maybe(Some(["-a", "-b"]), 0.2),
        env=Maybe(Some([{"name": key, "value": DIGIT} for key in "ABC"])),
        ports=Maybe(Some([{"containerPort": 80}, {"containerPort": mostly(53, 0), "protocol": "UDP"}]), 0.2),
        resources=Maybe(
            {
                "limits": Maybe(
                    {"cpu": one_of("1", "1000m", 0.5, "0.1m"), "memory": one_of("1Gi", "1024Mi")}, 0.8
                )
            },
            0.2,
        ),
        readinessProbe=Maybe({"httpGet": {"port": one_of(80, "web")}}, 0.1),
        volumeMounts=rarely([{"name": "v", "mountPath": "/v"}]),
        typo=rarely(1),
    )


POD_SPEC = {
    "containers": Some([containers(name) for name in ("x", "y", "z")]),
    "automountServiceAccountToken": False,
    "nodeSelector": Maybe({"x": DIGIT}, 0.15),
    "volumes": Maybe(Some([{"name": "v"}, {"name": "w", "configMap": {"name": "c"}}]), 0.15),
    "tolerations": Maybe([{"key": "k", "operator": mostly("Exists", "Near")}], 0.1),
    "terminationGracePeriodSeconds": Maybe(one_of(0, 5), 0.1),
}
CONDITIONS = Some([{"type": kind, "status": one_of("True", "False")} for kind in ("One", "Two")])
AMOUNT = one_of(0, 1, "50%")


def templated(kind, **spec):
    base = workload(kind, minReadySeconds=Maybe(mostly(5, -1), 0.1), **spec)
    base["spec"]["template"]["spec"] = POD_SPEC
    base["spec"]["selector"] = {"matchLabels": {"app": mostly("a", "b")}}
    return base | {"status": Maybe({"collisionCount": 1} if kind != "ReplicaSet" else {"replicas": 1})}


REPLICAS = Maybe(mostly(one_of(0, 1, 3), -1), 0.6)
JOB_SPEC = job(
    parallelism=Maybe(one_of(1, 2)), completions=Maybe(3, 0.2), suspend=Maybe(one_of(True, False))
)["spec"]
KINDS = {
    "configmaps": manifest("v1", "ConfigMap", "", data=Maybe(PAIRS, 0.9), immutable=rarely(True)),
    "secrets": manifest(
        "v1",
        "Secret",
        "",
        data=Maybe({"x": Maybe(one_of("MQ==", "Mg=="), 0.8)}, 0.7),
        stringData=Maybe({"y": DIGIT}),
        type=Maybe(mostly("Opaque", "kubernetes.io/tls", "example.com/own")),
    ),
    "pods": manifest(
        "v1",
        "Pod",
        "",
        spec=POD_SPEC
        | {"nodeName": Maybe("n"), "containers": one_of([container("x")], POD_SPEC["containers"])},
        status=Maybe({"phase": one_of("Running", "Succeeded"), "conditions": Maybe(CONDITIONS)}),
    ),
    "services": manifest(
        "v1",
        "Service",
        "",
        spec={
            "type": Maybe(one_of("ClusterIP", "NodePort", "LoadBalancer")),
            "selector": Maybe({"x": DIGIT, "y": Maybe("1")}),
            "sessionAffinity": Maybe(one_of("ClientIP", "None"), 0.15),
            "ports": Some(
                [
                    {"name": mostly(f"p{n}", ""), "port": n, "targetPort": Maybe(one_of(8, "web"))}
                    for n in (80, 81)
                ]
            ),
        },
    ),
    "deployments": templated(
        "Deployment",
        replicas=REPLICAS,
        strategy=Maybe(
            one_of(
                {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": AMOUNT, "maxUnavailable": Maybe(AMOUNT)}}
            ),
            0.2,
        ),
    ),
    "replicasets": templated("ReplicaSet", replicas=REPLICAS),
    "daemonsets": templated(
        "DaemonSet", updateStrategy=Maybe({"type": one_of("OnDelete", "RollingUpdate")}, 0.2)
    ),
    "statefulsets": templated("StatefulSet", replicas=REPLICAS, serviceName=mostly("s", "t")),
    "jobs": manifest("batch/v1", "Job", "", spec=JOB_SPEC),
    "cronjobs": manifest(
        "batch/v1",
        "CronJob",
        "",
        spec={
            "schedule": mostly(one_of("@daily", "*/5 * * * mon"), "61 * * * *"),
            "jobTemplate": {"spec": JOB_SPEC},
        },
    ),
    "leases": manifest(
        "coordination.k8s.io/v1",
        "Lease",
        "",
        spec={"holderIdentity": Maybe(DIGIT, 0.7), "leaseDurationSeconds": Maybe(mostly(15, 0))},
    ),
    "widgets": manifest(
        "shared.example.com/v1",
        "Widget",
        "",
        spec={
            "size": Maybe(mostly(one_of(0, 1, 2), -1), 0.95),
            "color": Maybe(mostly(one_of("red", "blue"), "green")),
            "extra": Maybe({"a": Maybe({"b": DIGIT}), "c": Some([1, 2])}),
            "ports": Maybe(Some([{"name": name, "port": Maybe(one_of(1, "web"))} for name in "pq"])),
            "typo": rarely(1),
        },
        status=Maybe({"size": one_of(1, 2)}),
    ),
}
SCALABLE = ("deployments", "replicasets", "statefulsets", "widgets")
WITH_STATUS = (*SCALABLE, "pods", "daemonsets")


class Step(NamedTuple):
    method: str
    suffix: str
    body: object = None
    options: dict = {}
    version: str | None = None
    """Which resourceVersion to put in the body: the object's "current" one, or a "stale" one."""


def steps(seed, plural, count):
    rng = random.Random(f"{seed}/{plural}")
    for _ in range(count):
        name = rng.choice("aab")
        obj = draw(rng, KINDS[plural] | {"metadata": META | {"name": name}})
        params = draw(
            rng,
            {
                "fieldManager": one_of("one", "two", "three"),
                "dryRun": Maybe("All", 0.05),
                "fieldValidation": Maybe("Strict", 0.2),
            },
        )
        path = f"/{name}/status" if plural in WITH_STATUS and rng.random() < 0.15 else f"/{name}"
        yield deepcopy(rng.choice(_OPERATIONS)(rng, plural, path, obj, params))


def _create(rng, plural, path, obj, params):
    return Step("POST", "", obj, params)


def _replace(rng, plural, path, obj, params):
    return Step("PUT", path, obj, params, rng.choice(["current", "current", "stale", None]))


def _apply(rng, plural, path, obj, params):
    force = {"force": "true"} if rng.random() < 0.4 else {}
    if "spec" in obj and rng.random() < 0.3:
        obj["spec"] = _part(rng, obj["spec"])
    return Step("PATCH", path, obj, params | force | {"ctype": APPLY})


def _part(rng, value, nulls=False):
    if not isinstance(value, dict):
        return value
    kept = {key: _part(rng, item, nulls) for key, item in value.items() if rng.random() < 0.6}
    kept = {key: item for key, item in kept.items() if item != {}}
    return {key: None if nulls and rng.random() < 0.1 else item for key, item in kept.items()}


def _merge(rng, plural, path, obj, params):
    del obj["apiVersion"], obj["kind"], obj["metadata"]["name"]
    patch = {key: _part(rng, value, nulls=True) for key, value in obj.items()}
    return Step("PATCH", path, patch, params | {"ctype": rng.choice([MERGE, STRATEGIC])})


def _json_patch(rng, plural, path, obj, params):
    operations = Some(
        [
            {"op": "add", "path": "/metadata/labels", "value": {"x": DIGIT}},
            {"op": one_of("remove", "add"), "path": "/metadata/finalizers", "value": []},
            {"op": "test", "path": "/metadata/name", "value": mostly(obj["metadata"]["name"], "z")},
        ]
    )
    return Step("PATCH", path, draw(rng, operations), params | {"ctype": JSON_PATCH})


def _scale(rng, plural, path, obj, params):
    if plural not in SCALABLE:
        return _apply(rng, plural, path, obj, params)
    # A dry run, since the real server duplicates and loses managedFields entries on a scale.
    patch, params = {"spec": {"replicas": rng.choice([0, 1, 2])}}, params | {"dryRun": "All"}
    return Step("PATCH", f"/{obj['metadata']['name']}/scale", patch, params | {"ctype": MERGE})


def _delete(rng, plural, path, obj, params):
    policy = mostly("Background", "Foreground", "Orphan")
    options = draw(
        rng, {"propagationPolicy": Maybe(policy, 0.9), "gracePeriodSeconds": Maybe(one_of(0, 10), 0.6)}
    )
    return Step("DELETE", f"/{obj['metadata']['name']}", options)


def _list(rng, plural, path, obj, params):
    query = {
        "labelSelector": Maybe(one_of("x=1", "x!=1", "!y", "x in (1,2),y")),
        "fieldSelector": Maybe("metadata.name!=a", 0.2),
        "limit": Maybe(1),
        "accept": one_of(JSON, TABLE),
    }
    return Step("GET", "", None, draw(rng, query))


_OPERATIONS = [
    _create,
    _create,
    _replace,
    _apply,
    _apply,
    _apply,
    _merge,
    _merge,
    _json_patch,
    _scale,
    _delete,
    _list,
]
