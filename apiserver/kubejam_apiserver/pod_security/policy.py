"""The standard that a namespace's labels choose, and the checks that make up each one."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubejam_apiserver import causes
from kubejam_apiserver.pod_security import LABEL_PREFIX, baseline, restricted
from kubejam_apiserver.pod_security.subject import Subject, Violation, Violations
from kubejam_wire.kube.objects import Object

LEVELS = ("privileged", "baseline", "restricted")

_LATEST = 1_000_000
_VERSION = re.compile(r"latest|v1\.(0|[1-9][0-9]*)")

_Check = Callable[[Subject], Violations]

# Both lists are in the order in which the real server reports its findings.
_BASELINE: tuple[_Check, ...] = (
    baseline.app_armor,
    baseline.capabilities,
    baseline.host_namespaces,
    baseline.host_paths,
    baseline.host_ports,
    baseline.probe_hosts,
    baseline.privileged,
    baseline.proc_mount,
    baseline.selinux,
    baseline.seccomp,
    baseline.sysctls,
    baseline.host_process,
)
_RESTRICTED: tuple[tuple[_Check, int, _Check | None], ...] = (
    # Each row has a check, the minor version that added it, and the baseline check that it replaces.
    (restricted.privilege_escalation, 8, None),
    (restricted.capabilities, 22, baseline.capabilities),
    (restricted.volumes, 0, baseline.host_paths),
    (restricted.non_root, 0, None),
    (restricted.root_user, 23, None),
    (restricted.seccomp, 19, baseline.seccomp),
)


class Standard(NamedTuple):
    level: str
    version: str

    def __str__(self) -> str:
        return f"{self.level}:{self.version}"

    def violations(self, pod: Object) -> list[Violation]:
        if self.level == "privileged":
            return []
        subject = Subject(pod, _LATEST if self.version == "latest" else int(self.version.removeprefix("v1.")))
        added = {
            check: old
            for check, since, old in _RESTRICTED
            if self.level == "restricted" and since <= subject.minor
        }
        checks = (*(check for check in _BASELINE if check not in added.values()), *added)
        return [violation for check in checks for violation in check(subject)]


class Policy(NamedTuple):
    enforce: Standard
    audit: Standard
    warn: Standard
    problems: list[causes.Cause]
    """What is wrong with the labels. A level to enforce that cannot be read counts as restricted."""


def read_policy(labels: Mapping[str, str]) -> Policy:
    problems = []
    standards = []
    for mode in ("enforce", "audit", "warn"):
        key = LABEL_PREFIX + mode
        level = labels.get(key, LEVELS[0])
        version = labels.get(f"{key}-version", "latest")
        if level not in LEVELS:
            problems.append(
                causes.invalid(f"metadata.labels[{key}]", level, f"must be one of {', '.join(LEVELS)}")
            )
            level = LEVELS[-1 if mode == "enforce" else 0]
        if not _VERSION.fullmatch(version):
            problems.append(
                causes.invalid(f"metadata.labels[{key}-version]", version, 'must be "latest" or "v1.x"')
            )
            version = "latest"
        standards.append(Standard(level, version))
    enforce, audit, warn = standards
    # Unless the labels say otherwise, a workload is warned about what its pods will be refused for.
    if f"{LABEL_PREFIX}warn" not in labels and labels.get(f"{LABEL_PREFIX}enforce") in LEVELS[1:]:
        warn = Standard(
            enforce.level, warn.version if f"{LABEL_PREFIX}warn-version" in labels else enforce.version
        )
    return Policy(enforce, audit, warn, problems)
