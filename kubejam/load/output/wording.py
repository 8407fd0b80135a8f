"""Describes a plan in words, for `--dry-run` and for the question before a run."""

from kubejam.load.cluster import permissions
from kubejam.load.cluster.users import grants
from kubejam.load.plan import Plan
from kubejam.load.profile import FIGURES, Fleet, Profile, Requests
from kubejam.load.run import Placement
from kubejam.load.sizes import describe_sizes
from kubejam.load.storage import estimate_storage
from kubejam.load.traffic.arrivals import Schedule
from kubejam.load.units import readable, readable_size
from kubejam.load.verdict import FIGURE_LABELS
from kubejam.terminal import counted
from kubejam_kubelet.naming import FAKE_TAINT
from kubejam_wire.kube.runs import RUN_LABEL


def describe(plan: Plan, placement: Placement) -> list[str]:
    profile = plan.profile
    lines = [f"{'work in' if profile.namespace else 'create'} the namespace {plan.namespace}"]
    lines += (f"create the CustomResourceDefinition {each['metadata']['name']}" for each in plan.definitions)
    for resource in plan.created_first():
        objects = plan.objects(resource)
        lines.append(f"create {objects.count} {resource.name} with {describe_sizes(objects.size)} of padding")
    if profile.fleet is not None:
        lines += _fleet(plan, profile.fleet)
    for watches in profile.watches:
        options = f" ({watches.variant})" if watches.variant else ""
        lines.append(f"hold {watches.count} watches on {plan.resources[watches.resource].name}{options}")
    lines += (_requests(plan, entry) for entry in profile.requests)
    lines += (f"grant {user.name} {permissions.name(needs)}" for user, needs in grants(plan).items())
    storage = estimate_storage(plan)
    if storage.written:
        held, written = map(readable_size, storage)
        lines.append(f"store about {held}, and write about {written} to etcd with every revision counted")
    lines.append(_timing(profile))
    if profile.search is not None:
        scales = ", ".join(f"{scale:g}" for scale in profile.scales)
        lines.append(f"do so at {scales} times the rates, watches and nodes, until a threshold is missed")
    if placement.image:
        pods = counted(placement.shards, "pod")
        lines.append(
            f"send from an Indexed Job of {pods} of {placement.image}, with a ServiceAccount and roles"
        )
    elif placement.shards > 1:
        lines.append(f"send from {placement.shards} local processes")
    lines.append(f"require {_thresholds(profile)}")
    return [*lines, f"label all that it creates {RUN_LABEL}={plan.run}, and delete it at the end"]


def _fleet(plan: Plan, fleet: Fleet) -> list[str]:
    release = fleet.kubelet_release()
    lines = [
        f"register {counted(fleet.nodes, 'Node')} as kubelet {release.version} with the {release.strategy} "
        f"strategy, tainted {FAKE_TAINT}:NoSchedule"
        + (", each acting as system:node:NAME" if plan.nodes_have_own_names else ""),
        "at the end, delete any other owner's pods that were bound to those Nodes",
    ]
    if pods := fleet.nodes * fleet.pods_per_node:
        configmaps = pods * fleet.configmaps_per_pod
        secrets = pods * fleet.secrets_per_pod
        lines.append(
            f"bind {counted(pods, 'pod')} to them, "
            f"with {counted(configmaps, 'ConfigMap')} and {counted(secrets, 'Secret')}"
            + (f" of {describe_sizes(fleet.size)}" if fleet.objects_per_pod else "")
        )
    if fleet.churn:
        lines.append(f"replace {fleet.churn:g} pods a second, with what they mount")
    if fleet.updates:
        lines.append(f"update {fleet.updates:g} mounted objects a second")
    return lines


def _requests(plan: Plan, entry: Requests) -> str:
    line = f"{entry.verb} {plan.resources[entry.resource].name}" + (
        f" ({entry.variant})" if entry.variant else ""
    )
    line += f" {entry.rate:g} times a second" + (
        "" if entry.ramp_to is None else f", ramping to {entry.ramp_to:g}"
    )
    if entry.verb in ("create", "delete"):
        total = Schedule(plan.profile, entry.rate, entry.final_rate, "").expected()
        line += f": about {total:.0f} objects" + (
            ", which it creates first" if entry.verb == "delete" else ""
        )
    return line


def _timing(profile: Profile) -> str:
    before = [
        f"a {name} of {readable(s)}" for name, s in (("ramp", profile.ramp), ("warm-up", profile.warmup)) if s
    ]
    line = f"measure for {readable(profile.duration)}" + (f" after {' and '.join(before)}" if before else "")
    if profile.requests or profile.watches:
        full = "dial another" if profile.pool == "dial" else "wait"
        connections = counted(profile.connections, "connection")
        line += f", with {profile.arrivals} arrivals on {connections} ({full} when full)"
        line += f", in {profile.encoding}" * (profile.encoding != "json") + ", accepting gzip" * profile.gzip
    return line


def _thresholds(profile: Profile) -> str:
    thresholds = profile.thresholds
    subjects = {"one object": thresholds.of_verb("get"), "lists": thresholds.of_verb("list")}
    subjects |= {FIGURE_LABELS[figure]: profile.limits_of(figure) for figure in FIGURES}
    limits = (
        f"{statistic} within {readable(limit)} for {subject}"
        for subject, given in subjects.items()
        for statistic, limit in given.items()
    )
    return f"{', '.join(limits)}, and at most {thresholds.errors * 100:g}% errors"
