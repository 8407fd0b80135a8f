"""The flags of `kubejam kubelet`."""

from pathlib import Path
from typing import Literal

import click
from click import IntRange, option

from kubejam.cli.commands import options


@click.command()
@option("--nodes", type=IntRange(1, 10_000), default=1, metavar="N", help="How many nodes.")
@option("--workers", type=IntRange(1, 64), default=1, metavar="N", help="How many processes run the nodes.")
@option("--name-prefix", metavar="P", help="Nodes are P-0, P-1 and so on.")
@option("--release", default="1.34", metavar="R", help="The kubelet release to behave as.")
@option("--strategy", metavar="get|cache|watch", help="How to read ConfigMaps and Secrets. Default: as R.")
@option(
    "--identity",
    type=click.Choice(["auto", "node", "user"]),
    default="auto",
    help="On a real cluster, act as system:node:NAME or as the kubeconfig's user. auto tries the first.",
)
@option("--metrics-port", type=options.PORT, metavar="N", help="Serve /metrics here. 0 picks a free port.")
@option("--bind-address", default="127.0.0.1", metavar="A", help="Where /metrics listens.")
@options.POD_BEHAVIOUR
@options.YES
@options.as_kubectl
def kubelet(
    nodes: int,
    workers: int,
    name_prefix: str | None,
    release: str,
    strategy: str | None,
    identity: Literal["auto", "node", "user"],
    metrics_port: int | None,
    bind_address: str,
    pod_behaviour: Path | None,
    yes: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Run emulated nodes against kubejam or a real apiserver, until interrupted."""
    from kubejam.cli import kubelet as command
    from kubejam_kubelet.behaviour.rules import load_rules
    from kubejam_kubelet.releases import find_release

    chosen = find_release(release, strategy or None)
    metrics = None if metrics_port is None else (bind_address, metrics_port)
    command.kubelet(
        kubeconfig,
        context,
        chosen,
        nodes,
        name_prefix,
        metrics,
        load_rules(pod_behaviour),
        identity,
        workers=workers,
        confirmed=yes,
    )
