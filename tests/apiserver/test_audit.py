"""Backends and modes, in real time: threads write the log and receive the webhook's events."""

import asyncio
import base64
import json
import os

import pytest

from kubejam_apiserver.front.audit import auditor, backend, webhook
from kubejam_apiserver.front.audit.settings import AuditSettings, LogSettings, WebhookSettings
from kubejam_base.errors import BadInput
from kubejam_wire.client.errors import TransportError
from kubejam_wire.client.stream import Request
from kubejam_wire.kube.client import ApiError
from kubejam_wire.pki import Authority
from tests.auditing import Receiver, read_events, write_policy
from tests.objects import configmap
from tests.rig import Rig
from tests.waiting import eventually

ONE_STAGE = {"omitStages": ["RequestReceived"]}


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def start(receiver, stack, tmp_path):
    """Only ConfigMaps are audited, so that other requests show the server to be alive."""

    async def start_rig(level="Metadata", policy=None, log=None, **hook):
        rule = {"level": level, "resources": [{"resources": ["configmaps"]}]}
        audit = AuditSettings(
            policy_file=write_policy(tmp_path, rule, **(policy or {})),
            log=LogSettings() if log is None else LogSettings(**{"path": str(tmp_path / "log"), **log}),
            webhook=WebhookSettings(**{"config_file": receiver.config(tmp_path), **hook} if hook else {}),
        )
        rig = await Rig.start(stack, speed=1, controllers=("none",), audit=audit)
        stack.callback(receiver.gate.set)
        rig.counters, rig.log = rig.server.auditor.counters, tmp_path / "log"
        return rig

    return start_rig


async def create_many(rig, count, size=1):
    for number in range(count):
        await rig.create(configmap(f"c{number}", {"filler": "x" * size}))


def created(events):
    return [event["objectRef"]["name"] for event in events]


async def still_waiting(rig, request):
    """Other requests on the same connection have come and gone since."""
    for _ in range(5):
        await rig.items("secrets")
    return not request.done()


async def test_an_event_is_in_the_log_before_its_request_is_answered(start):
    rig = await start("RequestResponse", log={})
    reply = await rig.create(configmap("a", {"text": "two\nlines"}))
    received, complete = read_events(rig.log)
    assert list(received)[:2] == ["kind", "apiVersion"] and received["auditID"] == complete["auditID"]
    assert (received["stage"], complete["stage"]) == ("RequestReceived", "ResponseComplete")
    assert complete["responseObject"] == reply and "uid" not in complete["requestObject"]["metadata"]
    assert received["stageTimestamp"] == complete["requestReceivedTimestamp"] < complete["stageTimestamp"]
    assert rig.log.stat().st_mode & 0o777 == 0o600
    assert (rig.counters.events, rig.counters.levels, rig.counters.held_bytes) == (
        2,
        {"RequestResponse": 1},
        0,
    )


async def test_managed_fields_are_omitted_from_a_table_and_kept_in_the_reply(start):
    rig = await start("RequestResponse", {"omitManagedFields": True}, log={})
    await create_many(rig, 2)
    headers = (*rig.server.access().headers(), ("accept", "application/json;as=Table;g=meta.k8s.io;v=v1"))
    stream = rig.client.pool.submit(Request("GET", rig.path("configmaps"), headers))
    await stream.response()
    assert b"managedFields" in await stream.read_all()
    assert len(read_events(rig.log)[-1]["responseObject"]["rows"]) == 2
    assert "managedFields" not in rig.log.read_text()


async def test_a_faults_table_is_audited_whatever_its_rows_hold(start):
    rig = await start("RequestResponse", {"omitManagedFields": True}, log={})
    table = {"apiVersion": "meta.k8s.io/v1", "rows": [{"cells": ["managedFields"]}, 7]}
    await rig.server.faults.add({"fault": "respond", "status": 200, "body": table})
    assert await rig.client.get(rig.path("configmaps")) == table
    assert read_events(rig.log)[-1]["responseObject"] == table


async def test_a_watch_is_complete_when_its_client_leaves(start):
    rig = await start(log={})
    watch = await rig.client.watch(rig.path("configmaps"), {})
    assert [event["stage"] for event in read_events(rig.log)] == ["RequestReceived", "ResponseStarted"]
    assert watch.header(b"audit-id") == read_events(rig.log)[0]["auditID"]
    watch.cancel()
    await eventually(lambda: read_events(rig.log)[-1]["stage"] == "ResponseComplete")


