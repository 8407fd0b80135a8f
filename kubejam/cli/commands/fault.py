"""The flags of `kubejam fault`."""

from typing import Annotated

import typer
from typer import Argument

from kubejam.cli.commands.options import Context, Kubeconfig

app = typer.Typer()
_fault = typer.Typer(help="Add, list and clear the fault rules of a running kubejam.", no_args_is_help=True)
app.add_typer(_fault, name="fault")


@_fault.command()
def add(
    file: Annotated[str, Argument(metavar="FILE", help="Rules in YAML or JSON. - is standard input.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Add the rules in a file: all of them, or none if one is wrong."""
    from kubejam.cli import fault

    fault.add(file, kubeconfig, context)


@_fault.command("list")
def list_rules(kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Show each rule, and how often it has fired."""
    from kubejam.cli import fault

    fault.list_rules(kubeconfig, context)


@_fault.command()
def clear(
    rule: Annotated[int | None, Argument(metavar="[ID]", min=1, help="Default: every rule.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Remove rules, and release whatever they hold."""
    from kubejam.cli import fault

    fault.clear(rule, kubeconfig, context)
