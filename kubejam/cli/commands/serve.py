"""The flags of `kubejam serve`."""

from typing import Any

import click
from click import IntRange, option
from click.types import FuncParamType

from kubejam.cli.commands import options
from kubejam.cli.commands.audit_flags import GoSwitches, audit_flags, audit_settings
from kubejam.cli.commands.etcd_flags import ETCD_FLAGS, etcd_settings
from kubejam.cli.commands.options import COUNT, PATH, PEM, PORT, POSITIVE_DURATION


def _service_route(text: str) -> tuple[str, str]:
    from kubejam_apiserver.webhooks.services import read_route

    return read_route(text)


@click.command(cls=GoSwitches)
@option("--kubeconfig", type=PATH, required=True, metavar="FILE", help="Written once the server is ready.")
@option("--port", type=PORT, default=6443, metavar="N", help="0 picks a free port.")
@option("--nodes", type=IntRange(0, 10_000), default=1, metavar="N", help="How many nodes to emulate.")
@option("--controllers", default="*", metavar="LIST", help="Comma-separated: *, none, NAME or -NAME.")
@options.POD_BEHAVIOUR
@options.speed(1)
@option("--bind-address", default="127.0.0.1", metavar="A", help="Where to listen.")
@option("--advertise-address", metavar="A", help="The host that the kubeconfig names.")
@option("--tls-san", multiple=True, metavar="NAME", help="Another name for the certificate. Repeatable.")
@option("--client-ca-file", type=PEM, metavar="FILE", help="Accept client certificates from these CAs.")
@option(
    "--authorization-mode", metavar="LIST", help="Node,RBAC enforces permissions.  [default: AlwaysAllow]"
)
@option("--preset", metavar="NAME", help="kind gives the nodes, objects and settings of a kind cluster.")
@option("--http2-max-streams-per-connection", type=COUNT, default=100, metavar="N", help="0 means 100.")
@option("--cert-dir", type=PATH, metavar="DIR", help="Keep the CA and the token here, across restarts.")
@option("--request-timeout", type=POSITIVE_DURATION, default="1m", metavar="D", help="Then comes a 504.")
@option(
    "--node-monitor-grace-period",
    type=POSITIVE_DURATION,
    default="50s",
    metavar="D",
    help="A node that is silent this long is NotReady. Emulated.",
)
@option(
    "--service",
    type=FuncParamType(_service_route),
    multiple=True,
    metavar="NAMESPACE/NAME=HOST:PORT",
    help="Call this Service's webhooks at that address. Repeatable.",
)
@option("--full-scheduling", is_flag=True, help="Let requests, pod affinity, spread and volumes place pods.")
@option("--token-secrets", is_flag=True, help="Mount tokens from Secrets, as through Kubernetes 1.20.")
@option(
    "--apiservers", type=IntRange(1, 9), default=1, metavar="N", help="How many share the store and the port."
)
@option(
    "--enable-priority-and-fairness", is_flag=True, help="Queue and reject requests as the FlowSchemas say."
)
@option("--max-requests-inflight", type=COUNT, metavar="N", help="Reads past this limit get a 429.")
@option("--max-mutating-requests-inflight", type=COUNT, metavar="N", help="Writes past this limit get a 429.")
def serve(**given: Any) -> None:
    """Run an apiserver, with controllers and nodes, until interrupted."""
    from kubejam.cli import serve as command
    from kubejam.presets.preset import find_preset
    from kubejam_apiserver.auth.modes import parse_modes
    from kubejam_apiserver.settings import ServerSettings

    preset = find_preset(given["preset"])
    mode = given["authorization_mode"]
    settings = ServerSettings(
        bind_address=given["bind_address"],
        port=given["port"],
        advertise_address=given["advertise_address"],
        tls_sans=given["tls_san"],
        client_cas=given["client_ca_file"] or "",
        authorization_modes=parse_modes(preset.authorization_mode if mode is None else mode),
        max_streams=given["http2_max_streams_per_connection"] or 100,
        controllers=tuple(name.strip() for name in given["controllers"].split(",")),
        request_timeout=given["request_timeout"],
        node_grace_period=given["node_monitor_grace_period"],
        service_routes=given["service"],
        full_scheduling=given["full_scheduling"],
        token_secrets=given["token_secrets"],
        apiservers=given["apiservers"],
        priority_and_fairness=given["enable_priority_and_fairness"],
        max_requests_inflight=given["max_requests_inflight"],
        max_mutating_requests_inflight=given["max_mutating_requests_inflight"],
        etcd=etcd_settings(given),
        audit=audit_settings(given),
    )
    command.serve(
        settings,
        given["speed"],
        given["nodes"],
        given["kubeconfig"],
        given["cert_dir"],
        given["pod_behaviour"],
        preset,
    )


serve.params += [*ETCD_FLAGS, *audit_flags()]