async def test_a_patch_in_yaml_or_in_no_format_is_audited_too(start):
    rig = await start("Request", ONE_STAGE, log={})
    for kind, body in (("apply-patch+yaml", b"kind: ConfigMap\napiVersion: v1"), ("merge-patch+json", b"{")):
        headers = (*rig.server.access().headers(), ("content-type", f"application/{kind}"))
        target = rig.path("configmaps", "a") + "?fieldManager=m"
        await rig.client.pool.submit(Request("PATCH", target, headers, body)).response()
    applied, broken = read_events(rig.log)
    assert applied["requestObject"] == {"kind": "ConfigMap", "apiVersion": "v1"}
    assert "requestObject" not in broken and broken["responseStatus"]["code"] == 400


async def test_a_handler_that_crashes_after_its_headers_is_a_panic(start, caplog):
    rig = await start(policy=ONE_STAGE, log={})
    (await rig.server.registry.named("configmaps")).storage.watch = None
    with pytest.raises(TransportError):
        await rig.client.watch(rig.path("configmaps"), {})
    (event,) = await eventually(lambda: read_events(rig.log))
    assert (event["stage"], event["responseStatus"]["code"]) == ("Panic", 500)
    caplog.clear()


@pytest.mark.parametrize(("policy", "stored"), [({}, False), (ONE_STAGE, True)], ids=["request", "response"])
async def test_a_blocking_webhook_holds_the(start, receiver, policy, stored):
    rig = await start(policy=policy, mode="blocking")
    receiver.gate.clear()
    creating = asyncio.create_task(rig.create(configmap("a")))
    await eventually(lambda: receiver.posts)
    assert await still_waiting(rig, creating)
    storage = (await rig.server.registry.named("configmaps")).storage
    assert bool(await storage.get("default", "a")) == stored
    receiver.gate.set()
    assert (await creating)["metadata"]["name"] == "a"


async def test_a_held_request_ends_at_its_deadline_or_with_its_client_and_is_audited(start, receiver):
    rig = await start(mode="blocking")
    receiver.gate.clear()
    with pytest.raises(ApiError, match="allotted timeout"):
        await rig.client.get(rig.path("configmaps"), {"timeout": "50ms"})
    leaving = asyncio.create_task(rig.items("configmaps"))
    await eventually(lambda: len(receiver.events) == 3)
    leaving.cancel()
    await eventually(lambda: len(receiver.events) == 4)
    assert [event["responseStatus"]["code"] for event in receiver.events if "responseStatus" in event] == [
        504
    ] * 2


async def test_only_the_strict_mode_rejects_a_request_whose_event_is_lost(start, receiver):
    receiver.statuses = [503] * 5
    lenient = await start(mode="blocking", initial_backoff=0.001)
    await lenient.create(configmap("a"))
    assert (lenient.counters.errors, lenient.counters.rejected, len(receiver.posts)) == ({"webhook": 1}, 0, 6)
    receiver.statuses = [400] * 5
    strict = await start(mode="blocking-strict", initial_backoff=0.001)
    with pytest.raises(ApiError, match="failed to store audit event") as refusal:
        await strict.create(configmap("a"))
    assert (refusal.value.code, strict.counters.rejected, strict.counters.events) == (500, 1, 1)
    assert await strict.get("configmaps", "a") is None


