"""The flags of `kubejam fault`."""

from pathlib import Path

import click

from kubejam.cli.commands import options


@click.group()
def fault() -> None:
    """Add, list and clear the fault rules of a running kubejam."""


@fault.command()
@click.argument("file")
@options.as_kubectl
def add(file: str, kubeconfig: Path | None, context: str | None) -> None:
    """Add the rules in a file: all of them, or none if one is wrong.

    FILE is YAML or JSON, and - is standard input.
    """
    from kubejam.cli import fault as command

    command.add(file, kubeconfig, context)


@fault.command("list")
@options.as_kubectl
def list_rules(kubeconfig: Path | None, context: str | None) -> None:
    """Show each rule, and how often it has fired."""
    from kubejam.cli import fault as command

    command.list_rules(kubeconfig, context)


@fault.command()
@click.argument("rule", type=click.IntRange(1), required=False, metavar="[ID]")
@options.as_kubectl
def clear(rule: int | None, kubeconfig: Path | None, context: str | None) -> None:
    """Remove one rule or all, and release whatever they hold."""
    from kubejam.cli import fault as command

    command.clear(rule, kubeconfig, context)
