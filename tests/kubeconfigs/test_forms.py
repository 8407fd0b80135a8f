import base64
import os

import pytest

from kubejam_base.errors import BadInput
from kubejam_wire.client.errors import DialError
from kubejam_wire.kube.client import ApiError
from kubejam_wire.kube.kubeconfig import load_access
from tests.kubeconfigs.outside import inline, whoami, write
from tests.waiting import eventually


def test_listed_files_merge_and_the_first_definition_wins(tmp_path, monkeypatch):
    files = [
        write(tmp_path / "1", "a", current=False),
        "",
        tmp_path / "missing",
        write(tmp_path / "2", "b", {"server": "https://b.test:6443/prefix/"}),
        write(tmp_path / "3", "a", {"server": "https://late.test"}),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert load_access().server == "https://b.test:6443/prefix"
    assert load_access(context="a").server == "https://a.test:443"
    with pytest.raises(BadInput, match='no context "c"; it has: a, b'):
        load_access(context="c")


async def test_certificates_inline_or_relative_to_the_file(gate, tmp_path):
    identity, gate.admitted = gate.authority.client_identity("jo"), {"jo"}
    user = {"client-certificate-data": inline(identity), "client-key-data": inline(identity)}
    assert await whoami(await gate.client(user=user)) == "jo"
    (tmp_path / "ca.crt").write_text(gate.authority.pem)
    (tmp_path / "jo.pem").write_text(identity)
    cluster = {"certificate-authority-data": None, "certificate-authority": "ca.crt"}
    user = {"client-certificate": "jo.pem", "client-key": "./jo.pem"}
    assert await whoami(await gate.client(cluster, user)) == "jo"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
async def test_a_pem_file_may_have_comments_in_any_encoding(gate, tmp_path, encoding):
    gate.admitted = {"jo"}
    for name, pem in {"ca": gate.authority.pem, "jo": gate.authority.client_identity("jo")}.items():
        (tmp_path / name).write_text(f"# Autorité de test\n{pem}# Más\n", encoding, newline="\r\n")
    user = {"client-certificate": "jo", "client-key": "jo"}
    data = base64.b64encode((tmp_path / "ca").read_bytes()).decode()
    for cluster in (
        {"certificate-authority-data": data},
        {"certificate-authority-data": None, "certificate-authority": "ca"},
    ):
        assert await whoami(await gate.client(cluster, user)) == "jo"


async def test_a_password_is_sent_as_basic_authentication(gate):
    gate.admitted = {inline("jo:secret")}
    assert await whoami(await gate.client(user={"username": "jo", "password": "secret"})) in gate.admitted


async def test_a_rotated_token_file_is_followed_before_the_old_token_is_refused(gate, tmp_path, virtual_time):
    (tmp_path / "token").write_text("a\n")
    client = await gate.client(user={"tokenFile": "token"})
    gate.admitted.add("b")
    (tmp_path / "token").write_text("b\n")

    async def rotated():
        return await whoami(client) == "b"

    await eventually(rotated, step=0.5)


async def test_a_refused_token_is_read_again_at_once_and_survives_an_empty_file(gate, tmp_path):
    token = tmp_path / "token"
    token.write_text("a")
    client = await gate.client(user={"tokenFile": "token"})
    gate.admitted = {"b"}
    token.write_text("")
    with pytest.raises(ApiError, match="401"):
        await client.post("/", {})
    assert gate.seen == ["a"]
    token.write_text("b")
    await client.watch("/", {})
    assert gate.seen[-1] == "b"


async def test_the_name_and_the_checking_of_the_certificate_are_the_kubeconfigs(gate):
    assert await whoami(await gate.client({"tls-server-name": "api.test"})) == "a"
    untrusted = {"certificate-authority-data": None}
    for cluster in ({"tls-server-name": "other.test"}, untrusted):
        with pytest.raises(DialError, match="its certificate is not trusted"):
            await whoami(await gate.client(cluster))
    assert await whoami(await gate.client(untrusted | {"insecure-skip-tls-verify": True})) == "a"


async def test_every_request_keeps_the_path_prefix(gate):
    client = await gate.client({"server": f"https://127.0.0.1:{gate.port}/k8s/clusters/c-1/"})
    assert (await client.post("/api/v1/pods", {}))["target"] == "/k8s/clusters/c-1/api/v1/pods"
    await client.watch("/api/v1/pods", {})
    assert gate.watches[0].target == "/k8s/clusters/c-1/api/v1/pods?watch=true"
    assert client.prepare("GET", "/metrics").target == "/k8s/clusters/c-1/metrics"


async def test_in_a_pod_the_service_account_serves_only_where_no_kubeconfig_does(gate, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(gate.port))
    monkeypatch.setenv("KUBEJAM_SERVICE_ACCOUNT_DIR", str(tmp_path))
    with pytest.raises(BadInput, match="found no kubeconfig"):
        load_access()
    (tmp_path / "ca.crt").write_text(gate.authority.pem)
    (tmp_path / "token").write_text("a")
    client = await gate.connect()
    assert await whoami(client) == "a"
    gate.admitted = {"b"}
    (tmp_path / "token").write_text("b")
    assert await whoami(client) == "b"
    with pytest.raises(BadInput, match="found no kubeconfig"):
        load_access(context="staging")
    monkeypatch.setenv("KUBECONFIG", str(write(tmp_path / "config")))
    assert load_access().server == "https://a.test:443"


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({}, {"auth-provider": {"name": "gcp"}}, 'auth-provider "gcp" is not supported'),
        ({}, {"exec": {}}, "exec: .* `command`"),
        ({}, {"client-key": "a\0b"}, "cannot be the name of a file"),
        ({}, {"as-groups": ["x"]}, "as-groups is not supported"),
        ({}, {"tokenFile": "gone"}, "cannot read .*gone: No such file"),
        ({}, {"client-key-data": "bm8="}, 'user "a": the client certificate and key are not a PEM pair'),
        ({}, {"token": "a\nb"}, "characters that a header cannot carry"),
        ({"proxy-url": "ftp://jo:secret@p.test"}, None, "proxy-url must be an http://[^@]*$"),
        ({"server": "http://a.test"}, None, "must be an https:// URL"),
        ({"certificate-authority-data": "bm8="}, None, "holds no PEM certificate"),
        (
            {"certificate-authority-data": "bm8=", "insecure-skip-tls-verify": True},
            None,
            "exclude each other",
        ),
        ({"certificate-authority": "gone.crt"}, None, "cannot read .*gone.crt"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, cluster, user, message):
    with pytest.raises(BadInput, match=message):
        load_access(write(tmp_path / "config", "a", cluster, user))
