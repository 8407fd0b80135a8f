"""The flags of `kubejam load`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kubejam.cli.commands.options import Context, Kubeconfig, Yes
from kubejam_wire.errors import BadInput

app = typer.Typer()


@app.command()
def load(
    profile: Annotated[
        str | None, Argument(help="A file, or the name of a ready profile. Leave it out to list those.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write result.json and report.html here.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the plan, check it, and create nothing.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, max=256, metavar="N", help="Spread the run over N local processes.")
    ] = None,
    shards: Annotated[
        int | None, Option(min=1, max=256, metavar="N", help="Spread the run over N pods of an Indexed Job.")
    ] = None,
    image: Annotated[
        str | None,
        Option("--image", metavar="IMAGE", help="The image of those pods. Default: kubejam:latest."),
    ] = None,
    yes: Yes = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Put a profile's load on an apiserver, and report what its clients experienced."""
    from kubejam.cli import load as command
    from kubejam.load.run import Spread

    if workers and shards:
        raise BadInput("give --workers or --shards, not both")
    if image and not shards:
        raise BadInput("--image is for the pods of --shards")
    if profile is None and (out or dry_run or workers or shards or yes):
        raise BadInput("name the profile to run; `kubejam load` lists the ready ones")
    if profile is None:
        command.list_profiles()
    else:
        spread = Spread(
            workers or shards or 1, (image or "kubejam:latest") if shards else None, kubeconfig, context
        )
        raise typer.Exit(command.load(profile, spread, out, dry_run=dry_run, confirmed=yes))


@app.command(hidden=True)
def shard(
    namespace: Annotated[str, Option()],
    run: Annotated[str, Option()],
    index: Annotated[int, Option(envvar="JOB_COMPLETION_INDEX")],
) -> None:
    """What a pod of `kubejam load --shards` runs."""
    from kubejam.load.shards.pod import run_in_pod
    from kubejam.process import run_until_signalled
    from kubejam_wire.kube.kubeconfig import load_access

    access = load_access()
    run_until_signalled(lambda: run_in_pod(access, namespace, run, index))
