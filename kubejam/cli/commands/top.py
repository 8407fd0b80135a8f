"""The flags of `kubejam top`."""

from pathlib import Path

import click

from kubejam.cli.commands import options


@click.command()
@click.option("--once", is_flag=True, help="Print plain text, and exit.")
@options.as_kubectl
def top(once: bool, kubeconfig: Path | None, context: str | None) -> None:
    """Show each connection's streams against its limit, and who holds them. q quits."""
    from kubejam.top import screen
    from kubejam_wire.kube.kubeconfig import load_access

    screen.top(lambda: load_access(kubeconfig, context), once=once)
