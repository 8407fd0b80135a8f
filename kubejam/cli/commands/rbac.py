"""The flags of `kubejam rbac`."""

from pathlib import Path

import click

from kubejam.cli.commands import options


@click.command()
@click.argument("service_account", metavar="SERVICEACCOUNT")
@options.as_kubectl
def rbac(service_account: str, kubeconfig: Path | None, context: str | None) -> None:
    """Print the smallest roles that allow what a ServiceAccount has done.

    Comments after them list what it was denied, and what it holds but has never used.
    SERVICEACCOUNT is NAME (in the namespace "default"), NAMESPACE/NAME or
    system:serviceaccount:NAMESPACE:NAME.
    """
    from kubejam.cli import rbac as command

    command.show_report(service_account, kubeconfig, context)
