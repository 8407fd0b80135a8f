"""A load profile, format 1. Whatever can be checked without a server is checked here."""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from kubejam.load.selectors import selector_params
from kubejam.load.sizes import Sizes
from kubejam.load.units import Duration, Seconds
from kubejam_base.checking.errors import Invalid
from kubejam_kubelet.impersonation import NodeIdentity
from kubejam_kubelet.releases import DEFAULT_RELEASE, Release, find_release
from kubejam_wire.kube.objects import Object, dig

FORMAT = 1
LISTS = ("list", "watch-list")
FIGURES = ("stream_wait", "watch_delay", "pod_start", "heartbeat_gap")

Rate = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Scale = Annotated[float, Meta(ge=0.001, le=1e6)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Encoding = Literal["json", "protobuf"]

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")
_SELECTING = ("selector", "field_selector", "all_namespaces")
_OPTIONS = {
    "get": ("cached",),
    "list": ("cached", "page_size", *_SELECTING),
    "watch-list": ("cached", *_SELECTING),
    "watch": ("hold", *_SELECTING),
}
_TEMPLATE_MAPPINGS = ("metadata", "metadata.labels", "metadata.annotations", "data", "spec")
_MOST_NODES = 10_000
_MOST_STEPS = 100
_LEAST_DRAIN = 5.0


class User(NamedTuple):
    """Whom a request is sent as. The empty name stands for the kubeconfig's own user."""

    name: str = ""
    groups: tuple[str, ...] = ()


class _Entry(Struct, frozen=True, kw_only=True):
    """What the entries of `requests` and `watches` have in common."""

    resource: str
    selector: str = ""
    field_selector: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require(self.user or not self.groups, "groups", "name a user as well")
        for key, names in (("user", filter(None, [self.user])), ("groups", self.groups)):
            _require(all(map(_HEADER_VALUE.fullmatch, names)), key, "a name must be one line of ASCII text")

    @property
    def acting_as(self) -> User:
        return User(self.user, self.groups)

    def _describe(self, *options: object) -> str:
        params = selector_params(self.selector, self.field_selector)
        fields = params.get("fieldSelector") and f"fields {params['fieldSelector']}"
        user = self.user and f"as {'+'.join((self.user, *self.groups))}"
        parts = (options[0], params.get("labelSelector"), fields, *options[1:], user)
        return ", ".join(str(part) for part in parts if part)


class Requests(_Entry, frozen=True, kw_only=True):
    verb: Literal["get", "list", "watch-list", "watch", "create", "patch", "delete"]
    rate: Rate
    ramp_to: Rate | None = None
    cached: bool = False
    page_size: Count = 0
    all_namespaces: bool = False
    hold: Duration = Seconds(0)
    encoding: Encoding | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.rate or self.ramp_to, "rate", "it must be above 0")
        for option in ("cached", "page_size", "hold", *_SELECTING):
            allowed = option in _OPTIONS.get(self.verb, ()) or not getattr(self, option)
            _require(allowed, option, f"a {self.verb} takes no {option}")
        _require(not (self.cached and self.page_size), "page_size", "a cached list is never paged")

    @property
    def final_rate(self) -> float:
        return self.rate if self.ramp_to is None else self.ramp_to

    @property
    def variant(self) -> str:
        """The options that tell this entry from others with its verb and resource."""
        kind = "cached" if self.cached else self.page_size and f"pages of {self.page_size}"
        return self._describe(kind, self.all_namespaces and "all namespaces", self.encoding)


class Watches(_Entry, frozen=True, kw_only=True):
    count: Annotated[int, Meta(ge=1, le=1_000_000)]
    scope: Literal["collection", "object"] = "collection"

    @property
    def variant(self) -> str:
        return self._describe(self.scope == "object" and "one object")


class Objects(Struct, frozen=True, kw_only=True):
    resource: str
    count: Count = 10
    size: Sizes = 1024
    template: Object | None = None

    def __post_init__(self) -> None:
        _require(self.size != (), "size", "give at least one size")
        for path in _TEMPLATE_MAPPINGS:
            value = dig(self.template, *path.split("."))
            _require(isinstance(value, dict | None), "template", f"{path} must be a mapping")
        taints = dig(self.template, "spec", "taints")
        _require(isinstance(taints, list | None), "template", "spec.taints must be a list")


class PodResources(Struct, frozen=True, kw_only=True, omit_defaults=True):
    requests: dict[str, str | float] = {}
    limits: dict[str, str | float] = {}


