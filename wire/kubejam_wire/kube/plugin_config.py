"""The `exec` section of a kubeconfig's user."""

import base64
import os
from typing import Any, Literal

import msgspec

from kubejam_wire.kube.entries import Entry
from kubejam_wire.kube.plugin import Command

_PLUGIN_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_TOLD_TO_PLUGINS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
)


class _Variable(msgspec.Struct):
    name: str
    value: str | None = None


class _Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None
    install_hint: str | None = None


def plugin_command(user: Entry, cluster: Entry) -> Command:
    try:
        spec = msgspec.convert(user.fields["exec"], _Exec)
    except msgspec.ValidationError as error:
        raise user.error(f"exec: {error}") from None
    if spec.api_version not in _PLUGIN_VERSIONS:
        raise user.error(
            f'exec: apiVersion must be {" or ".join(_PLUGIN_VERSIONS)}, not "{spec.api_version}"'
        )
    if spec.interactive_mode == "Always" and not os.isatty(0):
        raise user.error("exec: interactiveMode is Always, but standard input is not a terminal")
    program = str(user.path(spec.command)) if os.sep in spec.command else spec.command
    return Command(
        words=[program, *(spec.args or ())],
        environment={variable.name: variable.value or "" for variable in spec.env or ()},
        api_version=spec.api_version,
        interactive=spec.interactive_mode != "Never" and os.isatty(0),
        cluster=_cluster_info(cluster) if spec.provide_cluster_info else None,
        install_hint=" ".join((spec.install_hint or "").split()),
    )


def _cluster_info(cluster: Entry) -> dict[str, Any]:
    info = {key: cluster.fields[key] for key in _TOLD_TO_PLUGINS if cluster.fields.get(key)}
    if ca := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(ca.encode()).decode()
    info["config"] = None
    extensions = cluster.fields.get("extensions")
    for extension in extensions if isinstance(extensions, list) else ():
        if isinstance(extension, dict) and extension.get("name") == _PLUGIN_EXTENSION:
            info["config"] = extension.get("extension")
    return info
