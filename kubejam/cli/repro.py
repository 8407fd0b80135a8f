"""`kubejam repro`."""

from collections.abc import Sequence
from pathlib import Path

import click

from kubejam.cli.exit_codes import Exit
from kubejam.cli.repro_files import Run, write_files
from kubejam.cli.repro_view import ProgressView, make_console, print_catalogue, print_results
from kubejam.files import prepare_folder
from kubejam.process import run_until_signalled
from kubejam.scenarios.model import Order, Outcome, Variant, Verdict, setting_text
from kubejam.scenarios.runner import run_variants
from kubejam.scenarios.table import SCENARIOS, choose_variants, file_text, find_scenario, parse_settings
from kubejam.terminal import printable
from kubejam_base.clock import Clock
from kubejam_base.errors import BadInput


def list_scenarios() -> None:
    print_catalogue(make_console(), SCENARIOS.values())


def print_file(name: str) -> None:
    click.echo(file_text(find_scenario(name)), nl=False)


def print_schema() -> None:
    from kubejam.scenarios.file.schema import scenario_schema

    click.echo(scenario_schema(), nl=False)


def repro(
    name: str,
    variant_names: Sequence[str],
    assignments: Sequence[str],
    template: Path | None,
    speed: float,
    out: Path | None,
) -> Exit:
    scenario = find_scenario(name)
    variants = choose_variants(scenario, variant_names)
    settings = parse_settings(scenario, assignments)
    for variant in variants:
        scenario.check(variant.name, settings)
    speed = min(Clock(speed).speed, scenario.max_speed)
    if not scenario.emulated_time:
        speed = 1.0
    if scenario.workload is None and template is not None:
        raise BadInput(f"{name} takes no template; leave out -f")
    workload = scenario.workload(template) if scenario.workload else []
    if out is not None:
        prepare_folder(out)

    console = make_console()
    chosen = printable(" ".join(f"{key}={setting_text(value)}" for key, value in settings.items()))
    times = f"Speed {speed:g}: times are emulated seconds."
    if not scenario.emulated_time:
        times = "Times are real seconds, whatever --speed says."
    console.print(printable(f"{scenario.name}: {scenario.summary}"))
    for variant in variants:
        console.print(printable(f"  {variant.name}: {variant.differs}".removesuffix(": ")), style="dim")
    console.print(f"{chosen}. {times}\n".removeprefix(". "), style="dim")
    text = "" if name in SCENARIOS else scenario.text
    orders = [Order(name, variant.name, settings, speed, workload, text) for variant in variants]
    with ProgressView(console, [variant.name for variant in variants]) as view:
        outcomes = run_until_signalled(lambda: run_variants(orders, view.update))

    results = dict(zip(variants, outcomes, strict=True))
    expecting = not assignments and template is None
    missed = [variant for variant in variants if expecting and _missed(variant, results[variant])]
    try:
        if out is not None:
            write_files(out, Run(scenario, settings, speed, template, results, missed))
    finally:
        print_results(console, scenario, results, missed)
    if out is not None:
        console.print(f"\nReport: {printable(str(out / 'report.html'))}", soft_wrap=True)
    if missed:
        return Exit.MISSED
    inconclusive = any(outcome.verdict is Verdict.INCONCLUSIVE for outcome in outcomes)
    return Exit.INCONCLUSIVE if inconclusive else Exit.AS_EXPECTED


def _missed(variant: Variant, outcome: Outcome) -> bool:
    return variant.expected is not None and outcome.verdict not in (variant.expected, Verdict.INCONCLUSIVE)
