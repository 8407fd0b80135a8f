"""The top level of a scenario file.

The `Header` is the same for all variants. The rest of the file is read once for each variant, with
that variant's changes and settings put in, and gives its `Plan`.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kubejam.scenarios.file.measures import Conditions, Measure, Verdicts
from kubejam.scenarios.file.parts import Clients, ControlPlane, Nodes
from kubejam.scenarios.file.steps import Step, Workload
from kubejam.scenarios.file.values import Time, check_keys, check_names, require
from kubejam_base.checking.errors import Invalid
from kubejam_base.clock import MAX_SPEED, MIN_SPEED
from kubejam_kubelet.behaviour.rule import Rule

APISERVER = "apiserver"

_MOST_VARIANTS = 16


class Variant(Struct, frozen=True, kw_only=True):
    name: str
    differs: str = ""
    expect: Literal["incident", "healthy"] | None = None
    set: dict[str, Any] = {}
    """Each key is a setting, or a place in the file such as `fleet.node.release`."""

    def __post_init__(self) -> None:
        require(self.name and self.name.isprintable(), "name", "it must be one line of text")


class Header(Struct, frozen=True, kw_only=True):
    format: Literal[1]
    summary: str = ""
    upstream: str = ""
    max_speed: Annotated[float, Meta(ge=MIN_SPEED, le=MAX_SPEED)] = MAX_SPEED
    settings: dict[str, Any] = {}
    variants: tuple[Variant, ...] = (Variant(name="default"),)

    def __post_init__(self) -> None:
        check_keys("settings", self.settings)
        for name in self.settings.keys() & {"speed", "template"}:
            raise Invalid.at(("settings", name), "result.json uses that name; choose another")
        is_link = not self.upstream or self.upstream.startswith(("https://", "http://"))
        require(is_link, "upstream", "it must be a link that starts with https://")
        require(0 < len(self.variants) <= _MOST_VARIANTS, "variants", f"give from 1 to {_MOST_VARIANTS}")
        names = [variant.name for variant in self.variants]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise Invalid.at(("variants", index, "name"), f'another variant is called "{name}"')


class Plan(Struct, frozen=True, kw_only=True):
    duration: Time
    until: Conditions = {}
    control_plane: ControlPlane = ControlPlane()
    fleet: dict[str, Nodes] = {}
    pod_behaviour: tuple[Rule, ...] = ()
    clients: dict[str, Clients] = {}
    workload: tuple[Workload, ...] = ()
    timeline: tuple[Step, ...] = ()
    measures: dict[str, Measure]
    verdict: Verdicts

    def __post_init__(self) -> None:
        require(self.duration >= 1, "duration", "it must be at least 1s")
        check_names("fleet", self.fleet)
        check_names("clients", self.clients)
        check_keys("measures", self.measures)
        if "seconds" in self.measures:
            raise Invalid.at(("measures", "seconds"), "that is the length of the run; choose another name")

    def members(self) -> dict[str, list[str]]:
        """Return the names of the apiservers, nodes and clients, by their group."""
        sizes = {
            APISERVER: self.control_plane.apiservers,
            **{name: group.nodes for name, group in self.fleet.items()},
            **{name: group.count for name, group in self.clients.items()},
        }
        return {group: [f"{group}-{number}" for number in range(size)] for group, size in sizes.items()}
