"""Checks the security contexts of a pod and its containers, and what depends on the pod's OS."""

import re
from collections.abc import Iterator

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.resources.checks import (
    DNS_SUBDOMAIN,
    Check,
    between,
    by_value,
    each,
    fields,
    first_of,
    forbidden,
    invalid,
    max_bytes,
    must,
    one_of,
    present,
    required,
    unique,
)
from kubejam_apiserver.resources.kinds.volumes import RELATIVE_PATH
from kubejam_wire.kube.objects import Object, dig

USER_ID = between(0, 2**31 - 1)

_PROFILE_TYPE = one_of("Localhost", "RuntimeDefault", "Unconfined")
_SYSCTL = r"([a-z0-9]([-_a-z0-9]*[a-z0-9])?[\./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_SYSCTL_NAMESPACES = {
    "hostNetwork": ("net.",),
    "hostIPC": ("kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."),
}
_SHARED_LINUX_FIELDS = ("appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup")
_LINUX_POD_FIELDS = (
    *_SHARED_LINUX_FIELDS,
    *("fsGroup", "fsGroupChangePolicy", "sysctls", "supplementalGroups", "supplementalGroupsPolicy"),
    "seLinuxChangePolicy",
)
_LINUX_CONTAINER_FIELDS = (
    *_SHARED_LINUX_FIELDS,
    *("capabilities", "readOnlyRootFilesystem", "privileged", "allowPrivilegeEscalation", "procMount"),
)


def _profile(name: str, *localhost_checks: Check, unknown_type_ignores_path: bool = False) -> Check:
    elsewhere = fields(localhostProfile=invalid(f"can only be set when {name} type is Localhost"))
    localhost = fields(
        localhostProfile=present(*localhost_checks, detail=f"must be set when {name} type is Localhost")
    )
    cases = {"Localhost": localhost, "RuntimeDefault": elsewhere, "Unconfined": elsewhere}
    return fields(
        by_value("type", cases, fields() if unknown_type_ignores_path else elsewhere),
        type=required(_PROFILE_TYPE, detail=f"type is required when {name}Profile is set"),
    )


def _check_windows_user(path: str, name: str) -> Causes:
    *domains, user = name.split("\\")
    faults = {
        "runAsUserName cannot be an empty string": not name,
        "runAsUserName cannot contain control characters": any(character < " " for character in name),
        "runAsUserName cannot contain more than one backslash": len(domains) > 1,
        "runAsUserName's Domain length must be under 256 characters": len("".join(domains)) >= 256,
        "runAsUserName's User cannot be empty": name and not user,
        "runAsUserName's User length must not be longer than 104 characters": len(user) > 104,
        "runAsUserName's User cannot contain only periods or spaces": user and not user.strip(". "),
        "runAsUserName's User cannot contain the following characters: \"/\\:;|=,+*?<>@[]": (
            not set(user).isdisjoint('"/:;|=,+*?<>@[]')
        ),
    }
    yield from (causes.invalid(path, name, problem) for problem, found in faults.items() if found)


def _check_escalation(path: str, context: Object) -> Causes:
    if context.get("allowPrivilegeEscalation") is False:
        problem = "cannot set `allowPrivilegeEscalation` to false and "
        if context.get("privileged"):
            yield causes.invalid(path, context, problem + "`privileged` to true")
        if "CAP_SYS_ADMIN" in (dig(context, "capabilities", "add") or ()):
            yield causes.invalid(path, context, problem + "`capabilities.Add` CAP_SYS_ADMIN")


_SHARED = fields(
    runAsUser=USER_ID,
    runAsGroup=USER_ID,
    seccompProfile=_profile("seccomp", RELATIVE_PATH),
    appArmorProfile=_profile(
        "appArmor",
        must(lambda name: name == name.strip(), "must not be padded with whitespace"),
        required(max_bytes(4095), detail="must be set when AppArmor type is Localhost"),
        unknown_type_ignores_path=True,
    ),
    windowsOptions=fields(
        gmsaCredentialSpecName=DNS_SUBDOMAIN,
        gmsaCredentialSpec=must(bool, "gmsaCredentialSpec cannot be an empty string"),
        runAsUserName=_check_windows_user,
    ),
)
CONTAINER_SECURITY = fields(_SHARED, _check_escalation, procMount=one_of("Default", "Unmasked"))
_SYSCTL_NAME = must(
    lambda name: len(name) <= 253 and re.fullmatch(_SYSCTL, name),
    f"must have at most 253 characters and match regex ^{_SYSCTL}$",
)
POD_SECURITY = fields(
    _SHARED,
    fsGroup=USER_ID,
    supplementalGroups=each(USER_ID),
    sysctls=first_of(each(fields(name=required(_SYSCTL_NAME))), unique("name")),
    fsGroupChangePolicy=one_of("Always", "OnRootMismatch"),
    supplementalGroupsPolicy=one_of("Merge", "Strict"),
    seLinuxChangePolicy=one_of("MountOption", "Recursive"),
)


