"""The sections that say what runs: the control plane, groups of nodes, and groups of clients."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from kubejam.scenarios.file.values import Time, require
from kubejam_apiserver.auth.modes import parse_modes
from kubejam_apiserver.controllers.table import select
from kubejam_apiserver.settings import MOST_APISERVERS, ServerSettings
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput
from kubejam_kubelet.releases import DEFAULT_RELEASE, RELEASES, Release, Strategy, find_release
from kubejam_wire.client.pool import GO_1_11, GO_CURRENT
from kubejam_wire.kube.objects import Object

Limit = Annotated[int, Meta(ge=0, le=1_000_000)]
PerPod = Annotated[int, Meta(ge=0, le=1000)]

_POOLS = {"wait": GO_1_11, "dial": GO_CURRENT}
_READS = ("get", "list")


class ControlPlane(Struct, frozen=True, kw_only=True):
    apiservers: Annotated[int, Meta(ge=1, le=MOST_APISERVERS)] = 1
    controllers: tuple[str, ...] = ("*",)
    authorization_mode: str = "AlwaysAllow"
    max_streams: Annotated[int, Meta(ge=1, le=1_000_000)] = 100
    node_grace_period: Time = 50
    request_timeout: Time = 60
    consistent_list_from_cache: bool = True
    enable_priority_and_fairness: bool = False
    max_requests_inflight: Limit | None = None
    max_mutating_requests_inflight: Limit | None = None

    def __post_init__(self) -> None:
        for key in ("node_grace_period", "request_timeout"):
            require(getattr(self, key), key, "it must be above 0")
        for key, check in (("controllers", select), ("authorization_mode", parse_modes)):
            try:
                check(getattr(self, key))
            except BadInput as error:
                require(False, key, str(error))

    def server_settings(self, clock: Clock) -> ServerSettings:
        return ServerSettings(
            apiservers=self.apiservers,
            controllers=self.controllers,
            authorization_modes=parse_modes(self.authorization_mode),
            max_streams=self.max_streams,
            node_grace_period=self.node_grace_period,
            request_timeout=clock.real(self.request_timeout),
            consistent_list_from_cache=self.consistent_list_from_cache,
            priority_and_fairness=self.enable_priority_and_fairness,
            max_requests_inflight=self.max_requests_inflight,
            max_mutating_requests_inflight=self.max_mutating_requests_inflight,
        )


def read_release(value: Any) -> str:
    """YAML reads 1.34 as a number."""
    if str(value).removeprefix("v") not in RELEASES:
        raise ValueError(f"one of {', '.join(RELEASES)}")
    return str(value)


class Group(Struct, frozen=True, kw_only=True):
    """Nodes and clients behave as the client-go of a release does, apart from the keys that are set."""

    started: bool = True
    release: Annotated[str, read_release] = DEFAULT_RELEASE
    pool: Literal["dial", "wait"] | None = None
    health_check_pings: bool | None = None
    retries_reads: bool | None = None
    bookmarks: bool | None = None
    first_list: Literal["cached", "consistent"] = "cached"
    relist: Literal["cached", "last-version", "consistent"] | None = None

    def behaviour(self) -> Release:
        release = find_release(self.release)
        reflector = structs.replace(
            release.reflector,
            consistent_first_list=self.first_list == "consistent",
            consistent_relists=self.relist == "consistent",
            **self._given("bookmarks"),
        )
        if self.relist is not None:
            reflector = structs.replace(reflector, relist_at_last_version=self.relist == "last-version")
        pool = _POOLS[self.pool] if self.pool else release.pool
        return replace(
            release, reflector=reflector, pool=pool, **self._given("health_check_pings", "retries_reads")
        )

    def _given(self, *keys: str) -> dict[str, Any]:
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}


class Nodes(Group, frozen=True, kw_only=True):
    nodes: Annotated[int, Meta(ge=0, le=1000)]
    strategy: Strategy | None = None
    releases_finished_pods: bool | None = None
    closes_busy_connections: bool | None = None
    qps: Annotated[float, Meta(ge=0.01, le=1_000_000)] | None = None
    burst: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    pods_per_node: PerPod = 0
    configmaps_per_pod: PerPod = 0
    secrets_per_pod: PerPod = 0

    def behaviour(self) -> Release:
        keys = ("strategy", "releases_finished_pods", "closes_busy_connections", "qps", "burst")
        return replace(super().behaviour(), **self._given(*keys))


class Selection(Struct, frozen=True, kw_only=True):
    """Some of the objects of one resource. Without a namespace, they are in any."""

    resource: str
    namespace: str = ""
    selector: str = ""
    field_selector: str = ""


class Requests(Selection, frozen=True, kw_only=True):
    verb: Literal["get", "list", "create", "patch"]
    rate: Annotated[float, Meta(ge=0, le=10_000)]
    name: str = ""
    cached: bool = False
    body: Object | None = None

    def __post_init__(self) -> None:
        verb = self.verb
        named = verb in ("get", "patch")
        require(self.name or not named, "verb", f"a {verb} needs the name of its object")
        for key, allowed in (
            ("name", named),
            ("cached", verb in _READS),
            ("body", verb not in _READS),
            ("selector", verb == "list"),
            ("field_selector", verb == "list"),
        ):
            require(allowed or not getattr(self, key), key, f"a {verb} takes no {key}")


class Clients(Group, frozen=True, kw_only=True):
    count: Annotated[int, Meta(ge=0, le=1000)] = 1
    user: str = ""
    groups: tuple[str, ...] = ()
    timeout: Time = 60
    watches: tuple[Selection, ...] = ()
    requests: tuple[Requests, ...] = ()
    command: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        emulated = self.watches or self.requests
        if not (emulated or self.command):
            raise ValueError("it needs watches, requests or a command")
        require(not (emulated and self.command), "command", "a command makes its own watches and requests")
        require(not (self.command and self.user), "user", "a command runs as the administrator")
        require(self.user or not self.groups, "groups", "name a user as well")
        require(self.timeout, "timeout", "it must be above 0")
        for key, names in (("user", [self.user]), ("groups", self.groups)):
            one_line = all(name.isascii() and name.isprintable() and name == name.strip() for name in names)
            require(one_line, key, "a name must be one line of ASCII text")
