"""The flags of `kubejam load`."""

import sys
from pathlib import Path

import click
from click import IntRange, option

from kubejam.cli.commands import options
from kubejam_base.errors import BadInput


@click.command()
@click.argument("profile", required=False)
@options.OUT
@option("--dry-run", is_flag=True, help="Print the plan, check it, and create nothing.")
@option("--workers", type=IntRange(1, 256), metavar="N", help="Spread the run over N local processes.")
@option("--shards", type=IntRange(1, 256), metavar="N", help="Spread the run over N pods of an Indexed Job.")
@option("--image", metavar="IMAGE", help="The image of those pods. Default: kubejam:latest.")
@options.YES
@options.as_kubectl
def load(
    profile: str | None,
    out: Path | None,
    dry_run: bool,
    workers: int | None,
    shards: int | None,
    image: str | None,
    yes: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Put a profile's load on an apiserver, and report what its clients experienced.

    PROFILE is a file, or the name of a ready profile. Leave it out to list those.
    """
    from kubejam.cli import load as command
    from kubejam.load.run import Placement

    if workers and shards:
        raise BadInput("give --workers or --shards, not both")
    if image and not shards:
        raise BadInput("--image is for the pods of --shards")
    if profile is None and (out or dry_run or workers or shards or yes):
        raise BadInput("name the profile to run; `kubejam load` lists the ready ones")
    if profile is None:
        command.list_profiles()
    else:
        placement = Placement(
            workers or shards or 1, (image or "kubejam:latest") if shards else None, kubeconfig, context
        )
        sys.exit(command.load(profile, placement, out, dry_run=dry_run, confirmed=yes))


@click.command(hidden=True)
@option("--namespace", required=True)
@option("--run", required=True)
@option("--index", type=int, required=True, envvar="JOB_COMPLETION_INDEX")
def shard(namespace: str, run: str, index: int) -> None:
    """What a pod of `kubejam load --shards` runs."""
    from kubejam.load.shards.pod import run_in_pod
    from kubejam.process import run_until_signalled
    from kubejam_wire.kube.kubeconfig import load_access

    access = load_access()
    run_until_signalled(lambda: run_in_pod(access, namespace, run, index))