def located_containers(path: str, spec: Object) -> Iterator[tuple[str, Object]]:
    """Yield the path and the value of each init, regular and ephemeral container."""
    for field in ("initContainers", "containers", "ephemeralContainers"):
        for index, container in enumerate(spec.get(field) or ()):
            yield f"{path}.{field}[{index}]", container


def check_isolation(path: str, spec: Object) -> Causes:
    """Check the settings that depend on which of the host's namespaces the pod shares."""
    if spec.get("shareProcessNamespace") and spec.get("hostPID"):
        problem = "ShareProcessNamespace and HostPID cannot both be enabled"
        yield causes.invalid(f"{path}.securityContext.shareProcessNamespace", True, problem)
    for index, sysctl in enumerate(spec["securityContext"].get("sysctls", ())):
        for shared, prefixes in _SYSCTL_NAMESPACES.items():
            if spec.get(shared) and sysctl["name"].replace("/", ".").startswith(prefixes):
                at = f"{path}.securityContext.sysctls[{index}].name"
                yield causes.invalid(at, sysctl["name"], f"may not be specified when '{shared}' is true")
    own_users = spec.get("hostUsers") is False
    for shared, blamed in (("hostNetwork", "hostNetwork"), ("hostPID", "HostPID"), ("hostIPC", "HostIPC")):
        if own_users and spec.get(shared):
            yield causes.forbidden(f"{path}.{blamed}", "when `hostUsers` is false")
    host_process = dig(spec["securityContext"], "windowsOptions", "hostProcess")
    host_processes = []
    for at, container in located_containers(path, spec):
        context = container.get("securityContext", {})
        if own_users and "volumeDevices" in container:
            yield causes.forbidden(f"{at}.volumeDevices", "when `hostUsers` is false")
        if not own_users and context.get("procMount") == "Unmasked":
            problem = "`hostUsers` must be false to use `Unmasked`"
            yield causes.invalid(f"{at}.securityContext.procMount", "Unmasked", problem)
        own = dig(context, "windowsOptions", "hostProcess")
        if None not in (own, host_process) and own != host_process:
            problem = (
                "pod hostProcess value must be identical if both are specified, was "
                f"{causes.show(host_process)}"
            )
            yield causes.invalid(f"{at}.securityContext.windowsOptions.hostProcess", own, problem)
        host_processes.append(host_process if own is None else own)
    if any(host_processes):
        if not all(host_processes):
            problem = (
                "If pod contains any hostProcess containers then all containers must be HostProcess "
                "containers"
            )
            yield causes.invalid(path, "", problem)
        if not spec.get("hostNetwork"):
            problem = "hostNetwork must be true if pod contains any hostProcess containers"
            yield causes.invalid(f"{path}.hostNetwork", False, problem)


def check_os(path: str, spec: Object) -> Causes:
    """Refuse the settings that the pod's operating system does not have."""
    if (name := dig(spec, "os", "name")) == "linux":
        refuse = forbidden("windows options cannot be set for a linux pod")
        of_pod = of_container = fields(securityContext=fields(windowsOptions=refuse))
    elif name == "windows":
        refuse = forbidden("cannot be set for a windows pod")
        of_container = fields(securityContext=fields(**dict.fromkeys(_LINUX_CONTAINER_FIELDS, refuse)))
        of_pod = fields(
            securityContext=fields(**dict.fromkeys(_LINUX_POD_FIELDS, refuse)),
            resources=forbidden("may not be set for a windows pod"),
            **dict.fromkeys(("hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"), refuse),
        )
    else:
        return
    yield from of_pod(path, spec)
    for at, container in located_containers(path, spec):
        yield from of_container(at, container)
