"""The flags of `kubejam cleanup`."""

from pathlib import Path

import click
from click import option

from kubejam.cli.commands import options


@click.command()
@option("--run", metavar="ID", help="Only this run. Default: every run that has died.")
@option("--namespace", metavar="NAME", help="Look only here, as a user without wider rights must.")
@option("--timeout", default="30s", metavar="D", help="Give up when nothing has gone for this long.")
@options.YES
@options.as_kubectl
def cleanup(
    run: str | None,
    namespace: str | None,
    timeout: str,
    yes: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Delete what a killed `kubejam load` or `kubejam kubelet` has left in a cluster."""
    from kubejam.cli import cleanup as command

    command.cleanup(kubeconfig, context, run, namespace, timeout, confirmed=yes)
