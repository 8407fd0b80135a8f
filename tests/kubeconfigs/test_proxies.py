import logging
import socket

import pytest

from kubejam_base.errors import BadInput
from kubejam_wire.client.errors import DialError
from kubejam_wire.kube.kubeconfig import load_access
from kubejam_wire.pki import Authority
from tests.kubeconfigs.outside import proxy, whoami, write


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("host", ["api.test", "127.0.0.1"])
async def test_proxy_url_carries_the_traffic_and_resolves_the_name(gate, stack, monkeypatch, scheme, host):
    monkeypatch.setenv("NO_PROXY", "*")
    tls = gate.authority.server_context(["127.0.0.1"]) if scheme == "https" else None
    way = stack.enter_context(proxy(scheme, gate.port, "jo:p@ss", tls))
    cluster = {"server": f"https://{host}:{gate.port}", "proxy-url": f"{scheme}://jo:p%40ss@{way.address}"}
    assert await whoami(await gate.client(cluster)) == "a"
    assert way.targets == [f"{host}:{gate.port}"]


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http://"), ("https_proxy", "")])
async def test_so_does_a_proxy_in_the_environment(gate, stack, monkeypatch, variable, scheme):
    way = stack.enter_context(proxy("http", gate.port))
    monkeypatch.setenv(variable, scheme + way.address)
    assert await whoami(await gate.client({"server": "https://api.test"})) == "a"
    assert way.targets == ["api.test:443"]


@pytest.mark.parametrize(
    ("scheme", "login", "message"),
    [
        ("http", "", "gave no tunnel to 127.0.0.1:.*: it answered 407"),
        ("socks5", "", "it wants a login"),
        ("socks5", "jo:wrong@", "it refused the user name and password"),
        ("https", "jo:right@", "TLS with the proxy .* is not trusted"),
    ],
)
async def test_a_proxy_that_will_not_do_is_not_gone_around(gate, stack, scheme, login, message):
    tls = Authority().server_context(["127.0.0.1"]) if scheme == "https" else None
    way = stack.enter_context(proxy(scheme, gate.port, "jo:right", tls))
    with pytest.raises(DialError, match=message):
        await whoami(await gate.client({"proxy-url": f"{scheme}://{login}{way.address}"}))
    assert not gate.seen


async def test_nor_is_one_that_is_down(gate):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = await gate.client({"proxy-url": f"http://jo:secret@127.0.0.1:{closed.getsockname()[1]}"})
        with pytest.raises(DialError, match=r"^cannot connect to the proxy [\d.:]+ connection refused$"):
            await whoami(client)
    assert not gate.seen


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("*", "a.test", None),
        ("x.test, A.test", "api.a.test", "data.test"),
        (".a.test", "api.a.test", "a.test"),
        ("*.a.test", "api.a.test", "a.test"),
        ("a.test:6443", "a.test:6443", "a.test"),
        ("192.0.2.0/25", "192.0.2.1", "192.0.2.200"),
        ("192.0.2.1:443,2.2", "192.0.2.1", "192.0.2.2"),
        ("2001:db8::/64", "[2001:db8::1]", "[2001:db8:1::1]"),
        ("[2001:db8::1]:443,,", "[2001:db8::1]", "[2001:db8::1]:6443"),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(tmp_path, monkeypatch, no_proxy, direct, proxied):
    def proxy_for(host):
        return load_access(write(tmp_path / "config", "a", {"server": f"https://{host}"})).endpoint.proxy

    monkeypatch.setenv("HTTPS_PROXY", "http://p.test")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(direct) is None
    assert proxied is None or str(proxy_for(proxied)) == "the proxy p.test:80"


def test_the_environment_does_not_apply_to_loopback_and_the_user_is_told(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("HTTPS_PROXY", "ftp://p.test")
    assert not load_access(write(tmp_path / "config", "a", {"server": "https://127.0.0.1"})).endpoint.proxy
    assert "HTTPS_PROXY does not apply to 127.0.0.1" in caplog.text
    with pytest.raises(BadInput, match="HTTPS_PROXY must be"):
        load_access(write(tmp_path / "config"))
