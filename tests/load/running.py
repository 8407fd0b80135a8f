"""`kubejam load` on a profile that is given as keywords, and what it leaves."""

import json
import tempfile
from pathlib import Path

from tests.commands import KUBEJAM, Background

FIRST_RELEASE = Path(__file__).parents[1] / "data" / "load-result-0.1.0.json"
GETS = [{"verb": "get", "resource": "configmaps", "rate": 50}]
WIDGETS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.load.example"},
    "spec": {
        "group": "load.example",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}
_CORE = ("namespaces", "nodes", "pods", "configmaps", "secrets", "events", "serviceaccounts")
_COLLECTIONS = (
    *(f"/api/v1/{plural}" for plural in _CORE),
    *(f"/apis/rbac.authorization.k8s.io/v1/{c}role{b}s" for c in ("", "cluster") for b in ("", "binding")),
    "/apis/coordination.k8s.io/v1/leases",
    "/apis/storage.k8s.io/v1/csinodes",
    "/apis/apps/v1/deployments",
    "/apis/batch/v1/jobs",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
)


class Load(Background):
    def __init__(self, kubeconfig, *flags, text=None, **profile):
        self._folder = tempfile.TemporaryDirectory()
        self.out = Path(self._folder.name)
        (self.out / "profile.yaml").write_text(text or json.dumps({"format": 1, **profile}))
        command = KUBEJAM, "load", self.out / "profile.yaml", "--kubeconfig", kubeconfig, "--out", self.out
        super().__init__(*command, "--yes", *flags)

    def __exit__(self, *_):
        super().__exit__()
        self._folder.cleanup()

    @property
    def result(self):
        assert (self.out / "result.json").exists(), self.output
        return json.loads((self.out / "result.json").read_text())

    @property
    def run(self):
        self.wait_for_text("and delete it at the end")
        return self.output.partition("kubejam/run=")[2].partition(",")[0]

    def wait_until_running(self):
        self.wait_for_text("\nrunning")

    def finish(self):
        """The exit code and the result."""
        code = self.process.wait(100)
        assert "Traceback" not in self.output and "internal error" not in self.output, self.output
        return code, self.result


def load(kubeconfig, *flags, **profile):
    with Load(kubeconfig, *flags, **profile) as run:
        return run.finish()


def operation(result, verb, resource, source="requests", variant=""):
    rows = result["measured"]["operations"]
    wanted = source, verb, resource, variant
    return next(
        row for row in rows if (row["source"], row["verb"], row["resource"], row["variant"]) == wanted
    )


def leftovers(http, selector="kubejam/run"):
    lists = (
        http.get(path, params={"labelSelector": selector}).raise_for_status().json() for path in _COLLECTIONS
    )
    return [f"{each['kind'][:-4]}/{item['metadata']['name']}" for each in lists for item in each["items"]]