class Fleet(Struct, frozen=True, kw_only=True):
    nodes: Annotated[int, Meta(ge=1, le=_MOST_NODES)]
    release: str | float = DEFAULT_RELEASE
    strategy: str | None = None
    identity: NodeIdentity = "auto"
    pods_per_node: Annotated[int, Meta(ge=0, le=1000)] = 0
    configmaps_per_pod: Annotated[int, Meta(ge=0, le=1000)] = 0
    secrets_per_pod: Annotated[int, Meta(ge=0, le=1000)] = 0
    immutable: Share = 0
    size: Sizes = 1024
    run_for: Duration | None = None
    churn: Rate = 0
    updates: Rate = 0

    def __post_init__(self) -> None:
        self.kubelet_release()
        _require(self.size != (), "size", "give at least one size")
        _require(self.pods_per_node or not self.churn, "churn", "it needs pods_per_node")
        mutable = self.pods_per_node and self.objects_per_pod and self.immutable < 1
        _require(mutable or not self.updates, "updates", "it needs pods with mutable ConfigMaps or Secrets")

    def kubelet_release(self) -> Release:
        return find_release(str(self.release), self.strategy)

    @property
    def objects_per_pod(self) -> int:
        return self.configmaps_per_pod + self.secrets_per_pod

    @property
    def mounts(self) -> list[str]:
        """The resource of each object that a pod mounts."""
        return ["configmaps"] * self.configmaps_per_pod + ["secrets"] * self.secrets_per_pod


class Search(Struct, frozen=True, kw_only=True):
    start: Scale = field(default=1, name="from")
    to: Scale
    step: Scale = 1

    def __post_init__(self) -> None:
        _require(self.start <= self.to, "from", "it must not be above `to`")
        _require(
            (self.to - self.start) / self.step < _MOST_STEPS, "step", f"that is over {_MOST_STEPS} steps"
        )


class Limits(Struct, frozen=True, kw_only=True, omit_defaults=True):
    p50: Duration | None = None
    p90: Duration | None = None
    p99: Duration | None = None
    max: Duration | None = None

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
        """Return the profile's limits for a verb, or Kubernetes' own objectives if it has none."""
        if verb in LISTS:
            return self.lists.given() or self.given() or {"p99": 30.0}
        return self.given() or {"p99": 1.0}

    def of_figure(self, figure: str) -> dict[str, float]:
        limits: Limits = getattr(self, figure)
        return limits.given()


class Profile(Struct, frozen=True, kw_only=True):
    format: int
    description: str = ""
    namespace: str | None = None
    duration: Duration
    ramp: Duration = Seconds(0)
    warmup: Duration = Seconds(0)
    drain: Duration | None = None
    timeout: Duration = Seconds(60)
    arrivals: Literal["constant", "poisson"] = "constant"
    seed: int = 0
    connections: Annotated[int, Meta(ge=1, le=10_000)] = 1
    pool: Literal["dial", "wait"] = "dial"
    encoding: Encoding = "json"
    gzip: bool = False
    pod_resources: PodResources | None = None
    definitions: tuple[Object, ...] = ()
    objects: tuple[Objects, ...] = ()
    requests: tuple[Requests, ...] = ()
    watches: tuple[Watches, ...] = ()
    fleet: Fleet | None = None
    search: Search | None = None
    thresholds: Thresholds = Thresholds()

    def __post_init__(self) -> None:
        _require(self.duration > 0, "duration", "it must be above 0")
        _require(self.timeout > 0, "timeout", "it must be above 0")
        if not (self.requests or self.watches or self.fleet):
            raise ValueError("there is no load; give requests, watches or a fleet")
        valid = self.namespace is None or _NAMESPACE.fullmatch(self.namespace)
        _require(valid, "namespace", f'"{self.namespace}" cannot be the name of a namespace')
        for definition in self.definitions:
            labels = dig(definition, "metadata", "labels")
            _require(isinstance(labels or {}, dict), "definitions", "metadata.labels must be a mapping")
        nodes = self.most_nodes
        _require(nodes <= _MOST_NODES, "search", f"it would reach {nodes} nodes; the most is {_MOST_NODES}")

    @property
    def scales(self) -> list[float]:
        """The factor on the load in each step. Without a search there is one step."""
        if (search := self.search) is None:
            return [1.0]
        steps = int((search.to - search.start) / search.step + 1e-9)
        return [round(float(search.start + number * search.step), 9) for number in range(steps + 1)]

    @property
    def most_nodes(self) -> int:
        return 0 if self.fleet is None else scaled(self.fleet.nodes, self.scales[-1])

    @property
    def lead_in(self) -> float:
        """The seconds of load before any is counted."""
        return self.ramp + self.warmup

    @property
    def skips_watch_delay(self) -> bool:
        """Whether its threshold is left out, because the kubelets' strategy watches nothing."""
        unwatched = self.fleet is not None and self.fleet.kubelet_release().strategy != "watch"
        return unwatched and not self.watches and bool(self.thresholds.watch_delay.given())

    def limits_of(self, figure: str) -> dict[str, float]:
        return {} if figure == "watch_delay" and self.skips_watch_delay else self.thresholds.of_figure(figure)

    @property
    def drain_seconds(self) -> float:
        """How long the end of a run waits for open operations: until they have missed their thresholds."""
        if self.drain is not None:
            return self.drain
        limits = [limit for each in self.requests for limit in self.thresholds.of_verb(each.verb).values()]
        for awaited in (self.thresholds, self.thresholds.pod_start, self.thresholds.watch_delay):
            limits += awaited.given().values()
        return max([_LEAST_DRAIN, *limits])


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def _require(holds: object, key: str, problem: str) -> None:
    if not holds:
        raise Invalid.at((key,), problem)
