"""Chooses between API Priority and Fairness and max-in-flight, as the server's settings say."""

from collections.abc import Iterator

from kubejam_apiserver.flowcontrol.fairness import Fairness
from kubejam_apiserver.flowcontrol.figures import Figures
from kubejam_apiserver.flowcontrol.inflight import MaxInFlight
from kubejam_apiserver.front.chain import Filter
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.settings import ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_base.metrics import Family, Labels
from kubejam_base.tasks import Tasks

_DEFAULT_READS = 400
_DEFAULT_WRITES = 200


class FlowControl:
    """Each apiserver has the limits to itself, and they share the metrics."""

    def __init__(self, settings: ServerSettings, clock: Clock) -> None:
        reads = settings.max_requests_inflight
        writes = settings.max_mutating_requests_inflight
        self._reads = _DEFAULT_READS if reads is None else reads
        self._writes = _DEFAULT_WRITES if writes is None else writes
        if settings.priority_and_fairness and not self._reads + self._writes:
            raise BadInput(
                "priority and fairness needs seats: the two limits on requests in flight add up to 0"
            )
        self._settings = settings
        self._clock = clock
        self._figures = Figures()
        self._latest: Fairness | None = None

    async def start(self, registry: Registry, tasks: Tasks) -> Filter:
        """Return the filter of an apiserver that is starting."""
        if not self._settings.priority_and_fairness:
            return MaxInFlight(self._reads, self._writes).filter
        fairness = Fairness(
            registry, self._reads + self._writes, self._settings.request_timeout, self._figures
        )
        await fairness.start()
        tasks.spawn(fairness.lend_and_borrow(self._clock))
        self._latest = fairness
        return fairness.filter

    def metrics(self) -> Iterator[Family]:
        """With several apiservers, the limits are those of the one that started last."""
        if self._latest is not None:
            limited = {(name,): each for name, each in self._latest.levels.items() if not each.exempt}
            nominal: dict[Labels, int] = {labels: each.nominal for labels, each in limited.items()}
            yield from self._figures.families(
                nominal, {labels: each.level.limit for labels, each in limited.items()}
            )
