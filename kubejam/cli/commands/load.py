"""The flags of `kubejam load` and `kubejam compare`."""

import sys
from pathlib import Path
from typing import Any

import click
from click import IntRange, option

from kubejam.cli.commands import options
from kubejam_base.errors import BadInput


@click.command()
@click.argument("profile", required=False)
@options.OUT
@option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a key. Repeatable.")
@option("--variant", multiple=True, metavar="V", help="Run only this variant of the profile. Repeatable.")
@option("--json", "as_json", is_flag=True, help="Print the result as JSON, and all else to standard error.")
@option("--junit", type=options.PATH, metavar="FILE", help="Write each threshold as a JUnit test case.")
@option("--dry-run", is_flag=True, help="Print the plan, check it, and create nothing.")
@option("--workers", type=IntRange(1, 256), metavar="N", help="Spread the run over N local processes.")
@option("--shards", type=IntRange(1, 256), metavar="N", help="Spread the run over N pods of an Indexed Job.")
@option("--image", metavar="IMAGE", help="The image of those pods. Default: kubejam:latest.")
@options.YES
@options.as_kubectl
def load(profile: str | None, kubeconfig: Path | None, context: str | None, **flags: Any) -> None:
    """Put a profile's load on an apiserver, and report what it cost the server and its clients.

    PROFILE is a file, or the name of a ready profile. Leave it out to list those.
    """
    from kubejam.cli import load as command
    from kubejam.load.library import read_profiles
    from kubejam.load.run import Placement

    if flags["workers"] and flags["shards"]:
        raise BadInput("give --workers or --shards, not both")
    if flags["image"] and not flags["shards"]:
        raise BadInput("--image is for the pods of --shards")
    if flags["dry_run"] and (flags["as_json"] or flags["junit"]):
        raise BadInput("a dry run has no result, so it takes neither --json nor --junit")
    if profile is None:
        if any(flags.values()):
            raise BadInput("name the profile to run; `kubejam load` lists the ready ones")
        command.list_profiles()
        return
    image = (flags["image"] or "kubejam:latest") if flags["shards"] else None
    placement = Placement(flags["workers"] or flags["shards"] or 1, image, kubeconfig, context)
    outputs = command.Outputs(flags["out"], flags["junit"], flags["as_json"])
    variants = read_profiles(profile, flags["assignments"], flags["variant"])
    sys.exit(
        command.load(profile, variants, placement, outputs, dry_run=flags["dry_run"], confirmed=flags["yes"])
    )


@click.command()
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
def compare(a: Path, b: Path, as_json: bool) -> None:
    """Show two results of `kubejam load` side by side, and say which differences exceed the noise.

    A and B are each a result.json, or the folder that holds one.
    """
    from kubejam.cli import load as command

    command.compare_results(a, b, as_json=as_json)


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
