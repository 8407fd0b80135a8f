"""The checks that the level restricted adds, which require a pod to harden itself."""

from collections.abc import Iterator

from kubejam_apiserver.pod_security import baseline
from kubejam_apiserver.pod_security.subject import Subject, Violation, Violations, named, users_of
from kubejam_wire.kube.objects import dig

_HARMLESS_VOLUMES = {
    *("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}


def privilege_escalation(subject: Subject) -> Violations:
    names = [
        name for name, value in subject.contexts("allowPrivilegeEscalation").items() if value is not False
    ]
    if names and _is_linux(subject):
        detail = f"{named('container', names)} must set securityContext.allowPrivilegeEscalation=false"
        yield Violation("allowPrivilegeEscalation != false", detail)


def capabilities(subject: Subject) -> Violations:
    names = [
        name
        for name, dropped in subject.contexts("capabilities", "drop").items()
        if "ALL" not in (dropped or ())
    ]
    details = (
        [f'{named("container", names)} must set securityContext.capabilities.drop=["ALL"]'] if names else []
    )
    details += baseline.added_capabilities(subject, ("NET_BIND_SERVICE",))
    if details and _is_linux(subject):
        yield Violation("unrestricted capabilities", "; ".join(details))


def volumes(subject: Subject) -> Violations:
    listed = subject.spec.get("volumes", ())
    if used := {
        each["name"]: each.keys() - {"name"} for each in listed if _HARMLESS_VOLUMES.isdisjoint(each)
    }:
        yield Violation("restricted volume types", users_of("volume", used, "restricted volume type"))


def non_root(subject: Subject) -> Violations:
    reason = "runAsNonRoot != true"
    if who := subject.setters(lambda value: not value, "runAsNonRoot")[0]:
        yield Violation(reason, f"{who} must not set securityContext.runAsNonRoot=false")
    else:
        yield from (Violation(reason, f"{detail}=true") for detail in _unset(subject, "runAsNonRoot"))


def root_user(subject: Subject) -> Violations:
    if who := subject.setters(lambda user: user == 0, "runAsUser")[0]:
        yield Violation("runAsUser=0", f"{who} must not set runAsUser=0")


def seccomp(subject: Subject) -> Violations:
    if _is_linux(subject):
        unset = _unset(subject, "seccompProfile", "type")
        yield from [*baseline.seccomp(subject)] or (
            Violation("seccompProfile", f'{detail} to "RuntimeDefault" or "Localhost"') for detail in unset
        )


def _unset(subject: Subject, *path: str) -> Iterator[str]:
    """Name the containers that neither set a field nor inherit it from their pod."""
    names = [name for name, value in subject.contexts(*path).items() if value is None]
    if names and subject.context(*path) is None:
        yield f"pod or {named('container', names)} must set securityContext.{'.'.join(path)}"


def _is_linux(subject: Subject) -> bool:
    return subject.minor < 25 or dig(subject.spec, "os", "name") != "windows"
