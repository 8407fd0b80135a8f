"""Faults as the official Python client and kubectl meet them."""

import importlib
import json
import time

import pytest

from tests.clients import Credentials
from tests.commands import KUBEJAM, Serve
from tests.interop.conftest import Shell
from tests.objects import configmap

pytestmark = pytest.mark.interop

MAPS = {"resource": "configmaps"}


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    with Serve(tmp_path_factory.mktemp("faults"), "--nodes", "0", "--controllers", "none") as running:
        Shell(running).kubectl("create", objects=configmap("a", {"greeting": "こんにちは"}))
        yield running
        assert "internal error" not in running.output


@pytest.fixture
def shell(serve):
    return Shell(serve)


@pytest.fixture
def control(serve):
    with Credentials(serve.kubeconfig).client() as client:
        client.base_url = client.base_url.join("/kubejam/v1/")
        client.delete("faults").raise_for_status()
        client.delete("journal").raise_for_status()
        yield client


@pytest.fixture
def add(control):
    return lambda fault, **keys: control.post("faults", json={"fault": fault, **keys}).raise_for_status()


@pytest.fixture
def official(serve):
    """The package, and its CoreV1Api."""
    package = importlib.import_module("kubernetes")
    with package.config.new_client_from_config(str(serve.kubeconfig)) as api:
        yield package, package.client.CoreV1Api(api)


def events(official, **options):
    package, core = official
    return package.watch.Watch().stream(
        core.list_namespaced_config_map, "default", timeout_seconds=1, **options
    )


def test_kubectl_waits_as_retry_after_says(shell, control):
    rule = {"fault": "respond", "match": MAPS, "times": 2, "status": 429, "headers": {"Retry-After": "1"}}
    shell.run(KUBEJAM, "fault", "add", "-", stdin=json.dumps(rule))
    assert "configmap/a" in shell.kubectl("get configmaps -o name")
    entries = control.get("journal", params=MAPS).json()["items"]
    assert [entry["status"] for entry in entries] == [429, 429, 200]
    assert entries[2]["time"] - entries[0]["time"] >= 2


def test_kubectl_sends_a_create_again_after_a_goaway_but_not_after_a_lost_reply(shell, add, control):
    add("goaway", match={"verb": "create"}, last_stream="previous", times=1)
    assert "created" in shell.kubectl("create secret generic refused")
    shell.kubectl("create --raw /kubejam/v1/faults", objects={"fault": "lost_reply", "times": 1})
    assert "EOF" in shell.kubectl("create secret generic lost", code=1)
    assert [entry["status"] for entry in control.get("journal?verb=create").json()["items"]] == [0, 201, 201]


def test_kubectl_works_around_a_broken_group_and_notices_a_cut_list(shell, add):
    add("respond", match={"group": "batch"}, status=503, body="service unavailable")
    assert "unable to handle the request" in shell.kubectl("get --raw /apis/batch/v1", code=1)
    assert "configmap/a" in shell.kubectl("get configmaps -o name")
    add("disconnect", match=MAPS, after_bytes=50)
    assert "unexpected EOF" in shell.kubectl("get configmaps", code=1)


def test_the_official_client_outwaits_timeout_seconds_on_a_silent_watch(official, add):
    add("delay", match={"verb": "watch"}, after_events=1)
    stream, started = events(official, _request_timeout=1.5), time.monotonic()
    assert next(stream)["type"] == "ADDED"
    with pytest.raises(Exception, match="Read timed out"):
        next(stream)
    assert time.monotonic() - started >= 1.5


@pytest.mark.parametrize("form", ["event", "status"])
def test_the_official_client_raises_410(official, add, form):
    add("expire_watch", form=form)
    with pytest.raises(official[0].client.ApiException) as raised:
        next(events(official))
    assert raised.value.status == 410


def test_the_official_client_takes_an_empty_200_for_the_end(official, add):
    add("expire_watch", form="empty")
    assert list(events(official)) == []


def test_the_official_client_joins_a_split_character(official, add):
    add("rechunk")
    stream = events(official)
    assert next(stream)["object"].data == {"greeting": "こんにちは"}
    stream.close()


def test_a_rotation_locks_out_a_client_that_read_its_token_once(official, shell, add):
    add("rotate_token")
    with pytest.raises(official[0].client.ApiException, match="401"):
        official[1].list_namespace()
    assert "namespace/default" in shell.kubectl("get namespaces -o name")
