import base64
import time

import pytest

from tests.contract.probe import HOLD, JSON, TABLE, has, rv
from tests.objects import configmap, event, manifest, pod, secret


def test_watch_sends_each_change_in_order(t):
    watch = t.watch_from_now(t.secrets)
    writes = [t.post(t.secrets, secret()), t.merge(f"{t.secrets}/a", {"metadata": {"labels": {"x": "y"}}})]
    t.delete(f"{t.secrets}/a")
    *seen, deleted = watch.expect("ADDED a", "MODIFIED a", "DELETED a")
    assert (seen) == (writes)
    has(deleted, {"kind": "Secret", "metadata.labels.x": "y"})
    assert int(rv(deleted)) > int(rv(writes[1]))


def test_watch_without_a_revision_starts_with_current_state(t):
    t.post(t.events, event(t.ns, "a", about="x"))
    t.merge(f"{t.events}/a", {"count": 2})
    watch = t.watch(t.events)
    has(watch.expect("ADDED a")[0], {"count": 2})
    t.post(t.events, event(t.ns, "b", about="x"))
    watch.expect("ADDED b")


def test_watch_from_an_old_revision_replays_history(t):
    then = rv(t.post(t.secrets, secret()))
    t.post(t.secrets, secret("b"))
    t.delete(f"{t.secrets}/a")
    t.watch(t.secrets, resourceVersion=then).expect("ADDED b", "DELETED a")


def test_watch_entering_a_selector_is_added(t):
    watch = t.watch_from_now(t.secrets, labelSelector="tier=web")
    t.post(t.secrets, secret(tier="db"))
    t.merge(f"{t.secrets}/a", {"metadata": {"labels": {"tier": "web"}}})
    has(watch.expect("ADDED a")[0], {"metadata.labels.tier": "web"})


def test_watch_leaving_a_selector_is_deleted_with_the_old_state(t):
    made = t.post(t.secrets, secret(tier="web"))
    watch = t.watch(t.secrets, resourceVersion=rv(made), labelSelector="tier=web")
    moved = t.merge(f"{t.secrets}/a", {"metadata": {"labels": {"tier": "db"}}})
    has(watch.expect("DELETED a")[0], {"metadata.labels.tier": "web", "metadata.resourceVersion": rv(moved)})


def test_watch_ends_cleanly_after_timeout_seconds(t):
    started = time.monotonic()
    assert (t.watch_from_now(t.secrets, timeoutSeconds=1).next()) is (None)
    assert time.monotonic() - started > 0.9


def test_watch_list_ends_initial_events_with_a_bookmark(t):
    made = t.post(t.events, event(t.ns, "a", about="x"))
    watch = t.watch(
        t.events, sendInitialEvents="true", resourceVersionMatch="NotOlderThan", allowWatchBookmarks="true"
    )
    watch.expect("ADDED a")
    mark = watch.next(bookmarks=True)
    has(mark, {"type": "BOOKMARK", "object.kind": "Event"})
    has(mark, {"object.metadata.annotations": {"k8s.io/initial-events-end": "true"}})
    assert int(rv(mark["object"])) >= int(rv(made))
    t.post(t.events, event(t.ns, "b", about="x"))
    watch.expect("ADDED b")


def test_watch_over_http1_with_python_booleans(t):
    watch = t.watch_from_now(t.secrets, http2=False, watch="True")
    t.post(t.secrets, secret())
    watch.expect("ADDED a")


def test_initial_events_come_in_name_order(t):
    for name in "za":
        t.post(t.secrets, secret(name))
    t.watch(t.secrets).expect("ADDED a", "ADDED z")


def test_a_delete_between_list_and_watch_arrives(t):
    t.post(t.secrets, secret())
    listed = rv(t.get(t.secrets))
    t.delete(f"{t.secrets}/a")
    t.watch(t.secrets, resourceVersion=listed).expect("DELETED a")


def test_a_bookmark_carries_the_kinds_empty_skeleton(t):
    options = {
        "sendInitialEvents": "true",
        "resourceVersionMatch": "NotOlderThan",
        "allowWatchBookmarks": "true",
    }
    mark = t.watch(t.path("batch/v1", "jobs"), **options).next(bookmarks=True)["object"]
    assert (mark["spec"], mark["status"]) == (
        {"template": {"metadata": {}, "spec": {"containers": None}}},
        {},
    )


def test_without_initial_events_only_changes_come(t):
    t.post(t.secrets, secret())
    watch = t.watch(
        t.secrets,
        sendInitialEvents="false",
        resourceVersionMatch="NotOlderThan",
        resourceVersion=rv(t.get(t.secrets)),
    )
    t.post(t.secrets, secret("b"))
    watch.expect("ADDED b")


@pytest.mark.parametrize("http2", [True, False])
def test_a_mebibyte_secret_is_one_whole_event(t, http2):
    watch, value = (t.watch_from_now(t.secrets, http2=http2), base64.b64encode(b"x" * (1 << 20)).decode())
    t.post(t.secrets, secret() | {"data": {"k": value}})
    assert watch.expect("ADDED a")[0]["data"] == {"k": value}


def test_binding_moves_a_pod_between_field_selections(t):
    t.post(t.pods, pod())
    unbound, bound = (t.watch_from_now(t.pods, fieldSelector=f"spec.nodeName={n}") for n in ("", "n"))
    t.post(f"{t.pods}/a/binding", manifest("v1", "Binding", "a", target={"name": "n"}))
    unbound.expect("DELETED a")
    bound.expect("ADDED a")


def test_a_finalizer_shows_as_modified_and_then_deleted(t):
    t.post(t.secrets, secret() | {"metadata": {"name": "a", "finalizers": [HOLD]}})
    watch = t.watch_from_now(t.secrets, fieldSelector="metadata.name=a")
    t.post(t.secrets, secret("b"))
    t.delete(f"{t.secrets}/a")
    t.merge(f"{t.secrets}/a", {"metadata": {"finalizers": None}})
    watch.expect("MODIFIED a", "DELETED a")


def test_the_older_watch_path(t):
    t.post(t.secrets, secret())
    t.watch(f"/api/v1/watch/namespaces/{t.ns}/secrets/a").expect("ADDED a")


def test_watches_of_tables_and_of_metadata(t):
    t.post(t.cms, configmap())
    has(t.watch(t.cms, accept=TABLE).next(), {"object.kind": "Table", "object.rows.0.cells.1": 1})
    partial = t.watch(t.cms, accept=f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1").next()
    has(partial, {"object.kind": "PartialObjectMetadata", "object.data": None})
