"""The flags of `kubejam top`."""

from typing import Annotated

import typer
from typer import Option

from kubejam.cli.commands.options import Context, Kubeconfig

app = typer.Typer()


@app.command()
def top(
    once: Annotated[bool, Option("--once", help="Print plain text, and exit.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show each connection's streams against its limit, and who holds them. q quits."""
    from kubejam.top import screen
    from kubejam_wire.kube.kubeconfig import load_access

    screen.top(lambda: load_access(kubeconfig, context), once=once)
