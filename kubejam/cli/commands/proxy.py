"""The flags of `kubejam proxy`."""

from pathlib import Path

import click
from click import option

from kubejam.cli.commands.options import PATH, PORT


@click.command()
@option(
    "--upstream", type=PATH, required=True, metavar="KUBECONFIG", help="The cluster to stand in front of."
)
@option("--context", metavar="NAME", help="The context of the upstream kubeconfig to use.")
@option("--kubeconfig", type=PATH, required=True, metavar="OUT", help="Written for clients of the proxy.")
@option("--port", type=PORT, default=0, metavar="N", help="The port on loopback. 0 picks a free one.")
def proxy(upstream: Path, context: str | None, kubeconfig: Path, port: int) -> None:
    """Put kubejam's journal and faults in front of any apiserver, until interrupted."""
    from kubejam.cli import proxy as command

    command.proxy(upstream, context, kubeconfig, port)
