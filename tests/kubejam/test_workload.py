import json

import pytest
import yaml

from kubejam.stage.workload import count_work, create_workload, load_template
from kubejam_base.errors import BadInput
from tests.objects import configmap, job, manifest, names, pod

OBJECTS = [configmap("c-%JOB_ID%", {"id": "%JOB_ID%"}), job("j-%JOB_ID%")]
DOCUMENTS = "# note\n---\n---\n" + yaml.safe_dump_all(OBJECTS) + "---\n# the end\n"
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        path = tmp_path / "t.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_template(path)

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        DOCUMENTS,
        DOCUMENTS.replace("'%JOB_ID%'", "%JOB_ID%"),
        DOCUMENTS.replace("\n", "\r\n").encode("utf-8-sig"),
        DOCUMENTS.encode("utf-16"),
        yaml.safe_dump(LIST),
        json.dumps(LIST, indent="\t"),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
    ],
)
def test_a_template_reads_the_same_however_it_was_saved(load, content):
    assert [manifest.obj for manifest in load(content)] == OBJECTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "t.yaml holds no Job or Pod"),
        ("\n" + yaml.safe_dump(job("same")), "t.yaml, line 2: put %JOB_ID% in the Job's name"),
        ("---\n---\njust words", "t.yaml, line 3: this is not a Kubernetes object"),
        ("kind: List\nitems:\n- {kind: Job}\n", "t.yaml, line 3: the object has no apiVersion"),
        ("apiVersion: v1\nkind: Pod\n", "line 1: the Pod has no metadata.name"),
        (yaml.safe_dump(job() | {"apiVersion": "v1"}), "write apiVersion: batch/v1 and kind: Job"),
        ("a: 1\nb: !!int x-%JOB_ID%", "line 2: .*x-%JOB_ID%"),
    ],
)
def test_a_template_that_cannot_work_is_refused(load, content, message):
    with pytest.raises(BadInput, match=message):
        load(content)


async def test_shared_objects_and_namespaces_are_created_once(load, start_rig):
    rig = await start_rig(controllers=())
    objects = [
        pod("p-%JOB_ID%", {"namespace": "own-%JOB_ID%"}, restartPolicy="Never"),
        pod("a-helper-that-never-finishes"),
        configmap("shared", namespace="team"),
        configmap("c-%JOB_ID%", namespace="team", resourceVersion="7"),
        manifest("v1", "Namespace", "team", {"labels": {"from": "the-file"}}),
    ]
    template = load(yaml.safe_dump_all(objects))
    await create_workload(rig.client, template, 2)
    assert count_work(template, 2) == 2
    assert names(await rig.client.get("/api/v1/configmaps")) == ["c-1", "c-2", "shared"]
    assert names(await rig.client.get("/api/v1/namespaces/own-2/pods")) == ["p-2"]
    assert (await rig.get("namespaces", "team"))["metadata"]["labels"]["from"] == "the-file"


async def test_what_every_namespace_has_is_merged_into(load, rig):
    account = manifest("v1", "ServiceAccount", "default", imagePullSecrets=[{"name": "pull"}])
    await create_workload(rig.client, load(yaml.safe_dump_all([account, *OBJECTS])), 1)
    assert (await rig.get("serviceaccounts", "default"))["imagePullSecrets"] == [{"name": "pull"}]
