import base64
import os
import time

import pytest
import yaml

from kubejam_wire.client.pool import Pool
from kubejam_wire.client.stream import Request
from kubejam_wire.errors import BadInput
from kubejam_wire.kube.kubeconfig import load_access


def write(path, name="a", cluster=None, user=None, current=True):
    config = {
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test", **(cluster or {})}}],
        "users": [{"name": name, "user": user or {"token": name}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    path.write_text(yaml.safe_dump(config))
    return path


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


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


async def test_certificates_inline_or_beside_the_file(tmp_path, serve, authority, stack):
    site = await serve()
    (tmp_path / "ca.crt").write_text(authority.pem)
    identity = base64.b64encode(authority.client_identity("jo").encode()).decode()
    cluster = {"server": site.url, "certificate-authority": "ca.crt"}
    user = {"client-certificate-data": identity, "client-key-data": identity}
    pool = Pool(load_access(write(tmp_path / "config", "a", cluster, user)).endpoint)
    stack.push_async_callback(pool.aclose)
    assert await pool.submit(Request("GET", "/whoami")).read_all() == b"jo"


def test_a_token_file_is_read_again_after_a_minute(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("old\n")
    access = load_access(write(tmp_path / "config", user={"tokenFile": "token"}))
    (tmp_path / "token").write_text("new\n")
    assert access.headers() == (("authorization", "Bearer old"),)
    monotonic = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 61)
    assert access.headers() == (("authorization", "Bearer new"),)


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({}, {"auth-provider": {"name": "gcp"}}, 'auth-provider "gcp" is not supported'),
        ({}, {"as-groups": ["x"]}, "as-groups is not supported"),
        ({}, {"tokenFile": "gone"}, "cannot read .*gone: No such file"),
        ({}, {"client-key-data": "bm8="}, 'user "a": the client certificate and key are not a PEM pair'),
        ({}, {"token": "a\nb"}, "characters that a header cannot carry"),
        ({"proxy-url": "ftp://jo:secret@p.test"}, None, "proxy-url must be an http://[^@]*$"),
        ({"server": "http://a.test"}, None, "must be an https:// URL"),
        ({"certificate-authority-data": "bm8="}, None, "holds no PEM certificate"),
        ({"certificate-authority": "gone.crt"}, None, "cannot read .*gone.crt"),
    ],
)
def test_what_cannot_be_used_is_named(tmp_path, cluster, user, message):
    with pytest.raises(BadInput, match=message):
        load_access(write(tmp_path / "config", "a", cluster, user))
