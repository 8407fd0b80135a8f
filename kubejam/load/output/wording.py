"""A plan in words, for `--dry-run` and for asking first."""

from kubejam.load.plan import Plan
from kubejam.load.profile import FIGURES, Fleet, Profile, Requests
from kubejam.load.run import Placement
from kubejam.load.traffic.arrivals import Schedule
from kubejam.load.units import readable
from kubejam.load.verdict import FIGURE_LABELS
from kubejam.terminal import counted
from kubejam_kubelet.naming import FAKE_TAINT
from kubejam_kubelet.releases import find_release
from kubejam_wire.kube.runs import RUN_LABEL


def describe(plan: Plan, placement: Placement) -> list[str]:
    profile = plan.profile
    lines = [f"{'work in' if profile.namespace else 'create'} the namespace {plan.namespace}"]
    lines += (f"create the CustomResourceDefinition {each['metadata']['name']}" for each in plan.definitions)
    for resource in plan.created_first():
        objects = plan.objects(resource)
        lines.append(f"create {objects.count} {resource.name} with {objects.size} bytes of padding")
    if profile.fleet is not None:
        lines += _fleet(profile.fleet)
    for watches in profile.watches:
        what = "single" if watches.scope == "object" else "the"
        lines.append(f"hold {watches.count} watches on {what} {plan.resources[watches.resource].name}")
    lines += (_requests(plan, entry) for entry in profile.requests)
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


def _fleet(fleet: Fleet) -> list[str]:
    release = find_release(str(fleet.release), fleet.strategy)
    lines = [
        f"register {counted(fleet.nodes, 'Node')} as kubelet {release.version} with the {release.strategy} "
        f"strategy, tainted {FAKE_TAINT}:NoSchedule"
    ]
    if pods := fleet.nodes * fleet.pods_per_node:
        configmaps = pods * fleet.configmaps_per_pod
        secrets = pods * fleet.secrets_per_pod
        lines.append(
            f"bind {counted(pods, 'pod')} to them, "
            f"with {counted(configmaps, 'ConfigMap')} and {counted(secrets, 'Secret')}"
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
    return line


def _thresholds(profile: Profile) -> str:
    thresholds = profile.thresholds
    subjects = {"one object": thresholds.of_verb("get"), "lists": thresholds.of_verb("list")}
    subjects |= {FIGURE_LABELS[figure]: thresholds.of_figure(figure) for figure in FIGURES}
    limits = (
        f"{statistic} within {readable(limit)} for {subject}"
        for subject, given in subjects.items()
        for statistic, limit in given.items()
    )
    return f"{', '.join(limits)}, and at most {thresholds.errors * 100:g}% errors"
