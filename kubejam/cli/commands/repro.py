"""The flags of `kubejam repro`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kubejam.cli.commands.options import Speed
from kubejam_wire.errors import BadInput

app = typer.Typer()


@app.command()
def repro(
    name: Annotated[str | None, Argument(help="The scenario. Leave it out to list them.")] = None,
    variant: Annotated[
        list[str] | None, Option(metavar="V", help="Run only this variant. Repeatable.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
    ] = None,
    template: Annotated[
        Path | None,
        Option("-f", metavar="TEMPLATE", help="Your own manifests, with %JOB_ID% in their names."),
    ] = None,
    speed: Speed = 10,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write result.json and report.html here.")] = None,
) -> None:
    """Reproduce an incident on real sockets, beside each of its fixes."""
    from kubejam.cli import repro as command

    if name is None and (variant or assignments or template or out):
        raise BadInput("name the scenario to run; `kubejam repro` lists them")
    if name is None:
        command.list_scenarios()
    else:
        raise typer.Exit(command.repro(name, variant or [], assignments or [], template, speed, out))
