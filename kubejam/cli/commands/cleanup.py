"""The flags of `kubejam cleanup`."""

from typing import Annotated

import typer
from typer import Option

from kubejam.cli.commands.options import Context, Kubeconfig, Yes

app = typer.Typer()


@app.command()
def cleanup(
    run: Annotated[
        str | None, Option(metavar="ID", help="Only this run. Default: every run that has died.")
    ] = None,
    namespace: Annotated[
        str | None, Option(metavar="NAME", help="Look only here, as a user without wider rights must.")
    ] = None,
    timeout: Annotated[str, Option(metavar="D", help="Give up when nothing has gone for this long.")] = "30s",
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Delete what a killed `kubejam load` or `kubejam kubelet` has left in a cluster."""
    from kubejam.cli import cleanup as command

    command.cleanup(kubeconfig, context, run, namespace, timeout, confirmed=yes)
