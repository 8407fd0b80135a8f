"""A server without controllers, stock httpx to meet its faults, and another to control it."""

import asyncio
import json
import ssl

import httpx
import pytest

from kubejam_apiserver.controlplane import ControlPlane
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_wire.kube.client import connect
from tests.objects import configmap
from tests.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
FAULTS = "/kubejam/v1/faults"
WATCHES = {"verb": "watch"}
QUIET = 0.1


class Stage:
    @classmethod
    async def start(cls, stack, protocol):
        stage = cls()
        stage.stack, stage.protocol = stack, protocol
        stage.server = await stack.enter_async_context(
            ControlPlane(ServerSettings(controllers=("none",)), Clock())
        )
        stage.client = await stage.connect("tested")
        stage.admin = await stage.connect("admin", "HTTP/1.1")
        return stage

    async def connect(self, user_agent, protocol=None):
        client = httpx.AsyncClient(
            base_url=self.server.url,
            headers={"authorization": f"Bearer {self.server.token}", "user-agent": user_agent},
            verify=ssl.create_default_context(cadata=self.server.authority.pem),
            http2=(protocol or self.protocol) == "HTTP/2",
            timeout=20,
            trust_env=False,
        )
        return await self.stack.enter_async_context(client)

    async def go_client(self):
        """Ours, whose pool does as Go's."""
        return await self.stack.enter_async_context(connect(self.server.access()))

    async def add(self, fault, **keys):
        response = await self.admin.post(FAULTS, json={"fault": fault, **keys})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    async def fired(self, rule):
        return (await self.admin.get(f"{FAULTS}/{rule}")).json()["fired"]

    async def until_fired(self, rule, times=1):
        await eventually(lambda: self.server.faults.get(rule).fired >= times)

    async def remove(self, rule):
        (await self.admin.delete(f"{FAULTS}/{rule}")).raise_for_status()

    async def journal(self, **filters):
        response = await self.admin.get("/kubejam/v1/journal", params={"user_agent": "tested", **filters})
        return response.raise_for_status().json()["items"]

    async def create(self, *names, **data):
        """Returns the last one's resourceVersion."""
        for name in names:
            response = await self.admin.post(MAPS, json=configmap(name, data))
        return response.raise_for_status().json()["metadata"]["resourceVersion"]

    async def watch(self, client=None, path=MAPS, **params):
        client = client or self.client
        response = await client.send(
            client.build_request("GET", path, params={"watch": "1", **params}), stream=True
        )
        return await self.stack.enter_async_context(Watch(response))


class Watch:
    """A task reads it, so that a test can wait for silence without cancelling httpx."""

    def __init__(self, response):
        self.response, self.chunks, self.error = response, [], None
        self._reading = asyncio.create_task(self._read())

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self._reading.cancel()
        await asyncio.wait([self._reading])
        await self.response.aclose()

    async def _read(self):
        try:
            async for chunk in self.response.aiter_raw():
                self.chunks.append(chunk)
        except httpx.TransportError as error:
            self.error = error

    @property
    def events(self):
        return [json.loads(line) for line in b"".join(self.chunks).split(b"\n")[:-1]]

    @property
    def names(self):
        return [event["object"]["metadata"].get("name") or event["type"] for event in self.events]

    @property
    def open(self):
        return not self._reading.done()

    async def until(self, *names):
        await eventually(lambda: len(self.names) >= len(names) or not self.open)
        assert self.names == list(names)

    async def ends(self, *, cleanly):
        await eventually(lambda: not self.open)
        assert (self.error is None) == cleanly, self.error

    async def stays_silent(self, seconds=QUIET):
        seen = len(self.chunks)
        await asyncio.sleep(seconds)
        assert self.open and len(self.chunks) == seen


async def hangs(request):
    """The request as a task, once it has gone unanswered for a while."""
    task = asyncio.create_task(request)
    assert not (await asyncio.wait([task], timeout=QUIET))[0]
    return task


def broken():
    return pytest.raises((httpx.RemoteProtocolError, httpx.NetworkError))
