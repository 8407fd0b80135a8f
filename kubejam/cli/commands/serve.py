"""The flags of `kubejam serve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from kubejam.cli.audit_flags import GoSwitches, audit_settings, with_audit_flags
from kubejam.cli.commands.options import Speed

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
    **audit: str,
) -> None:
    """Run an apiserver, with controllers and nodes, until interrupted."""
    from kubejam.cli import serve as command
    from kubejam_apiserver.settings import ServerSettings

    client_cas = ""
    if client_ca_file is not None:
        from kubejam_wire.documents import read_text

        client_cas = read_text(client_ca_file)
    settings = ServerSettings(
        bind_address=bind_address,
        port=port,
        advertise_address=advertise_address,
        tls_sans=tuple(tls_san or ()),
        client_cas=client_cas,
        max_streams=http2_max_streams_per_connection or 100,
        controllers=tuple(name.strip() for name in controllers.split(",")),
        audit=audit_settings(audit),
    )
    command.serve(settings, speed, nodes, kubeconfig)
