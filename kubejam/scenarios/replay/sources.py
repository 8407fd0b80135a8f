"""Reads what the measures ask for from the API, the journal, the sockets, the clients and /metrics."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from kubejam.cluster.objects import UnknownResource
from kubejam.scenarios.file.measures import JOURNAL_KEYS, Connections, Measure, Metric, Objects, RunningPods
from kubejam.scenarios.file.parts import Selection
from kubejam.scenarios.file.references import located
from kubejam.scenarios.replay.clients import Cache, Call
from kubejam.scenarios.replay.cluster import ScenarioCluster
from kubejam.scenarios.replay.statistics import Sample
from kubejam.scenarios.replay.timeline import Timeline
from kubejam_apiserver.front.journal.entry import Record
from kubejam_apiserver.front.journal.match import Match
from kubejam_apiserver.status import StatusError
from kubejam_base.checking.errors import unknown
from kubejam_base.errors import CannotRun
from kubejam_base.lag import LagMonitor
from kubejam_base.metrics import Histogram
from kubejam_wire.kube.objects import Object, condition_is_true
from kubejam_wire.server.link import Link

MOST_SAMPLES = 1_000_000


class Sources:
    def __init__(self, cluster: ScenarioCluster, timeline: Timeline, lag: LagMonitor) -> None:
        """The run's time counts from now."""
        self.start = cluster.clock.now()
        self.samples: dict[str, list[Sample]] = {name: [] for name in cluster.plan.measures}
        self._cluster = cluster
        self._clock = cluster.clock
        self._timeline = timeline
        self._lag = lag
        self._measures = cluster.plan.measures
        self._matches = {
            name: Match(measure.requests, JOURNAL_KEYS)
            for name, measure in self._measures.items()
            if measure.requests is not None
        }
        self._unanswered: dict[str, list[Record]] = {name: [] for name in self._matches}
        self._last_record = 0
        self._connections: set[int] = set()
        self._read_until = self.start
        for name, measure in self._measures.items():
            if measure.calls is not None:
                cluster.on_call.append(partial(self._note_call, name, measure))

    async def read(self, *, final: bool = False) -> float:
        """Add what has happened since the last reading, and return the run's time."""
        now = self._clock.now()
        records = self._cluster.server.journal.records(self._last_record)
        self._last_record = records[-1].id if records else self._last_record
        dials = self._first_on_their_connections(records)
        for name, measure in self._measures.items():
            samples = self.samples[name]
            if measure.requests is not None:
                samples += self._requests(name, measure, records, final)
            elif measure.dials is not None:
                samples += (self._of_record(r, measure) for r in filter(measure.dials.match(), dials))
            elif measure.has_events:
                samples += self._events(measure, self._read_until, now)
            else:
                with located("measures", name, measure.source):
                    if (level := await self._level(measure)) is not None:
                        samples.append(Sample(now - self.start, level))
            samples.sort()
            if len(samples) > MOST_SAMPLES:
                raise CannotRun(f"the measure {name} has over {MOST_SAMPLES} events; shorten the run")
        self._read_until = now
        return now - self.start

    def _first_on_their_connections(self, records: list[Record]) -> list[Record]:
        first = []
        for record in records:
            if not record.is_webhook_call and record.client.connection not in self._connections:
                self._connections.add(record.client.connection)
                first.append(record)
        return first

    def _requests(self, name: str, measure: Measure, new: list[Record], final: bool) -> Iterator[Sample]:
        """A request is matched once its outcome is known. For a watch that is its status, or its state."""
        match = self._matches[name]
        waiting = self._unanswered[name] + new
        self._unanswered[name] = []
        for record in waiting:
            begun = record.action.verb == "watch" and record.status and "state" not in match.given
            if record.state == "open" and not begun and not final:
                self._unanswered[name].append(record)
            elif match(record):
                yield self._of_record(record, measure)

    def _of_record(self, record: Record, measure: Measure) -> Sample:
        entry = record.entry(epoch=0)
        group = ",".join(JOURNAL_KEYS[measure.by](record)) if measure.by else ""
        return Sample(self._clock.at(entry.time) - self.start, entry.duration * self._clock.speed, group)

    def _note_call(self, name: str, measure: Measure, call: Call) -> None:
        wanted = measure.calls
        assert wanted is not None
        fits = wanted.verb in (None, call.verb) and wanted.failed in (None, call.failed)
        if fits and _group_of(call.member) == wanted.client:
            group = call.member if measure.by else ""
            self.samples[name].append(Sample(call.ended - self.start, call.ended - call.began, group))

    def _events(self, measure: Measure, since: float, until: float) -> Iterator[Sample]:
        clock = self._clock
        events: list[tuple[str, float, float]] = [
            (member, time, ending.code)
            for member, time, ending in self._cluster.exits
            if _group_of(member) == measure.exits
        ]
        for node, heartbeat in self._cluster.heartbeats:
            if _group_of(node) == measure.heartbeat_failures:
                events += ((node, clock.at(failure.ended), 1) for failure in heartbeat.recent_failures)
        if measure.host_lag and (lost := self._lag.lost(clock.monotonic(since), clock.monotonic(until))):
            events.append(("", until, lost * clock.speed))
        for member, time, value in events:
            if since < time <= until:
                yield Sample(time - self.start, value, member if measure.by else "")

    async def _level(self, measure: Measure) -> float | None:
        """Return None if the level cannot be read now, because the only apiserver is down."""
        if measure.objects is not None:
            return await self._count_objects(measure.objects)
        if measure.stale is not None:
            return await self._count_stale(measure.stale)
        if measure.running_pods is not None:
            return self._count_running(measure.running_pods)
        if measure.connections is not None:
            return len(self._links(measure.connections))
        if measure.streams is not None:
            return max((len(link.http.exchanges) for link in self._links(measure.streams)), default=0)
        if measure.metric is not None:
            return self._read_metric(measure.metric)
        if measure.fired is not None:
            fired = {rule.id: rule.fired for rule in self._cluster.server.faults.fired()}
            return sum(fired.get(rule, 0) for rule in self._timeline.rules[measure.fired])
        return measure.value

    async def _select(self, wanted: Selection) -> list[Object] | None:
        """Read from storage, so that no fault and no lagging cache affects a measure."""
        cluster = self._cluster
        with suppress(StatusError, UnknownResource):  # The server may stop meanwhile, or get the CRD later.
            if cluster.readable:
                return await cluster.objects.select(
                    wanted.resource, wanted.namespace, wanted.selector, wanted.field_selector
                )
        return None

    async def _count_objects(self, wanted: Objects) -> int | None:
        if (objects := await self._select(wanted)) is None:
            return None
        return sum(
            (not wanted.with_condition or condition_is_true(obj, wanted.with_condition))
            and not (wanted.without_condition and condition_is_true(obj, wanted.without_condition))
            for obj in objects
        )

    async def _count_stale(self, group: str) -> int | None:
        """Return how many objects are missing, surplus or out of date in the group's worst cache."""
        truths: dict[Selection, Cache] = {}
        worst = 0
        for member in self._cluster.members[group]:
            for watch, cache in list(self._cluster.clients[member].caches.items()):
                if watch not in truths:
                    if (objects := await self._select(watch)) is None:
                        return None
                    truths[watch] = Cache()
                    truths[watch].replace(objects)
                differing = truths[watch].versions.items() ^ cache.versions.items()
                worst = max(worst, len({uid for uid, _ in differing}))
        return worst

    def _count_running(self, wanted: RunningPods) -> int:
        return sum(
            wanted.name in ("", worker.subject.name)
            and wanted.namespace in ("", worker.subject.namespace)
            and any(container.running for container in worker.containers)
            for kubelet in self._cluster.fleet.kubelets.values()
            for worker in kubelet.pods.workers.values()
        )

    def _links(self, wanted: Connections) -> list[Link]:
        match = wanted.match()
        return [
            link
            for link, client in self._cluster.server.journal.clients()
            if match.all_from(client)
            and wanted.silent in (None, bool(link.blackhole and link.blackhole.silent))
        ]

    def _read_metric(self, wanted: Metric) -> float | None:
        """Return the sum of the series that have the labels. A histogram counts its observations."""
        if not self._cluster.readable:
            return None
        everything = (*self._cluster.server.metrics.families(), *self._cluster.fleet.metrics())
        families = {family.name: family for family in everything}
        if (family := families.get(wanted.name)) is None:
            raise unknown("metric", wanted.name, families)
        for label in wanted.labels.keys() - set(family.labels):
            raise unknown("label", label, family.labels)
        chosen = [(family.labels.index(label), str(text)) for label, text in wanted.labels.items()]
        values = (v for labels, v in family.values.items() if all(labels[at] == text for at, text in chosen))
        return sum(sum(value.counts) if isinstance(value, Histogram) else value for value in values)


def _group_of(member: str) -> str:
    return member.rpartition("-")[0]
