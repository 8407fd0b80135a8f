"""The front needs nothing from a backend beyond its interface, so a few lines can stand in for one."""

import ssl

import httpx
import pytest

from kubejam_apiserver.front.admin_token import AdminToken
from kubejam_apiserver.front.front import Front
from kubejam_apiserver.status import StatusError
from kubejam_apiserver.users import ADMIN, User
from kubejam_wire.pki import Authority
from kubejam_wire.server.link import Limits

PODS = "/api/v1/namespaces/shop/pods"
FAULTS = "/kubejam/v1/faults"


class Echo:
    emulation = None

    async def authenticate(self, request):
        if not (name := request.header("authorization")):
            raise StatusError(401, "Unauthorized", "Unauthorized")
        return ADMIN if name == "admin" else User(name, ())

    async def serve(self, request):
        request.reply_json([request.user.name, request.verb, request.plural, request.namespace])


@pytest.fixture(params=["HTTP/1.1", "HTTP/2"])
async def client(request, stack):
    authority = Authority()
    tls = authority.server_context(["127.0.0.1"], "")
    listener = Front(AdminToken("admin")).bind(Echo(), tls, "127.0.0.1", 0, Limits())
    await listener.start()
    stack.push_async_callback(listener.aclose)
    client = httpx.AsyncClient(
        base_url=f"https://127.0.0.1:{listener.port}",
        headers={"authorization": "admin"},
        verify=ssl.create_default_context(cadata=authority.pem),
        http2=request.param == "HTTP/2",
        trust_env=False,
    )
    return await stack.enter_async_context(client)


async def test_requests_reach_the_backend_and_the_journal(client):
    assert (await client.get(PODS)).json() == ["admin", "list", "pods", "shop"]
    assert (await client.get(PODS, headers={"authorization": ""})).status_code == 401
    journal = (await client.get("/kubejam/v1/journal")).json()["items"]
    assert [(each["user"], each["status"]) for each in journal] == [("admin", 200), ("system:anonymous", 401)]
    assert len((await client.get("/kubejam/v1/connections")).json()["items"]) == 1


async def test_faults_on_the_wire_need_nothing_from_the_backend(client):
    await client.post(FAULTS, json={"fault": "respond", "status": 429, "times": 1})
    assert [(await client.get(PODS)).status_code for _ in range(2)] == [429, 200]
    await client.post(FAULTS, json={"fault": "lost_reply", "times": 1})
    with pytest.raises(httpx.TransportError):
        await client.post(PODS, json={})


@pytest.mark.parametrize("fault", ["compact", "restart"])
async def test_a_fault_that_needs_the_store_is_refused_with_the_reason(client, fault):
    response = await client.post(FAULTS, json={"fault": fault})
    assert response.status_code == 400
    assert "needs access to the store" in response.json()["message"]


async def test_the_cluster_is_not_stated_to_be_emulated(client):
    assert (await client.get("/kubejam/v1/clock")).json() == {"speed": 1, "emulated": False}


@pytest.mark.parametrize(
    "method, path", [("POST", FAULTS), ("DELETE", FAULTS), ("DELETE", "/kubejam/v1/journal")]
)
async def test_only_the_administrator_may_change_anything_through_the_control_routes(client, method, path):
    other = {"authorization": "operator"}
    response = await client.request(method, path, json={"fault": "rotate_token"}, headers=other)
    assert response.status_code == 403
    assert (await client.get(path, headers=other)).status_code == 200
