"""The flags of `kubejam serve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kubejam.cli.audit_flags import GoSwitches, audit_settings, with_audit_flags
from kubejam.cli.commands.options import Speed
from kubejam_apiserver.storage.settings import EtcdSettings, Sharing, WatchStreams
from kubejam_wire.durations import parse_duration
from kubejam_wire.errors import BadInput

app = typer.Typer()


@app.command(cls=GoSwitches)
@with_audit_flags
def serve(
    kubeconfig: Annotated[Path, Option(metavar="FILE", help="Written once the server is ready.")],
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 6443,
    nodes: Annotated[int, Option(min=0, max=10_000, metavar="N", help="How many nodes to emulate.")] = 1,
    controllers: Annotated[
        str, Option(metavar="LIST", help="Comma-separated: *, none, NAME or -NAME.")
    ] = "*",
    speed: Speed = 1,
    bind_address: Annotated[str, Option(metavar="A", help="Where to listen.")] = "127.0.0.1",
    advertise_address: Annotated[
        str | None, Option(metavar="A", help="The host that the kubeconfig names.")
    ] = None,
    tls_san: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name for the certificate. Repeatable.")
    ] = None,
    client_ca_file: Annotated[
        Path | None, Option(metavar="FILE", help="Accept client certificates from these CAs.")
    ] = None,
    http2_max_streams_per_connection: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="The stream limit. 0 means 100.")
    ] = 100,
    cert_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the CA and the token here, across restarts.")
    ] = None,
    request_timeout: Annotated[str, Option(metavar="D", help="Then a request gets a 504.")] = "1m",
    node_monitor_grace_period: Annotated[
        str, Option(metavar="D", help="A node that is silent this long is NotReady. Emulated.")
    ] = "50s",
    token_secrets: Annotated[
        bool, Option("--token-secrets", help="Mount tokens from Secrets, as through Kubernetes 1.20.")
    ] = False,
    etcd_servers: Annotated[
        list[str] | None, Option(metavar="URL", help="Keep the data in this etcd. Comma-separated.")
    ] = None,
    etcd_loopback: Annotated[
        bool, Option("--etcd-loopback", help="Reach the built-in etcd over gRPC on loopback.")
    ] = False,
    etcd_cafile: Annotated[Path | None, Option(metavar="FILE", help="The CA of etcd's certificate.")] = None,
    etcd_certfile: Annotated[Path | None, Option(metavar="FILE", help="A client certificate.")] = None,
    etcd_keyfile: Annotated[Path | None, Option(metavar="FILE", help="Its key.")] = None,
    etcd_prefix: Annotated[str, Option(metavar="P", help="What every key starts with.")] = "/kubejam",
    etcd_compaction_interval: Annotated[str, Option(metavar="D", help="0 never compacts.")] = "5m",
    etcd_clients: Annotated[
        Sharing, Option(help="A connection for each resource version, one for all CRDs, or one in all.")
    ] = Sharing.PER_VERSION,
    etcd_watch_streams: Annotated[
        WatchStreams, Option(help="Whether a client's watches share one gRPC stream.")
    ] = WatchStreams.SHARED,
    etcd_max_streams: Annotated[
        int, Option(min=0, max=2**31 - 1, metavar="N", help="Streams on each. 0 leaves it to etcd.")
    ] = 0,
    **audit: str,
) -> None:
    """Run an apiserver, with controllers and nodes, until interrupted."""
    from kubejam.cli import serve as command
    from kubejam_apiserver.settings import ServerSettings

    if (etcd_certfile is None) != (etcd_keyfile is None):
        raise BadInput("--etcd-certfile and --etcd-keyfile go together")
    etcd = EtcdSettings(
        servers=tuple(url.strip() for urls in etcd_servers or () for url in urls.split(",")),
        loopback=etcd_loopback,
        ca=_read(etcd_cafile) if etcd_cafile else None,
        identity="\n".join(_read(path) for path in (etcd_certfile, etcd_keyfile) if path),
        prefix="/" + etcd_prefix.strip("/"),
        clients=etcd_clients,
        watch_streams=etcd_watch_streams,
        max_streams=etcd_max_streams,
        compaction_interval=_seconds("--etcd-compaction-interval", etcd_compaction_interval, may_be_0=True),
    )
    settings = ServerSettings(
        bind_address=bind_address,
        port=port,
        advertise_address=advertise_address,
        tls_sans=tuple(tls_san or ()),
        client_cas=_read(client_ca_file) if client_ca_file else "",
        max_streams=http2_max_streams_per_connection or 100,
        controllers=tuple(name.strip() for name in controllers.split(",")),
        request_timeout=_seconds("--request-timeout", request_timeout),
        node_grace_period=_seconds("--node-monitor-grace-period", node_monitor_grace_period),
        token_secrets=token_secrets,
        etcd=etcd,
        audit=audit_settings(audit),
    )
    command.serve(settings, speed, nodes, kubeconfig, cert_dir)


def _read(path: Path) -> str:
    from kubejam_wire.documents import read_text

    return read_text(path)


def _seconds(flag: str, text: str, *, may_be_0: bool = False) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None
    if not seconds and not may_be_0:
        raise BadInput(f"{flag} must be more than 0")
    return seconds
