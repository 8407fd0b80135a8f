"""The store against a model that keeps a whole copy of every revision."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from kubejam_etcdshim.api import (
    FROM_KEY,
    Compacted,
    Compare,
    Delete,
    DuplicateKey,
    Event,
    FutureRevision,
    KeyValue,
    LeaseNotFound,
    Put,
    Range,
    Relation,
)
from kubejam_etcdshim.mvcc import Store
from kubejam_etcdshim.watches import WatchHub

keys = st.sampled_from([b"/a", b"/a/", b"/a/1", b"/a/2", b"/a0", b"/b/1", b"c"])
ends = st.one_of(st.sampled_from([b"", FROM_KEY]), keys)
values = st.sampled_from([b"x", b"y"])
revisions = st.integers(0, 25)
writes = st.one_of(st.builds(Put, keys, values, st.sampled_from([0, 0, 1, 2])), st.builds(Delete, keys, ends))
compares = st.one_of(
    st.builds(Compare, keys, st.just("value"), values, st.sampled_from(Relation)),
    st.builds(
        Compare,
        keys,
        st.sampled_from(["version", "mod_revision", "create_revision"]),
        st.integers(0, 4),
        st.sampled_from(Relation),
    ),
)


def covers(start, end, key):
    if end == b"":
        return key == start
    return key >= start and (end == FROM_KEY or key < end)


class Listener:
    def __init__(self, key, end, start):
        self.key, self.end, self.start = key, end, start
        self.events, self.error, self.progress = [], None, 0

    def on_events(self, events, revision):
        assert revision >= self.progress
        self.events += events
        self.progress = revision

    def on_cancel(self, error):
        self.error = error


class StoreAgainstModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.store = Store()
        self.hub = WatchHub(self.store)
        self.states = [{}, {}]  # By revision. The first real one is 1.
        self.events, self.leases, self.watches, self.compacted = [], set(), [], 0

    @property
    def revision(self):
        return len(self.states) - 1

    def holds(self, compare):
        kv = self.states[-1].get(compare.key)
        if kv is None and compare.target == "value":
            return False
        actual, operand = getattr(kv, compare.target) if kv else 0, compare.operand
        outcomes = [actual == operand, actual > operand, actual < operand, actual != operand]
        return outcomes[compare.relation.value]

    def commit(self, operations):
        state, revision, events = dict(self.states[-1]), self.revision + 1, []
        for op in operations:
            if isinstance(op, Put):
                old = state.get(op.key)
                created, version = (old.create_revision, old.version + 1) if old else (revision, 1)
                state[op.key] = KeyValue(op.key, op.value, created, revision, version, op.lease)
                events.append(Event(state[op.key], old))
            else:
                for key in sorted(k for k in state if covers(op.key, op.end, k)):
                    events.append(Event(KeyValue(key, b"", 0, revision, 0), state.pop(key)))
        if events:
            self.states.append(state)
            self.events += events

    @rule(
        conditions=st.lists(compares, max_size=2),
        success=st.lists(writes, min_size=1, max_size=3),
        failure=st.lists(writes, max_size=1),
    )
    def txn(self, conditions, success, failure):
        succeeded = all(map(self.holds, conditions))
        chosen = success if succeeded else failure
        clash = any(
            isinstance(a, Put) and i != j and covers(b.key, getattr(b, "end", b""), a.key)
            for i, a in enumerate(success)
            for j, b in enumerate(success)
        )
        leases = {op.lease for op in chosen if isinstance(op, Put)}
        if clash or leases - self.leases - {0}:
            with pytest.raises(DuplicateKey if clash else LeaseNotFound):
                self.store.txn(conditions, success, failure)
            return
        result = self.store.txn(conditions, success, failure)
        self.commit(chosen)
        assert (result.succeeded, result.revision) == (succeeded, self.revision)

    @rule(key=keys, value=values)
    def put(self, key, value):
        self.txn([], [Put(key, value)], [])

    @rule(key=keys, end=ends, limit=st.integers(0, 3), revision=revisions)
    def read(self, key, end, limit, revision):
        request = Range(key, end, limit, revision)
        if revision > self.revision or 0 < revision < self.compacted:
            with pytest.raises(FutureRevision if revision > self.revision else Compacted):
                self.store.range(request)
            return
        found = [kv for k, kv in sorted(self.states[revision or -1].items()) if covers(key, end, k)]
        assert self.store.range(request) == (found[: limit or None], len(found), self.revision)

    @rule(revision=revisions)
    def compact(self, revision):
        if self.compacted < revision <= self.revision:
            self.store.compact(revision)
            self.compacted = revision
        else:
            with pytest.raises(FutureRevision if revision > self.revision else Compacted):
                self.store.compact(revision)

    @rule()
    def grant(self):
        self.leases.add(self.store.grant_lease())

    @precondition(lambda self: self.leases)
    @rule()
    def revoke(self):
        self.leases.remove(lease := min(self.leases))
        self.store.revoke_lease(lease)
        self.commit([Delete(k) for k, kv in sorted(self.states[-1].items()) if kv.lease == lease])

    @rule(key=keys, end=ends, start=revisions)
    def watch(self, key, end, start):
        listener = Listener(key, end, start or self.revision + 1)
        watch = self.hub.add(key, end, start, listener)
        if listener.start < self.compacted:
            assert (listener.error.compact_revision, listener.events) == (self.compacted, [])
        else:
            self.watches.append((watch, listener))

    @precondition(lambda self: self.watches)
    @rule()
    def ask_progress_and_cancel(self):
        watch, listener = self.watches.pop(0)
        watch.request_progress()
        assert listener.progress == self.revision
        watch.cancel()

    @invariant()
    def every_watch_has_seen_its_events_once_and_in_order(self):
        assert len(self.hub) == len(self.watches)
        for _, w in self.watches:
            since = [event for event in self.events if event.kv.mod_revision >= w.start]
            assert w.events == [event for event in since if covers(w.key, w.end, event.kv.key)]

    @invariant()
    def every_revision_that_is_kept_reads_as_it_was(self):
        for revision in range(max(1, self.compacted), self.revision + 1):
            self.read(b"/", FROM_KEY, 0, revision)

    @invariant()
    def compaction_keeps_nothing_else(self):
        kept = sum(map(len, self.store._versions.values()))
        later = sum(event.kv.mod_revision > self.compacted for event in self.events)
        assert kept == len(self.states[self.compacted]) + later


TestStoreAgainstModel = StoreAgainstModel.TestCase
TestStoreAgainstModel.settings = settings(max_examples=150, stateful_step_count=40)
