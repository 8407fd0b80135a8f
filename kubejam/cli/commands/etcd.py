"""The flags of `kubejam etcd`."""

from typing import Annotated

import typer
from typer import Option

app = typer.Typer()


@app.command()
def etcd(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 2379,
) -> None:
    """Serve an in-memory etcd v3 on loopback, until interrupted."""
    from kubejam.cli import etcd as command

    command.serve_etcd(port)
