"""The requests that operators and kubelets make most, for `benchmarks.cost`."""

import asyncio
from contextlib import suppress
from itertools import count

from benchmarks.filling import CORE, DEFINITIONS
from tests.contract.widgets import crd, crd_version
from tests.objects import container, manifest, pod

PROTOBUF = "application/vnd.kubernetes.protobuf"

_WIDGETS = "/apis/example.com/v1/namespaces/default/widgets"
_SPEC = {
    "type": "object",
    "properties": {
        "least": {"type": "integer"},
        "most": {"type": "integer"},
        "hosts": {"type": "array", "maxItems": 10, "items": {"type": "string", "maxLength": 100}},
    },
    "x-kubernetes-validations": [
        {"rule": "self.least <= self.most"},
        {"rule": "self.hosts.all(host, host.endsWith('.example.com'))"},
    ],
}


class Operations:
    """Each write goes to the next pod in turn, and changes it."""

    def __init__(self, connection, pods):
        self._ask = connection.ask
        self._pods = pods
        self._serials = count()

    async def define_widgets(self):
        version = crd_version(schema={"type": "object", "properties": {"spec": _SPEC}})
        await self._ask("POST", DEFINITIONS, crd("example.com", version))
        while True:
            with suppress(RuntimeError):  # The resource is not served yet.
                return await self.create_widget()
            await asyncio.sleep(0.1)

    def create_widget(self):
        spec = {"least": 1, "most": 3, "hosts": ["a.example.com", "b.example.com"]}
        widget = manifest("example.com/v1", "Widget", f"widget-{next(self._serials)}", spec=spec)
        return self._ask("POST", _WIDGETS, widget)

    def apply_pod(self):
        """No scheduler takes the pod, so that both servers only store it."""
        serial, name = self._next_pod()
        resources = {"requests": {"cpu": "100m", "memory": "64Mi"}}
        main = container(
            ports=[{"containerPort": 80}], env=[{"name": "A", "value": "1"}], resources=resources
        )
        config = pod(name, {"labels": {"serial": serial}}, containers=[main], schedulerName="none")
        path = f"{CORE}/pods/{name}?fieldManager=benchmark"
        return self._ask("PATCH", path, config, content_type="application/apply-patch+yaml")

    def patch_status(self):
        serial, name = self._next_pod()
        patch = {"status": {"conditions": [{"type": "Ready", "status": "False", "message": serial}]}}
        path = f"{CORE}/pods/{name}/status"
        return self._ask("PATCH", path, patch, content_type="application/strategic-merge-patch+json")

    def list_pods(self, accept="application/json", query=""):
        return self._ask("GET", f"{CORE}/pods{query}", accept=accept)

    def _next_pod(self):
        serial = next(self._serials)
        return str(serial), f"pod-{serial % self._pods}"
