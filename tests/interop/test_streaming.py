"""Logs, exec, attach, port-forward and proxy, through kubectl and the Python clients."""

import asyncio
import json
import os
import re
import socket
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import pytest

from tests.interop.programs import program
from tests.streaming.site import ECHO, POD, UNNAMED, Site
from tests.waiting import eventually

pytestmark = pytest.mark.interop

PAYLOAD = os.urandom(1 << 20)


@pytest.fixture
async def site(stack, tmp_path):
    site = await Site.start(stack)
    site.config = site.kubeconfig(tmp_path)
    site.home = tmp_path
    return site


@asynccontextmanager
async def kubectl(site, line, websockets=True):
    switches = {
        f"KUBECTL_{name}_WEBSOCKETS": str(websockets).lower() for name in ("REMOTE_COMMAND", "PORT_FORWARD")
    }
    env = {"KUBECONFIG": site.config, "HOME": str(site.home), **switches}
    command = (program("kubernetes", "kubectl"), *line.split())
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def run(site, line, stdin=b"", **options):
    async with kubectl(site, line, **options) as process:
        return *await process.communicate(stdin), process.returncode


def upgrades(site):
    """Return the method of each open session. kubectl uses GET for a WebSocket, and POST for SPDY."""
    links = site.rig.server.listener.links
    return [each.method for link in links for each in link.http.exchanges.values() if each.status == 101]


async def test_kubectl_logs_and_proxy(site):
    async with kubectl(site, "logs -f a --tail=1") as process:
        assert await process.stdout.readline() == b"three\n"
        site.run.write("four")
        assert await process.stdout.readline() == b"four\n"
        assert json.loads((await run(site, f"get --raw {POD}/proxy/x"))[0])["target"] == "/x"
        await site.rig.delete("pods", "a")
        assert await process.wait() == 0


@pytest.mark.parametrize("websockets", [True, False])
async def test_kubectl_exec_and_attach(site, websockets):
    assert await run(site, "exec -i a -- cat", PAYLOAD, websockets=websockets) == (PAYLOAD, b"", 0)
    failure = await run(site, "exec -i a -- fail", PAYLOAD * 4, websockets=websockets)
    assert (failure[1].startswith(b"no\n"), failure[2]) == (True, 3), failure
    async with kubectl(site, "attach a", websockets) as process:
        await eventually(lambda: site.run._listeners and upgrades(site))
        assert upgrades(site) == ["GET" if websockets else "POST"]
        site.run.write("four")
        await site.rig.delete("pods", "a")
        assert ((await process.communicate())[0], process.returncode) == (b"four\n", 0)


@pytest.mark.parametrize("websockets", [True, False])
async def test_kubectl_port_forward(site, websockets):
    async def echo(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(PAYLOAD)
        writer.write_eof()
        try:
            return await reader.read()
        finally:
            writer.close()

    async with kubectl(site, f"port-forward a --address=127.0.0.1 :{ECHO} :{UNNAMED}", websockets) as process:
        served, unnamed = [
            int(re.search(rb":(\d+) ->", await process.stdout.readline())[1]) for _ in range(2)
        ]
        assert upgrades(site) == ["GET" if websockets else "POST"]
        assert await asyncio.gather(*(echo(served) for _ in range(3))) == [b"hi " + PAYLOAD + b" bye"] * 3
        _, writer = await asyncio.open_connection("127.0.0.1", unnamed)
        assert b"no behaviour rule gives port 9" in await process.stderr.readline()
        writer.close()


# The clients leave some of their own sockets to the garbage collector.
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
class TestPythonClients:
    async def test_kubernetes(self, site):
        from kubernetes import client, config, stream

        def use():
            core = client.CoreV1Api(config.new_client_from_config(site.config))
            options = {"stdout": True, "stderr": True, "_preload_content": False}
            assert (
                stream.stream(
                    core.connect_get_namespaced_pod_exec, "a", "default", command=["greet"], stdout=True
                )
                == "hello\n"
            )
            session = stream.stream(
                core.connect_get_namespaced_pod_exec, "a", "default", command=["fail"], **options
            )
            session.run_forever(timeout=20)
            assert (session.read_stderr(), session.returncode) == ("no\n", 3)
            session = stream.stream(
                core.connect_get_namespaced_pod_exec, "a", "default", command=["cat"], stdin=True, **options
            )
            session.write_stdin("typed\n")
            assert session.readline_stdout(timeout=20) == "typed"
            session.close()
            forward = stream.portforward(
                core.connect_get_namespaced_pod_portforward, "a", "default", ports=str(ECHO)
            )
            echo = forward.socket(ECHO)
            echo.settimeout(20)
            assert echo.recv(3) == b"hi "
            echo.sendall(b"ping")
            assert echo.recv(4) == b"ping"
            forward.close()

        await asyncio.to_thread(use)

    async def test_kubernetes_asyncio(self, site):
        from kubernetes_asyncio import client, config, stream

        settings = client.Configuration()
        await config.load_kube_config(site.config, client_configuration=settings)
        async with stream.WsApiClient(settings) as api:
            core = client.CoreV1Api(api)
            assert (
                await core.connect_get_namespaced_pod_exec("a", "default", command=["greet"], stdout=True)
                == "hello\n"
            )
            opening = core.connect_get_namespaced_pod_portforward(
                "a", "default", ports=ECHO, _preload_content=False
            )
            async with await opening as websocket:
                assert [await websocket.receive_bytes() for _ in range(3)] == [b"\0\7\0", b"\1\7\0", b"\0hi "]
                await websocket.send_bytes(b"\0ping")
                assert await websocket.receive_bytes() == b"\0ping"

    async def test_kr8s(self, site):
        import kr8s.asyncio

        api = await kr8s.asyncio.api(kubeconfig=site.config)
        pod = await kr8s.asyncio.objects.Pod.get("a", api=api)
        assert (await pod.exec(["greet"])).stdout == b"hello\n"
        assert (await pod.exec(["fail"], check=False)).returncode == 3
        assert [line async for line in pod.logs()] == ["one", "two", "three"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        async with pod.portforward(ECHO, local_port=port):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"ping")
            assert await reader.readexactly(7) == b"hi ping"
            writer.close()
            await eventually(lambda: not site.echoing)
        await api._session.aclose()

    async def test_lightkube(self, site):
        from lightkube import AsyncClient, KubeConfig

        async with AsyncClient(KubeConfig.from_file(site.config)) as client:
            failure = await client.exec("a", command="fail", stderr=True)
            assert (failure.stderr, failure.exit_code) == ("no\n", 3)
            assert (await client.exec("a", command="cat", stdin="typed", stdout=True)).stdout == "typed"
            assert [line async for line in client.log("a", tail_lines=1)] == ["three\n"]
