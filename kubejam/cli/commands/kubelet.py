"""The flags of `kubejam kubelet`."""

from typing import Annotated

import typer
from typer import Option

from kubejam.cli.commands.options import Context, Kubeconfig, Yes

app = typer.Typer()


@app.command()
def kubelet(
    nodes: Annotated[int, Option(min=1, max=10_000, metavar="N", help="How many nodes.")] = 1,
    name_prefix: Annotated[str | None, Option(metavar="P", help="Nodes are P-0, P-1 and so on.")] = None,
    release: Annotated[str, Option(metavar="R", help="The kubelet release to behave as.")] = "1.34",
    strategy: Annotated[
        str | None,
        Option(metavar="get|cache|watch", help="How to read ConfigMaps and Secrets. Default: as R."),
    ] = None,
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Serve /metrics here. 0 picks a free port.")
    ] = None,
    bind_address: Annotated[str, Option(metavar="A", help="Where /metrics listens.")] = "127.0.0.1",
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run emulated nodes against kubejam or a real apiserver, until interrupted."""
    from kubejam.cli import kubelet as command
    from kubejam_kubelet.releases import find_release

    chosen = find_release(release, strategy or None)
    metrics = None if metrics_port is None else (bind_address, metrics_port)
    command.kubelet(kubeconfig, context, chosen, nodes, name_prefix, metrics, confirmed=yes)
