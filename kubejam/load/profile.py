"""A load profile, format 1. Whatever can be checked without a server is checked here."""

import re
from collections.abc import Collection
from typing import Annotated

from msgspec import Meta, Struct, field

from kubejam.load.units import Bytes, Seconds
from kubejam_base.errors import BadInput
from kubejam_kubelet.releases import DEFAULT_RELEASE, find_release
from kubejam_wire.kube.objects import Object, dig

FORMAT = 1
LISTS = ("list", "watch-list")
FIGURES = ("stream_wait", "watch_delay", "pod_start", "heartbeat_gap")

Rate = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Scale = Annotated[float, Meta(ge=0.001, le=1e6)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Name = Annotated[str, Meta(min_length=1)]

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_OPTIONS = {
    "get": ("cached",),
    "list": ("cached", "page_size", "selector", "all_namespaces"),
    "watch-list": ("cached", "selector", "all_namespaces"),
    "watch": ("hold", "selector", "all_namespaces"),
    "create": (),
    "patch": (),
    "delete": (),
}
_MOST_NODES = 10_000
_MOST_STEPS = 100
_LARGEST_OBJECT = 1 << 20
_LEAST_DRAIN = 5.0


class _Section(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class Requests(_Section, frozen=True, kw_only=True):
    verb: str
    resource: Name
    rate: Rate
    ramp_to: Rate | None = None
    cached: bool = False
    page_size: Count = 0
    selector: str = ""
    all_namespaces: bool = False
    hold: Seconds = Seconds(0)

    def __post_init__(self) -> None:
        _choose("verb", self.verb, _OPTIONS)
        _require(self.rate or self.ramp_to, "rate must be above 0")
        for option in ("cached", "page_size", "selector", "all_namespaces", "hold"):
            _require(
                option in _OPTIONS[self.verb] or not getattr(self, option), f"a {self.verb} takes no {option}"
            )
        _require(
            not (self.cached and self.page_size), "a cached list is never paged; drop cached or page_size"
        )

    @property
    def final_rate(self) -> float:
        return self.rate if self.ramp_to is None else self.ramp_to

    @property
    def variant(self) -> str:
        kind = "cached" if self.cached else f"pages of {self.page_size}" if self.page_size else ""
        return ", ".join(filter(None, (kind, self.selector, "all namespaces" if self.all_namespaces else "")))


class Watches(_Section, frozen=True, kw_only=True):
    resource: Name
    count: Annotated[int, Meta(ge=1, le=1_000_000)]
    scope: str = "collection"

    def __post_init__(self) -> None:
        _choose("scope", self.scope, ("collection", "object"))


class Objects(_Section, frozen=True, kw_only=True):
    resource: Name
    count: Count = 10
    size: Bytes = Bytes(1024)
    template: Object | None = None

    def __post_init__(self) -> None:
        _require(self.size <= _LARGEST_OBJECT, "size must be at most 1Mi")
        for path in (
            ("metadata",),
            ("metadata", "labels"),
            ("metadata", "annotations"),
            ("data",),
            ("spec",),
        ):
            value = dig(self.template, *path)
            _require(value is None or isinstance(value, dict), f"template.{'.'.join(path)} must be a mapping")
        taints = dig(self.template, "spec", "taints")
        _require(taints is None or isinstance(taints, list), "template.spec.taints must be a list")


class Fleet(_Section, frozen=True, kw_only=True):
    nodes: Annotated[int, Meta(ge=1, le=_MOST_NODES)]
    release: str | float = DEFAULT_RELEASE
    strategy: str | None = None
    pods_per_node: Annotated[int, Meta(ge=0, le=1000)] = 0
    configmaps_per_pod: Annotated[int, Meta(ge=0, le=1000)] = 0
    secrets_per_pod: Annotated[int, Meta(ge=0, le=1000)] = 0
    immutable: Share = 0
    size: Bytes = Bytes(1024)
    run_for: Seconds | None = None
    churn: Rate = 0
    updates: Rate = 0

    def __post_init__(self) -> None:
        try:
            find_release(str(self.release), self.strategy)
        except BadInput as error:
            raise ValueError(str(error)) from None
        _require(self.size <= _LARGEST_OBJECT, "size must be at most 1Mi")
        _require(self.pods_per_node or not self.churn, "churn needs pods_per_node")
        mutable = self.pods_per_node and self.objects_per_pod and self.immutable < 1
        _require(
            mutable or not self.updates, "updates needs pods with ConfigMaps or Secrets that are mutable"
        )

    @property
    def objects_per_pod(self) -> int:
        return self.configmaps_per_pod + self.secrets_per_pod

    @property
    def mounts(self) -> list[str]:
        """The resource of each object that a pod mounts."""
        return ["configmaps"] * self.configmaps_per_pod + ["secrets"] * self.secrets_per_pod


class Search(_Section, frozen=True, kw_only=True):
    start: Scale = field(default=1, name="from")
    to: Scale
    step: Scale = 1

    def __post_init__(self) -> None:
        _require(self.start <= self.to, "from must not be above to")
        _require((self.to - self.start) / self.step < _MOST_STEPS, f"that is more than {_MOST_STEPS} steps")


class Limits(_Section, frozen=True, kw_only=True, omit_defaults=True):
    p50: Seconds | None = None
    p90: Seconds | None = None
    p99: Seconds | None = None
    max: Seconds | None = None

    def given(self) -> dict[str, float]:
        limits = {"p50": self.p50, "p90": self.p90, "p99": self.p99, "max": self.max}
        return {statistic: float(limit) for statistic, limit in limits.items() if limit is not None}


class Thresholds(Limits, frozen=True, kw_only=True):
    lists: Limits = Limits()
    stream_wait: Limits = Limits()
    watch_delay: Limits = Limits()
    pod_start: Limits = Limits()
    heartbeat_gap: Limits = Limits()
    errors: Share = 0.01

    def of_verb(self, verb: str) -> dict[str, float]:
        """Kubernetes' own objectives, unless the profile has others."""
        if verb in LISTS:
            return self.lists.given() or self.given() or {"p99": 30.0}
        return self.given() or {"p99": 1.0}

    def of_figure(self, figure: str) -> dict[str, float]:
        limits: Limits = getattr(self, figure)
        return limits.given()


class Profile(_Section, frozen=True, kw_only=True):
    format: int
    description: str = ""
    namespace: str | None = None
    duration: Seconds
    ramp: Seconds = Seconds(0)
    warmup: Seconds = Seconds(0)
    drain: Seconds | None = None
    timeout: Seconds = Seconds(60)
    arrivals: str = "constant"
    seed: int = 0
    connections: Annotated[int, Meta(ge=1, le=10_000)] = 1
    pool: str = "dial"
    definitions: tuple[Object, ...] = ()
    objects: tuple[Objects, ...] = ()
    requests: tuple[Requests, ...] = ()
    watches: tuple[Watches, ...] = ()
    fleet: Fleet | None = None
    search: Search | None = None
    thresholds: Thresholds = Thresholds()

    def __post_init__(self) -> None:
        _require(self.duration > 0, "duration must be above 0")
        _require(self.timeout > 0, "timeout must be above 0")
        _choose("arrivals", self.arrivals, ("constant", "poisson"))
        _choose("pool", self.pool, ("dial", "wait"))
        _require(
            self.requests or self.watches or self.fleet, "there is no load; give requests, watches or a fleet"
        )
        valid = self.namespace is None or _NAMESPACE.fullmatch(self.namespace)
        _require(valid, f'"{self.namespace}" cannot be the name of a namespace')
        for definition in self.definitions:
            labels = dig(definition, "metadata", "labels")
            _require(isinstance(labels or {}, dict), "definitions: metadata.labels must be a mapping")
        if self.fleet is not None:
            nodes = scaled(self.fleet.nodes, self.scales[-1])
            _require(nodes <= _MOST_NODES, f"the search would reach {nodes} nodes; the most is {_MOST_NODES}")

    @property
    def scales(self) -> list[float]:
        if (search := self.search) is None:
            return [1.0]
        steps = int((search.to - search.start) / search.step + 1e-9)
        return [round(float(search.start + number * search.step), 9) for number in range(steps + 1)]

    @property
    def lead_in(self) -> float:
        """The seconds of load before any is counted."""
        return self.ramp + self.warmup

    @property
    def drain_seconds(self) -> float:
        """How long the end of a run waits for what is open: until that has missed its threshold."""
        if self.drain is not None:
            return self.drain
        limits = [limit for each in self.requests for limit in self.thresholds.of_verb(each.verb).values()]
        for awaited in (self.thresholds, self.thresholds.pod_start, self.thresholds.watch_delay):
            limits += awaited.given().values()
        return max([_LEAST_DRAIN, *limits])


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _choose(key: str, value: str, choices: Collection[str]) -> None:
    _require(value in choices, f'{key} cannot be "{value}"; choose from: {", ".join(choices)}')
