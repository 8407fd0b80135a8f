"""Estimates how many bytes a run puts into etcd.

etcd stores the whole object again for every change, and keeps old revisions until it is compacted.
So a run can write far more than the objects that exist at any one time.
"""

from typing import NamedTuple

import msgspec

from kubejam.load.plan import Plan
from kubejam.load.profile import Fleet, scaled
from kubejam.load.sizes import mean_size
from kubejam.load.traffic.arrivals import Schedule
from kubejam_wire.kube.names import ApiResource

# Sizes as kube-apiserver 1.34 stores them, with their managedFields.
_METADATA = 400
_POD = 3250
_NODE = 1900 + 450  # With its CSINode.
_LEASE = 600
_EVENT = 800
_WRITES_OF_A_POD = 3
_EVENTS_OF_A_POD = 4
_EVENTS_OF_A_NODE = 6
_SECONDS_BETWEEN_HEARTBEATS = 10


class Storage(NamedTuple):
    held: float
    """The bytes of the objects that exist when there are most."""
    written: float
    """The bytes of all revisions that the run writes."""


def estimate_storage(plan: Plan) -> Storage:
    """Return the estimate for the whole run. For a search, it assumes that every step is taken."""
    held = written = sum(plan.objects(each).count * _object_size(plan, each) for each in plan.created_first())
    to_delete = 0.0
    for entry in plan.profile.requests:
        if entry.verb in ("create", "patch", "delete"):
            size = _object_size(plan, plan.resources[entry.resource])
            at_scale_one = Schedule(plan.profile, entry.rate, entry.final_rate, "").expected() * size
            total = at_scale_one * sum(plan.profile.scales)
            written += total
            held += total if entry.verb == "create" else 0
            to_delete += at_scale_one * plan.profile.scales[-1] if entry.verb == "delete" else 0
    fleet = _fleet_storage(plan, plan.profile.fleet) if plan.profile.fleet else Storage(0, 0)
    return Storage(held + to_delete + fleet.held, written + fleet.written)


def _object_size(plan: Plan, resource: ApiResource) -> float:
    padding = mean_size(plan.objects(resource).size)
    return _METADATA + len(msgspec.json.encode(plan.template(resource))) + padding


def _fleet_storage(plan: Plan, fleet: Fleet) -> Storage:
    profile = plan.profile
    nodes = scaled(fleet.nodes, profile.scales[-1])
    pods = nodes * fleet.pods_per_node
    at_unit_rate = Schedule(profile, 1, 1, "").expected() * sum(profile.scales)
    replaced = fleet.churn * at_unit_rate
    heartbeats = fleet.nodes * at_unit_rate / _SECONDS_BETWEEN_HEARTBEATS
    mounted = _METADATA + mean_size(fleet.size)
    mounts = fleet.objects_per_pod * mounted
    events = nodes * _EVENTS_OF_A_NODE + (pods + replaced) * _EVENTS_OF_A_POD
    never_removed = nodes * (_NODE + _LEASE) + events * _EVENT
    changes = heartbeats * _LEASE + fleet.updates * at_unit_rate * mounted
    return Storage(
        never_removed + pods * (_POD + mounts),
        never_removed + (pods + replaced) * (_WRITES_OF_A_POD * _POD + mounts) + changes,
    )
