import asyncio
import time
from datetime import UTC, datetime

import pytest

from kubejam_base.errors import BadInput, CannotRun
from kubejam_wire.kube import plugin as plugin_module
from kubejam_wire.kube.client import ApiError
from kubejam_wire.kube.kubeconfig import load_access
from tests.kubeconfigs.outside import V1, ExecPlugin, whoami, write
from tests.waiting import eventually


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(plugin_module, "_SHORTEST_PAUSE", 0.01)
    plugin = ExecPlugin(tmp_path)
    yield plugin
    plugin.held.unlink(missing_ok=True)


@pytest.fixture
def skip(monkeypatch):
    """Moves the wall clock on."""
    return lambda seconds: monkeypatch.setattr(time, "time", lambda now=time.time: now() + seconds)


def in_an_hour():
    return datetime.fromtimestamp(time.time() + 3600, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def test_it_runs_once_with_its_arguments_and_environment(gate, plugin):
    plugin.gives(token="a", expirationTimestamp=None)
    client = await gate.client(
        user=plugin.user(args=["a b", "$c"], env=[{"name": "GREETING", "value": "hi"}])
    )
    assert [await whoami(client) for _ in range(3)] == ["a"] * 3
    assert plugin.words == ["hi", "a b", "$c"]
    assert plugin.runs == [{"kind": "ExecCredential", "apiVersion": V1, "spec": {"interactive": False}}]


async def test_it_is_told_of_the_cluster_if_it_asks(gate, plugin):
    plugin.gives(token="a")
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
    await gate.client({"extensions": extensions}, plugin.user(provideClusterInfo=True))
    cluster = plugin.runs[0]["spec"]["cluster"]
    assert (cluster["server"], cluster["config"]) == (f"https://127.0.0.1:{gate.port}", {"audience": "x"})


async def test_shortly_before_expiry_it_is_renewed_and_no_request_waits_for_it(gate, plugin, skip):
    plugin.gives(token="a", expirationTimestamp=in_an_hour())
    client = await gate.client(user=plugin.user())
    gate.admitted.add("b")
    plugin.gives(token="b")
    plugin.held.touch()
    skip(3545)
    assert await whoami(client) == "a"
    await eventually(lambda: len(plugin.runs) == 2)
    assert await whoami(client) == "a"
    plugin.held.unlink()

    async def renewed():
        return await whoami(client) == "b"

    await eventually(renewed)
    assert len(plugin.runs) == 2


async def test_an_expired_token_is_never_sent(gate, plugin, skip):
    plugin.gives(token="old", expirationTimestamp=in_an_hour())
    client = await gate.client(user=plugin.user())
    plugin.gives(token="a")
    skip(3601)
    await whoami(client)
    assert gate.seen == ["a"]


async def test_requests_that_are_refused_together_share_one_run_even_if_one_gives_up(gate, plugin):
    plugin.gives(token="revoked")
    client = await gate.client(user=plugin.user())
    plugin.gives(token="a")
    plugin.held.touch()
    first, *others = [asyncio.create_task(whoami(client)) for _ in range(20)]
    await eventually(lambda: len(plugin.runs) == 2)
    first.cancel()
    plugin.held.unlink()
    assert await asyncio.gather(*others) == ["a"] * 19
    assert len(plugin.runs) == 2


async def test_a_new_certificate_gets_a_new_connection_and_open_watches_go_on(gate, plugin):
    gate.admitted = {"old"}
    plugin.gives(gate.authority.client_identity("old"))
    client = await gate.client(user=plugin.user())
    watch = await client.watch("/", {})
    gate.admitted = {"new"}
    plugin.gives(gate.authority.client_identity("new"))
    assert await whoami(client) == "new"
    gate.watches[0].write(b"still here")
    assert await watch.read() == b"still here"
    watch.cancel()
    assert (client.pool.dialled, len(client.pool.connections)) == (2, 1)


async def test_a_failed_renewal_is_logged_and_tried_again(gate, plugin, caplog):
    plugin.gives(token="revoked")
    client = await gate.client(user=plugin.user())
    plugin.answer.unlink()
    with pytest.raises(ApiError, match="401"):
        await whoami(client)
    assert "failed with status 1" in caplog.text
    plugin.gives(token="a")

    async def recovered():
        return await asyncio.gather(whoami(client), return_exceptions=True) == ["a"]

    await eventually(recovered)


async def test_a_token_in_the_file_comes_before_the_plugin(gate, plugin):
    assert await whoami(await gate.client(user=plugin.user() | {"token": "a"})) == "a"


@pytest.mark.parametrize(
    ("spec", "status", "error", "message"),
    [
        ({"command": "./gone", "installHint": "Get\nit."}, {}, CannotRun, "gone was not found. Get it"),
        ({"command": "./config"}, {}, CannotRun, "cannot be run: Permission denied"),
        ({"command": "false"}, {}, CannotRun, "false failed with status 1"),
        ({"command": "echo", "args": ["secret"]}, {}, CannotRun, "printed no ExecCredential"),
        ({}, {}, CannotRun, "neither a token nor a client certificate"),
        ({}, {"token": "secret\nx"}, CannotRun, "characters that a header cannot carry"),
        ({}, {"clientKeyData": "secret"}, CannotRun, "not a PEM pair"),
        ({}, {"token": "secret", "expirationTimestamp": "soon"}, CannotRun, "expirationTimestamp"),
        ({"apiVersion": f"{V1}beta1"}, {"token": "secret"}, CannotRun, "the kubeconfig asks for .*v1beta1"),
        ({"apiVersion": f"{V1}alpha1"}, {}, BadInput, "apiVersion must be"),
        ({"args": "x"}, {}, BadInput, 'user "a": exec: .*args'),
    ],
)
def test_a_plugin_that_cannot_serve_is_named_and_its_output_is_not(
    plugin, tmp_path, spec, status, error, message
):
    plugin.gives(**status)
    with pytest.raises(error, match=message) as raised:
        load_access(write(tmp_path / "config", user=plugin.user(**spec)))
    assert "secret" not in str(raised.value)
