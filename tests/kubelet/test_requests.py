"""The requests of a 1.34 node, beside those that the real kubelet 1.34.3 was measured to make."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest

from kubejam_kubelet.events import NORMAL, WARNING, Subject
from kubejam_kubelet.fleet import Fleet
from kubejam_kubelet.naming import FAKE_TAINT, guest_nodes, native_nodes
from kubejam_kubelet.releases import RELEASES
from tests.objects import pod

pytestmark = pytest.mark.slow

STANDING = ("pods", "nodes", "services", "csidrivers", "runtimeclasses")
START_UP = {
    **{f"{verb} {resource}": 1 for resource in STANDING for verb in ("list", "watch")},
    **{f"create {resource}": 1 for resource in ("nodes", "csinodes", "leases")},
    "get nodes": 6,
    "patch nodes/status": 2,
    "get csinodes": 5,
    "get leases": 2,
    "create events": 6,
    "patch events": 6,
    "deletecollection resourceslices": 1,
}
POD = {
    "list configmaps": 1,
    "watch configmaps": 1,
    "create serviceaccounts/token": 1,
    "get pods": 5,
    "patch pods/status": 4,
    "delete pods": 1,
    "create events": 4,
}


class Journal:
    def __init__(self, rig):
        self.rig = rig
        self.seen = 0

    def entries(self):
        """Return the kubelet's requests since the last call."""
        entries = self.rig.server.journal.entries(user_agent="kubelet/")
        new, self.seen = entries[self.seen :], len(entries)
        return new

    def counts(self):
        return Counter(f"{e.verb} {e.resource}/{e.subresource or ''}".rstrip("/") for e in self.entries())


@pytest.mark.parametrize("protobuf", [False, True])
async def test_start_up_idling_and_a_pods_life_match_the_real_kubelet(start_rig, protobuf):
    rig = await start_rig(speed=1)
    journal, (guest,) = Journal(rig), guest_nodes(1, "x", "run", protobuf=protobuf)
    await rig.kubelet(identity=guest)
    await rig.clock.sleep(15)
    assert journal.counts() == START_UP
    await rig.clock.sleep(60)
    assert journal.counts() == {"update leases": 6}
    await rig.create(pod(nodeName=guest.name, tolerations=[{"key": FAKE_TAINT, "operator": "Exists"}]))
    await rig.clock.sleep(12)
    await rig.delete("pods", "a")
    await rig.clock.sleep(18)
    assert journal.counts() == POD | {"update leases": 3}


async def test_an_embedded_node_sends_nothing_late_but_its_lease(rig):
    journal = Journal(rig)
    await rig.kubelet(identity=native_nodes(1, embedded=True)[0])
    await rig.clock.sleep(2)
    assert journal.counts().total() == 13
    await rig.clock.sleep(100)
    assert journal.counts().keys() == {"update leases"}


async def test_across_a_restart_each_watch_resumes_and_the_lease_is_read_once(start_rig):
    rig = await start_rig(speed=1)
    journal = Journal(rig)
    await rig.kubelet()
    await rig.clock.sleep(15)
    journal.entries()
    await rig.server.restart(10)
    await rig.clock.sleep(50)
    counts = journal.counts()
    assert all(len(rig.watches(resource)) == 1 for resource in STANDING)
    assert counts.pop("get leases") == 1 and counts.pop("update leases") == 5
    # The first watch is from a version that the new watch cache does not have, and ends with a 410.
    assert counts == {f"{verb} {r}": n for r in STANDING for verb, n in (("watch", 2), ("list", 1))}


async def test_a_pod_that_is_gone_gets_no_more_status_updates(rig):
    await rig.kubelet()
    match = {"verb": "get", "resource": "pods", "user_agent": "kubelet/"}
    await rig.server.faults.add({"fault": "delay", "match": match, "duration": "2s"})
    await rig.server.faults.add({"fault": "respond", "match": match, "status": 403})
    await rig.create(pod())
    await rig.clock.sleep(1)
    await rig.delete("pods", "a", gracePeriodSeconds=0)
    await rig.clock.sleep(60)
    assert rig.requests.count("GET /api/v1/namespaces/default/pods/a") == 1


async def test_a_failed_renewal_is_five_puts_and_then_one_get_at_each_step(rig):
    await rig.kubelet()
    await rig.clock.sleep(15)
    rig.requests.clear()
    rule = {"fault": "respond", "match": {"resource": "leases"}, "status": 500, "times": 10}
    await rig.server.faults.add(rule)
    await rig.until(lambda: rig.requests)
    began = rig.clock.now()
    await rig.until(lambda: len(rig.requests) == 12)
    assert [request.split()[0] for request in rig.requests] == ["PUT"] * 5 + ["GET"] * 6 + ["PUT"]
    assert rig.clock.now() - began > 0.2 + 0.4 + 0.8 + 1.6 + 3.2 - 0.5


async def test_nodes_that_start_together_report_their_status_apart(start_rig):
    rig = await start_rig(speed=1, controllers=("none",))
    fleet = Fleet(rig.server.access(), rig.clock, replace(RELEASES["1.34"], lease=False), seed=1)
    await (await rig.stack.enter_async_context(fleet)).start(native_nodes(5))
    reports = {name: [rig.clock.now()] for name in fleet.kubelets}
    for _ in range(80):
        rig.requests.clear()
        await rig.clock.sleep(10)
        for request in rig.requests:
            if request.startswith("PATCH /api/v1/nodes/"):
                reports[request.split("/")[4]].append(rig.clock.now())
    firsts, seconds = zip(
        *([b - a for a, b in pairwise(times[:3])] for times in reports.values()), strict=True
    )
    assert 150 <= min(firsts) < max(firsts) - 50 < 420
    assert all(295 <= gap <= 325 for gap in seconds)


async def test_a_guest_confirms_the_deletion_of_a_pod_that_it_never_ran(rig):
    (guest,) = guest_nodes(1, "x", "run")
    await rig.kubelet(identity=guest)
    await rig.create(pod(nodeName=guest.name, tolerations=[{"operator": "Exists"}]))
    await rig.delete("pods", "a")
    await rig.until_gone("pods", "a", within=3)


@pytest.fixture
async def events(rig):
    """A function that records Events about one pod, and returns the stored ones."""
    kubelet = await rig.kubelet(identity=native_nodes(1, embedded=True)[0])
    subject = Subject("default", "a", "uid")

    async def record(*messages, kind=WARNING, wait=1):
        for message in messages:
            kubelet._events.record(subject, kind, "Reason", message)
        await rig.clock.sleep(wait)
        stored = await rig.items("events", fieldSelector="reason=Reason")
        return {event["message"]: event["count"] for event in stored}

    return record


async def test_the_spam_filter_drops_repeats_of_one_type_but_counts_them(events):
    assert await events(*["same"] * 40) == {"same": 25}
    assert await events("other", kind=NORMAL, wait=300) == {"same": 25, "other": 1}
    assert (await events("same", "same"))["same"] == 41


async def test_from_the_tenth_different_message_events_are_combined(events):
    stored = await events(*map(str, range(12)))
    assert stored == dict.fromkeys(map(str, range(9)), 1) | {"(combined from similar events): 11": 3}


async def test_an_event_is_sent_again_after_a_lost_connection_and_made_anew_after_a_404(rig, events):
    await rig.server.faults.add(
        {"fault": "disconnect", "match": {"resource": "events", "verb": "create"}, "times": 2}
    )
    assert await events("a", wait=25) == {"a": 1}
    await rig.client.delete(rig.path("events"))
    assert await events("a") == {"a": 2}
