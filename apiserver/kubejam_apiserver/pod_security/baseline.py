"""The checks of the level baseline, which forbids the known ways to escalate privileges."""

from collections.abc import Container, Iterator

from kubejam_apiserver.pod_security.subject import Subject, Violation, Violations, named, quoted, users_of
from kubejam_wire.kube.objects import Object, containers, dig

CONFINED = ("RuntimeDefault", "Localhost")

_APP_ARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_DEFAULT_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
# These two tables give the minor version from which each value is allowed.
_SELINUX_TYPES = {"container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SAFE_SYSCTLS = {"kernel.shm_rmid_forced": 0} | {
    f"net.ipv4.{name}": since
    for since, names in (
        (0, ("ip_local_port_range", "tcp_syncookies", "ping_group_range", "ip_unprivileged_port_start")),
        (27, ("ip_local_reserved_ports",)),
        (29, ("tcp_keepalive_time", "tcp_fin_timeout", "tcp_keepalive_intvl", "tcp_keepalive_probes")),
        (32, ("tcp_rmem", "tcp_wmem")),
    )
    for name in names
}


def app_armor(subject: Subject) -> Violations:
    who, types = subject.setters(lambda kind: kind not in CONFINED, "appArmorProfile", "type")
    annotations = sorted(
        f'{key}="{value}"'
        for key, value in (dig(subject.pod, "metadata", "annotations") or {}).items()
        if key.startswith(_APP_ARMOR_ANNOTATION)
        and value not in ("", "runtime/default")
        and not value.startswith("localhost/")
    )
    if values := [*sorted({*types}), *annotations]:
        noun = "annotation" + "s" * (len(annotations) > 1) if annotations else ""
        who = " and ".join(filter(None, (who, noun)))
        listed = ", ".join(f'"{value}"' for value in values)
        reason = "forbidden AppArmor profile" + "s" * (len(values) > 1)
        yield Violation(reason, f"{who} must not set AppArmor profile type to {listed}")


def added_capabilities(subject: Subject, allowed: Container[str]) -> Iterator[str]:
    who, lists = subject.setters(
        lambda added: any(each not in allowed for each in added), "capabilities", "add"
    )
    if who:
        forbidden = sorted({each for added in lists for each in added if each not in allowed})
        yield f"{who} must not include {quoted(forbidden)} in securityContext.capabilities.add"


def capabilities(subject: Subject) -> Violations:
    for detail in added_capabilities(subject, _DEFAULT_CAPABILITIES):
        yield Violation("non-default capabilities", detail)


def host_namespaces(subject: Subject) -> Violations:
    if shared := [
        f"{field}=true" for field in ("hostNetwork", "hostPID", "hostIPC") if subject.spec.get(field)
    ]:
        yield Violation("host namespaces", ", ".join(shared))


def host_paths(subject: Subject) -> Violations:
    if names := [volume["name"] for volume in subject.spec.get("volumes", ()) if "hostPath" in volume]:
        yield Violation("hostPath volumes", named("volume", names))


def host_ports(subject: Subject) -> Violations:
    used = {
        each["name"]: ports
        for each in containers(subject.spec)
        if (ports := [port["hostPort"] for port in each.get("ports", ()) if port.get("hostPort")])
    }
    if used:
        yield Violation("hostPort", users_of("container", used, "hostPort"))


def probe_hosts(subject: Subject) -> Violations:
    used = {
        each["name"]: hosts for each in containers(subject.spec) if (hosts := [*filter(None, _hosts(each))])
    }
    if used and subject.minor >= 34:
        yield Violation(
            "probe or lifecycle host",
            users_of("container", dict(sorted(used.items())), "probe or lifecycle host"),
        )


def _hosts(container: Object) -> Iterator[str | None]:
    probes = (container.get(f"{kind}Probe") for kind in ("liveness", "readiness", "startup"))
    for handler in (*probes, *container.get("lifecycle", {}).values()):
        yield from (dig(handler, action, "host") for action in ("httpGet", "tcpSocket"))


def privileged(subject: Subject) -> Violations:
    if who := subject.setters(bool, "privileged")[0]:
        yield Violation("privileged", f"{who} must not set securityContext.privileged=true")


def proc_mount(subject: Subject) -> Violations:
    who, values = subject.setters(lambda mount: mount != "Default", "procMount")
    if who:
        yield Violation(
            "procMount", f"{who} must not set securityContext.procMount to {quoted(sorted({*values}))}"
        )


def selinux(subject: Subject) -> Violations:
    def has_bad_type(options: Object) -> bool:
        return "type" in options and _SELINUX_TYPES.get(options["type"], subject.minor + 1) > subject.minor

    who, found = subject.setters(
        lambda each: has_bad_type(each) or each.keys() & {"user", "role"}, "seLinuxOptions"
    )
    if who:
        types = sorted({each["type"] for each in found if has_bad_type(each)})
        fields = [
            f"{field} may not be set" for field in ("user", "role") if any(field in each for each in found)
        ]
        problems = "; ".join([*([named("type", types)] if types else []), *fields])
        yield Violation("seLinuxOptions", f"{who} set forbidden securityContext.seLinuxOptions: {problems}")


def seccomp(subject: Subject) -> Violations:
    who, types = subject.setters(lambda kind: kind not in CONFINED, "seccompProfile", "type")
    if who and subject.minor >= 19:
        detail = f"{who} must not set securityContext.seccompProfile.type to {quoted(sorted({*types}))}"
        yield Violation("seccompProfile", detail)


def sysctls(subject: Subject) -> Violations:
    names = (each["name"] for each in subject.context("sysctls") or ())
    if unsafe := [name for name in names if _SAFE_SYSCTLS.get(name, subject.minor + 1) > subject.minor]:
        yield Violation("forbidden sysctls", ", ".join(unsafe))


def host_process(subject: Subject) -> Violations:
    if who := subject.setters(bool, "windowsOptions", "hostProcess")[0]:
        yield Violation("hostProcess", f"{who} must not set securityContext.windowsOptions.hostProcess=true")
