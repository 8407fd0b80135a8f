"""The same requests leave the same series on kube-apiserver's page and on ours."""

import json

import pytest

from tests.clients import Credentials
from tests.commands import Serve, kubejam
from tests.interop.real_apiserver import real_apiserver
from tests.objects import configmap
from tests.scraping import Page

pytestmark = pytest.mark.interop

PATH = "/api/v1/namespaces/default/configmaps"


def page_after_requests(kubeconfig):
    with Credentials(kubeconfig).client() as http:
        http.post(PATH, json=configmap())
        http.post(f"{PATH}?dryRun=All", json=configmap("b"))
        for tail in ("", "/a", "/missing", "?fieldSelector=metadata.name%3Da"):
            http.get(PATH + tail)
        http.put(f"{PATH}/a", json=configmap())
        for kind in ("merge-patch+json", "apply-patch+yaml"):
            headers = {"content-type": f"application/{kind}"}
            http.patch(f"{PATH}/a?fieldManager=test", content=json.dumps(configmap()), headers=headers)
        http.delete(f"{PATH}/a")
        http.delete(PATH)
        with http.stream("GET", f"{PATH}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Da"):
            return Page(http.get("/metrics").text)


def test_upstreams_names_have_upstreams_types_labels_and_buckets(tmp_path):
    with real_apiserver(tmp_path) as kubeconfig:
        theirs = page_after_requests(kubeconfig)
        refused = kubejam("top", "--once", "--kubeconfig", kubeconfig)
        assert refused.returncode == 3 and "is not a kubejam server" in refused.stderr
    with Serve(tmp_path, "--nodes", "0") as serve:
        ours = page_after_requests(serve.kubeconfig)

    def series(page, name):
        return {(name, *sorted(sample.labels.items())) for sample in page.select(name)}

    for name, family in ours.families.items():
        if family.samples and not name.startswith("kubejam_") and not name.endswith("_objects"):
            assert family.type == theirs.families[name].type
            assert set(family.samples[0].labels) == set(theirs.families[name].samples[0].labels), name
    for name in ("request_total", "request_duration_seconds_bucket", "longrunning_requests"):
        assert set() < series(ours, f"apiserver_{name}") <= series(theirs, f"apiserver_{name}")
