"""Match, schedule, and what is refused."""

import re

import pytest

from kubejam_apiserver.front.faults import engine as rules
from kubejam_apiserver.front.faults.table import KINDS, read_rule
from kubejam_apiserver.resources.catalog import Catalog
from kubejam_base.errors import BadInput
from tests.faults.stage import FAULTS, MAPS, WATCHES
from tests.waiting import eventually


async def statuses(stage, count):
    return [(await stage.client.get(MAPS)).status_code for _ in range(count)]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("respond", "a rule is a mapping"),
        ({"falt": "delay"}, 'needs "fault" among its keys (falt), set to one of: blackhole'),
        ({"fault": "blackhol"}, 'did you mean "blackhole"?); choose from: blackhole, disconnect'),
        ({"fault": "respond", "format": 2}, "reads format 1"),
        ({"fault": "respond", "staus": 500}, 'no key "staus" (did you mean "status"?)'),
        ({"fault": "respond", "verb": "list"}, "belongs under match"),
        ({"fault": "respond", "match": {"verbs": "list"}}, "choose from: verb, resource"),
        ({"fault": "respond", "match": {"verb": "post"}}, "choose from: get, list, watch, create"),
        ({"fault": "respond", "match": {"verb": []}}, "a list of them"),
        ({"fault": "respond", "match": {"resource": "Secret"}}, '"secrets", not "Secret"'),
        ({"fault": "respond", "match": {"resource": "cm"}}, '"configmaps", not "cm"'),
        ({"fault": "respond", "match": {"resource": "secrts"}}, 'did you mean "secrets"'),
        ({"fault": "respond", "match": {"resource": "deployment.apps"}}, '"deployments.apps", not'),
        ({"fault": "respond", "match": {"resource": "jobs.v1.batch"}}, '"jobs.batch", not'),
        ({"fault": "respond", "match": {"group": "apps/v1"}}, '"apps", not "apps/v1"'),
        ({"fault": "respond", "match": {"query": {"resourceversion": 0}}}, 'did you mean "resourceVersion"'),
        ({"fault": "respond", "match": {"path": "api"}}, "starts with /"),
        ({"fault": "respond", "match": "pods"}, "must be a mapping"),
        ({"fault": "respond", "status": 99}, "from 200 to 599"),
        ({"fault": "respond", "times": True}, "a whole number from 1"),
        ({"fault": "respond", "probability": 1.5}, "from 0 to 1"),
        ({"fault": "respond", "probability": float("nan")}, "only what JSON can"),
        ({"fault": "respond", "headers": {"a": "b\r\nc: d"}}, "no newline"),
        ({"fault": "respond", "headers": {"a b": "c"}}, "HTTP tokens"),
        ({"fault": "respond", "headers": {"Content-Length": 1}}, "that the server sets"),
        ({"fault": "respond", "at": "now"}, "one of: request, commit"),
        ({"fault": "respond", "body": object()}, "only what JSON can"),
        ({"fault": "respond", "body": b"bytes"}, "only what JSON can"),
        ({"fault": "delay", "duration": "soon"}, "forever, or a duration such as 500ms"),
        ({"fault": "delay", "duration": -1}, "a duration"),
        ({"fault": "delay", "after_bytes": 1, "after_events": 1}, "one point"),
        ({"fault": "goaway", "code": "BAD"}, "one of NO_ERROR, PROTOCOL_ERROR"),
        ({"fault": "inject", "type": "ADDED"}, "needs an object"),
        ({"fault": "inject", "match": {"verb": "list"}}, "watches only"),
        ({"fault": "compact", "times": 1}, "choose from: fault, format, revision"),
        ({"fault": "expire_watch", "form": "410"}, "one of event, status, empty"),
    ],
)
def test_a_bad_rule_is_refused_with_the_valid_choices(rule, complaint):
    with pytest.raises(BadInput, match=re.escape(complaint)):
        read_rule(rule, Catalog())


async def test_every_fault_needs_only_its_name_and_leaves_nothing_behind(http2):
    for name in [name for name in KINDS if name != "rewind"]:  # It must be told a revision.
        await (await http2.go_client()).watch(MAPS, {})
        added = await http2.server.faults.add({"format": 1, "fault": name})
        assert added.fired or name in ("respond", "watch_buffer", "idle_timeout", "lost_reply", "restart")
        http2.server.faults.clear()
        await eventually(lambda: http2.server.cluster.own.running)
        assert (await (await http2.go_client()).get(MAPS))["items"] == []


