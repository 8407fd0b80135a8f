import json
from functools import cache

import pytest

from tests.contract.auth.identities import FORBIDDEN
from tests.contract.probe import INVALID, blames
from tests.objects import container, deployment, manifest, pod
from tests.waiting import wait_for

NAMESPACES = "/api/v1/namespaces"
HARDENED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
CONFINED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
UNHARDENED = (
    'allowPrivilegeEscalation != false (container "main" must set '
    "securityContext.allowPrivilegeEscalation=false), "
    'unrestricted capabilities (container "main" must set securityContext.capabilities.drop=["ALL"]), '
    'runAsNonRoot != true (pod or container "main" must set securityContext.runAsNonRoot=true), '
    'seccompProfile (pod or container "main" must set '
    'securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost")'
)


def labels(**modes):
    return {f"pod-security.kubernetes.io/{mode.replace('_', '-')}": value for mode, value in modes.items()}


@cache
def pods_under(t, **modes):
    return f"{NAMESPACES}/{t.namespace(labels=labels(**modes))}/pods"


def warnings(response):
    return [json.loads(text.removeprefix("299 - ")) for text in response.headers.get_list("warning")]


def context(name="main", **fields):
    return container(name, securityContext=fields)


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ({"hostNetwork": True, "hostPID": True}, "host namespaces (hostNetwork=true, hostPID=true)"),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, 'hostPath volumes (volume "v")'),
        (
            {"containers": [container(ports=[{"containerPort": n, "hostPort": n} for n in (80, 443)])]},
            'hostPort (container "main" uses hostPorts 443, 80)',
        ),
        (
            {"containers": [context(capabilities={"add": ["KILL", "SYS_ADMIN"]})]},
            'non-default capabilities (container "main" must not include "SYS_ADMIN" '
            "in securityContext.capabilities.add)",
        ),
        (
            {"securityContext": {"seccompProfile": {"type": "Unconfined"}}},
            'seccompProfile (pod must not set securityContext.seccompProfile.type to "Unconfined")',
        ),
        (
            {"securityContext": {"appArmorProfile": {"type": "Unconfined"}}},
            'forbidden AppArmor profile (pod must not set AppArmor profile type to "Unconfined")',
        ),
        (
            {
                "securityContext": {
                    "sysctls": [{"name": n, "value": "1"} for n in ("net.ipv4.tcp_rmem", "kernel.msgmax")]
                }
            },
            "forbidden sysctls (kernel.msgmax)",
        ),
        (
            {
                "securityContext": {"seLinuxOptions": {"user": "u"}},
                "containers": [context(seLinuxOptions={"type": "t"})],
            },
            'seLinuxOptions (pod and container "main" set forbidden '
            'securityContext.seLinuxOptions: type "t"; user may not be set)',
        ),
        (
            {"hostUsers": False, "containers": [context(procMount="Unmasked")]},
            'procMount (container "main" must not set securityContext.procMount to "Unmasked")',
        ),
        (
            {"containers": [container(livenessProbe={"tcpSocket": {"host": "h", "port": 1}})]},
            'probe or lifecycle host (container "main" uses probe or lifecycle host "h")',
        ),
    ],
)
def test_what_baseline_forbids(shared, spec, found):
    status = shared.post(pods_under(shared, enforce="baseline"), pod(**spec), want=FORBIDDEN)
    assert status["message"] == f'pods "a" is forbidden: violates PodSecurity "baseline:latest": {found}'


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ({"securityContext": {}, "containers": [container()]}, UNHARDENED),
        ({"securityContext": CONFINED | {"runAsUser": 0}}, "runAsUser=0 (pod must not set runAsUser=0)"),
        (
            {"containers": [context(n, **HARDENED, runAsNonRoot=False) for n in "ab"]},
            'runAsNonRoot != true (containers "a", "b" must not set securityContext.runAsNonRoot=false)',
        ),
        (
            {
                "volumes": [
                    {"name": "v", "hostPath": {"path": "/"}},
                    {"name": "w", "nfs": {"server": "s", "path": "/"}},
                ]
            },
            'restricted volume types (volumes "v", "w" use restricted volume types "hostPath", "nfs")',
        ),
        (
            {"initContainers": [context("i", **HARDENED | {"capabilities": {"add": ["KILL"]}})]},
            'unrestricted capabilities (container "i" must set '
            'securityContext.capabilities.drop=["ALL"]; '
            'container "i" must not include "KILL" in securityContext.capabilities.add)',
        ),
    ],
)
def test_what_restricted_forbids(shared, spec, found):
    hardened = {"securityContext": CONFINED, "containers": [context(**HARDENED)]}
    pods = pods_under(shared, enforce="restricted")
    shared.post(pods, pod(**hardened), dryRun="All")
    assert shared.post(pods, pod(**hardened | spec), want=FORBIDDEN)["message"].endswith(
        f'"restricted:latest": {found}'
    )


def test_an_older_version_asks_for_less(shared):
    pods = pods_under(shared, enforce="restricted", enforce_version="v1.7")
    shared.post(pods, pod(securityContext={"runAsNonRoot": True}))
    assert '"restricted:v1.7": runAsNonRoot' in shared.post(pods, pod("b"), want=FORBIDDEN)["message"]


def test_the_mode_warn_stores_the_pod(shared):
    response = shared.send("POST", pods_under(shared, warn="restricted"), pod())
    assert (response.status_code, warnings(response)) == (
        201,
        [f'would violate PodSecurity "restricted:latest": {UNHARDENED}'],
    )


def test_a_workload_is_warned_about_its_pods(shared):
    path = f"/apis/apps/v1/namespaces/{shared.namespace(labels=labels(enforce='baseline'))}/deployments"
    response = shared.send("POST", path, deployment(context(capabilities={"add": ["NET_RAW"]})))
    found = (
        'non-default capabilities (container "main" must not include "NET_RAW" in '
        "securityContext.capabilities.add)"
    )
    assert warnings(response) == [f'would violate PodSecurity "baseline:latest": {found}']


def test_a_stricter_namespace_keeps_its_pods_and_names_them(t):
    for name in "abc":
        t.post(t.pods, pod(name, hostPID=True))
    patch = {"metadata": {"labels": labels(enforce="baseline")}}
    path = f"{NAMESPACES}/{t.ns}"
    assert warnings(t.send("PATCH", path, patch, ctype="application/merge-patch+json")) == [
        f'existing pods in namespace "{t.ns}" violate the new PodSecurity enforce level "baseline:latest"',
        "a (and 2 other pods): host namespaces",
    ]
    wait_for(lambda: t.send("POST", t.pods, pod("d", hostPID=True), dryRun="All").status_code == 403)
    t.merge(f"{t.pods}/a", {"metadata": {"labels": {"a": "b"}}})
    t.strategic(f"{t.pods}/a", {"spec": {"containers": [{"name": "main", "image": "other"}]}}, want=FORBIDDEN)


@pytest.mark.parametrize(("label", "value"), [("enforce", "strict"), ("warn_version", "1.30")])
def test_a_label_that_names_no_standard_is_invalid(shared, label, value):
    (key,) = given = labels(**{label: value})
    blames(
        shared.post(NAMESPACES, manifest("v1", "Namespace", "a", {"labels": given}), want=INVALID),
        f"metadata.labels[{key}]",
    )
