"""The flags of `kubejam etcd`."""

import click

from kubejam.cli.commands.options import PORT


@click.command()
@click.option("--port", type=PORT, default=2379, metavar="N", help="0 picks a free port.")
def etcd(port: int) -> None:
    """Serve an in-memory etcd v3 on loopback, until interrupted."""
    from kubejam.cli import etcd as command

    command.serve_etcd(port)