async def test_a_match_picks_requests(http2):
    job = "/apis/batch/v1/namespaces/a/jobs/x/status"
    for match, hit, missed in [
        ({"resource": "jobs.batch", "namespace": "a", "name": "x"}, job, MAPS),
        ({"resource": "jobs/status"}, job, job.removesuffix("/status")),
        ({"resource": "jobs", "subresource": ""}, job.removesuffix("/status"), job),
        ({"verb": ["get", "watch"]}, job, MAPS),
        ({"verb": "!get"}, MAPS, job),
        ({"path": "/apis/*/jobs/*"}, job, "/apis/batch/v1/jobs"),
        ({"name": "x"}, f"{MAPS}?fieldSelector=metadata.name%3Dx", f"{MAPS}/xy"),
        ({"query": {"resourceVersion": 0}}, f"{MAPS}?resourceVersion=0", MAPS),
        ({"query": {"mine": "*"}}, f"{MAPS}?mine=1", MAPS),
        ({"user": "admin", "protocol": "HTTP/2", "method": "GET"}, MAPS, "/metrics"),
    ]:
        rule = await http2.add("respond", status=418, match=match)
        assert [(await http2.client.get(path)).status_code == 418 for path in (hit, missed)] == [
            True,
            False,
        ], match
        await http2.remove(rule)


async def test_skip_and_times_pick_the_nth_and_the_rule_stays_listed(http2):
    rule = await http2.add("respond", skip=2, times=1)
    assert await statuses(http2, 4) == [200, 200, 500, 200]
    given = {"fault": "respond", "skip": 2, "times": 1}
    listed = [{"id": rule, "fault": "respond", "fired": 1, "active": False, "rule": given}]
    assert (await http2.admin.get(FAULTS)).json()["items"] == listed
    assert (await http2.admin.delete(FAULTS)).json()["items"] == listed
    assert (await http2.admin.get(FAULTS)).json()["items"] == []
    assert (await http2.admin.delete(f"{FAULTS}/{rule}")).status_code == 404


async def test_a_seed_repeats_its_draws(http2):
    runs = []
    for seed in (1, 1, 2):
        rule = await http2.add("respond", probability=0.5, seed=seed)
        runs.append(await statuses(http2, 16))
        assert 0 < await http2.fired(rule) == runs[-1].count(500) < 16
        await http2.remove(rule)
    assert runs[0] == runs[1] != runs[2]


async def test_a_rule_ends_after_its_duration(virtual_time, http2):
    await http2.add("respond", duration="1m")
    assert await statuses(http2, 2) == [500, 500]
    await eventually(lambda: not http2.server.faults.rules()[0].active, timeout=61, step=10)
    assert await statuses(http2, 1) == [200]


async def test_a_response_that_never_reaches_the_point_uses_no_firing(http2):
    await http2.client.get(MAPS)
    rule = await http2.add("disconnect", after_bytes=100_000)
    assert (await http2.client.get(MAPS)).json()["items"] == []
    assert await http2.fired(rule) == 0


async def test_a_count_is_not_spent_on_a_kubelets_open_watch(http2):
    of_node = await http2.watch(await http2.connect("kubelet/v1.34.3"))
    rule = await http2.add("end_body", match=WATCHES, times=1)
    assert await http2.fired(rule) == 0
    await http2.add("end_body", match={"user_agent": "kubelet"}, times=1)
    await of_node.ends(cleanly=True)


async def test_several_rules_are_added_all_or_none(http2):
    refused = await http2.admin.post(FAULTS, content="fault: rotate_token\n---\nfault: delay\ntimes: 0\n")
    assert (refused.status_code, refused.json()["message"][:20]) == (400, "rule 2: delay: times")
    future = [{"fault": "rotate_token"}, {"fault": "compact", "revision": 10**9}]
    assert "future" in (await http2.admin.post(FAULTS, json=future)).json()["message"]
    for body in (b"", b"\xff", b"{", b"[" * 100_000, b"7"):
        assert (await http2.admin.post(FAULTS, content=body)).status_code == 400
    assert (await http2.admin.get(FAULTS)).json()["items"] == []


async def test_a_body_may_mix_lists_and_documents_as_a_file_may(http2):
    for body, count in (("- fault: compact\n---\nfault: compact\n", 2), ("- fault: compact\n", 1)):
        assert len((await http2.admin.post(FAULTS, content=body)).json()["items"]) == count
    assert (await http2.admin.post(FAULTS, content="fault: compact\n")).json()["fault"] == "compact"


async def test_an_exclusion_that_yaml_takes_for_a_tag_is_refused(http2):
    rule = "fault: respond\nbody: Oh no! # !\nmatch:\n  user_agent: %s\n"
    refused = await http2.admin.post(FAULTS, content=rule % "!kubelet/")
    assert "line 4: YAML reads !kubelet/ as a tag" in refused.json()["message"]
    for value in ('"!kubelet/"', "!!str 1"):
        assert (await http2.admin.post(FAULTS, content=rule % value)).status_code == 201


async def test_rules_are_bounded(http2, monkeypatch):
    monkeypatch.setattr(rules, "MAX_RULES", 2)
    for fault in ("compact", "delay", "respond"):
        await http2.add(fault)
    assert [rule.fault for rule in http2.server.faults.rules()] == ["delay", "respond"]
    assert "at most 2" in (await http2.admin.post(FAULTS, json={"fault": "delay"})).text


async def test_rules_and_the_journal_outlive_a_restart(http2):
    await http2.add("respond", skip=1)
    await (await http2.go_client()).get(MAPS)
    await http2.server.restart()
    assert await statuses(http2, 1) == [500]
    assert [entry.status for entry in http2.server.journal.entries()] == [200, 500]