async def test_retries_back_off_by_half_as_much_again(start, receiver, monkeypatch):
    receiver.statuses, pauses = [500] * 4, []
    rig = await start(policy=ONE_STAGE, mode="blocking")

    async def skip(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(rig.clock, "sleep", skip)
    await rig.create(configmap("a"))
    assert created(receiver.events) == ["a"] * 5 and not rig.counters.errors
    assert all(1 <= pause / least <= 1.2 for pause, least in zip(pauses, (10, 15, 22.5, 33.75), strict=True))


async def test_a_webhook_that_never_answers_is_given_up(start, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "_REAL_TIMEOUT", 0.02)
    receiver.gate.clear()
    rig = await start(policy=ONE_STAGE, mode="blocking", initial_backoff=0)
    await rig.create(configmap("a"))
    assert rig.counters.errors == {"webhook": 1}


async def test_a_batch_leaves_when_it_is_full_and_the_rest_at_shutdown(start, receiver):
    rig = await start(policy=ONE_STAGE, batch_max_size=3, batch_max_wait=3600)
    await create_many(rig, 4)
    await eventually(lambda: rig.counters.held_events == 1)
    await rig.server.auditor.__aexit__()
    assert list(map(created, receiver.batches)) == [["c0", "c1", "c2"], ["c3"]]


async def test_a_batch_that_is_not_full_leaves_after_its_wait(start, receiver):
    rig = await start(policy=ONE_STAGE, batch_max_wait=0.05)
    await create_many(rig, 2)
    await eventually(lambda: sorted(created(receiver.events)) == ["c0", "c1"])


async def test_a_hanging_webhook_piles_up_batches_and_drops_nothing(start, receiver):
    receiver.gate.clear()
    rig = await start(policy=ONE_STAGE, batch_buffer_size=3, batch_max_size=2, batch_throttle_enable=False)
    await create_many(rig, 12)
    await eventually(lambda: len(receiver.posts) == 6)
    assert (rig.counters.held_events, rig.counters.errors) == (12, {})


async def test_outrunning_the_throttle_drops_the_newest_events(start, receiver, caplog):
    throttle = {"batch_throttle_qps": 0.001, "batch_throttle_burst": 1}
    rig = await start(policy=ONE_STAGE, batch_buffer_size=3, batch_max_size=2, **throttle)
    await create_many(rig, 10)
    assert rig.counters.errors == {"buffered": 3} and caplog.text.count("audit buffer queue blocked") == 1
    await rig.server.auditor.__aexit__()
    assert sorted(created(receiver.events)) == [f"c{number}" for number in range(7)]


async def test_truncation_takes_the_bodies_first_and_splits_batches(start, receiver):
    limits = {"truncate_max_event_size": 1000, "truncate_max_batch_size": 1700}
    rig = await start("Request", ONE_STAGE, truncate_enabled=True, **limits)
    await create_many(rig, 3, size=1000)
    await rig.items("configmaps", filler="x" * 1000)
    await rig.server.auditor.__aexit__()
    assert sorted(map(len, receiver.batches)) == [1, 2] and rig.counters.errors == {"truncate": 1}
    for event in receiver.events:
        assert "requestObject" not in event and event["annotations"]["audit.k8s.io/truncated"] == "true"


async def test_a_webhook_over_tls_checks_the_server_and_shows_its_credentials(start, tmp_path, caplog):
    authority = Authority()
    identity = base64.b64encode(authority.client_identity("auditor").encode()).decode()
    user = {"token": "secret", "client-certificate-data": identity, "client-key-data": identity}
    with Receiver(authority.server_context(["sink.test"])) as secure:
        for trusted in (Authority(), authority):
            (folder := tmp_path / str(id(trusted))).mkdir()
            (folder / "ca.pem").write_text(trusted.pem)
            cluster = {"certificate-authority": "ca.pem", "tls-server-name": "sink.test"}
            config = secure.config(folder, cluster, user)
            rig = await start(policy=ONE_STAGE, mode="blocking", initial_backoff=0, config_file=config)
            await rig.create(configmap("a"))
    (post,) = secure.posts
    assert (post["path"], post["headers"]["authorization"]) == ("/events", "Bearer secret")
    assert post["from"]["subject"] == ((("commonName", "auditor"),),)
    assert "CERTIFICATE_VERIFY_FAILED" in caplog.text


async def test_a_proxy_for_the_webhook_is_refused_and_not_passed_by(start, receiver, tmp_path):
    (folder := tmp_path / "proxied").mkdir()
    with pytest.raises(BadInput, match="the audit webhook cannot use the proxy"):
        await start(config_file=receiver.config(folder, {"proxy-url": receiver.url.removesuffix("/events")}))


async def test_a_stuck_log_fills_its_buffer_and_holds_up_nothing(start, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(auditor, "SHUTDOWN_PATIENCE", 0.05)
    os.mkfifo(tmp_path / "log")
    rig = await start("Request", ONE_STAGE, log={"mode": "batch", "batch_buffer_size": 5})
    await create_many(rig, 10, size=100_000)
    assert (rig.counters.held_events, rig.counters.errors) == (6, {"buffered": 4})
    assert 600_000 < rig.counters.held_bytes < 610_000
    await rig.server.auditor.__aexit__()
    assert "gave up on 6 events at shutdown" in caplog.text
    assert created(map(json.loads, (await asyncio.to_thread(rig.log.read_bytes)).splitlines())) == ["c0"]


async def test_a_stuck_log_holds_only_its_requests_and_only_so_many(start, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "_BLOCKED_EVENTS", 1)
    os.mkfifo(tmp_path / "log")
    rig = await start("Request", ONE_STAGE, log={})
    creating = asyncio.create_task(create_many(rig, 1, size=100_000))
    await eventually(lambda: rig.counters.held_events)
    await rig.items("configmaps")
    assert await still_waiting(rig, creating) and rig.counters.errors == {"log": 1}
    with rig.log.open("rb") as fifo:
        assert created([json.loads(await asyncio.to_thread(fifo.readline))]) == ["c0"]
    await creating
