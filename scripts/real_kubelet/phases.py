"""Takes a kubelet through the four phases. They have fixed lengths, so heartbeats count alike for all.

- Start-up counts from the kubelet's first request.
- While it is idle, nothing changes in the cluster.
- A pod that mounts a ConfigMap, a Secret and a token then runs, and is deleted after 12 s.
- The apiserver is killed, and starts again 10 s later, so that one renewal of the Lease fails.

A request that is refused a connection reaches no server, so it is not counted.
"""

import tempfile
import time

from scripts.real_kubelet import audit
from scripts.real_kubelet.kubelets import start_kubelet
from scripts.real_kubelet.processes import rest_until, wait_for
from scripts.real_kubelet.server import Server, write

PHASES = {"start-up": 15, "idle": 60, "pod": 30, "restart": 60}
POD_LIFE = 12
DOWNTIME = 10
DEFAULT = "/api/v1/namespaces/default"


def pod_on(node):
    volumes = {
        "settings": {"configMap": {"name": "settings"}},
        "password": {"secret": {"secretName": "password"}},
        "token": {
            "projected": {"sources": [{"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}]}
        },
    }
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in volumes]
    return {
        "metadata": {"name": "one"},
        "spec": {
            "nodeName": node,
            "serviceAccountName": "default",
            "tolerations": [{"key": "kubejam/fake", "operator": "Exists"}],
            "containers": [{"name": "main", "image": "app:1", "volumeMounts": mounts}],
            "volumes": [{"name": name, **source} for name, source in volumes.items()],
        },
    }


def measure(program):
    """Write the counts to counts.json. This must run inside the confinement."""
    tempfile.tempdir = None  # The folder that tempfile chose outside the confinement is read-only here.
    with Server() as server:
        # The real kubelet's figures for the first three phases were taken without the watch cache.
        server.start("--watch-cache=false")
        server.wait_for_namespaces()
        server.call("POST", f"{DEFAULT}/configmaps", {"metadata": {"name": "settings"}, "data": {"a": "b"}})
        server.call(
            "POST", f"{DEFAULT}/secrets", {"metadata": {"name": "password"}, "stringData": {"a": "b"}}
        )

        start_kubelet(program, server)
        began = audit.received(wait_for("the kubelet's first request", audit.requests, time.time() + 60)[0])
        ends = {"start-up": began + PHASES["start-up"]}
        node = wait_for("a Ready node", lambda: server.ready("/api/v1/nodes"), ends["start-up"])
        ends["idle"] = ends["start-up"] + PHASES["idle"]
        rest_until(ends["idle"])
        ends["pod"] = run_pod(server, node["metadata"]["name"], ends["idle"])
        ends["restart"] = restart(server)
    write("counts.json", audit.count(began, ends))


def run_pod(server, node, began):
    """Return the time at which the phase ended."""
    end = began + PHASES["pod"]
    server.call("POST", f"{DEFAULT}/pods", pod_on(node))
    wait_for("the pod to run", lambda: server.ready(f"{DEFAULT}/pods"), began + POD_LIFE)
    rest_until(began + POD_LIFE)
    server.call("DELETE", f"{DEFAULT}/pods/one")
    wait_for("the pod to go", lambda: not server.items(f"{DEFAULT}/pods"), end)
    rest_until(end + 0.5)
    return end


def restart(server):
    """Return the time at which the phase ended.

    The server comes back with its watch cache, as a cluster's does. It is the new cache that no longer
    has the versions from which the kubelet watches, and so makes it list again.
    """
    end = time.time() + PHASES["restart"]
    server.stop()
    rest_until(time.time() + DOWNTIME)
    server.start()
    rest_until(end + 0.5)
    server.items("/api/v1/nodes")  # This fails if the server has stopped, which would spoil the count.
    return end
