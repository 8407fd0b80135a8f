"""`kubejam repro`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from kubejam.cli.exit_codes import Exit
from kubejam.cli.repro_view import ProgressView, make_console, print_catalogue, print_results
from kubejam.files import prepare_folder, write_atomically
from kubejam.process import run_until_signalled
from kubejam.scenarios.model import RESULT_FORMAT, Order, Outcome, Variant, Verdict
from kubejam.scenarios.runner import run_variants
from kubejam.scenarios.table import SCENARIOS, choose_variants, find_scenario, parse_settings
from kubejam.terminal import printable
from kubejam_wire.clock import Clock
from kubejam_wire.errors import BadInput


def list_scenarios() -> None:
    print_catalogue(make_console(), SCENARIOS.values())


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
    speed = Clock(speed).speed
    if scenario.workload is None and template is not None:
        raise BadInput(f"{name} takes no template; leave out -f")
    workload = scenario.workload(template) if scenario.workload else []
    if out is not None:
        prepare_folder(out)

    console = make_console()
    chosen = " ".join(f"{key}={value}" for key, value in settings.items() if value or key == "seed")
    console.print(f"{scenario.name}: {scenario.summary}")
    for variant in variants:
        console.print(f"  {variant.name}: {variant.differs}", style="dim")
    console.print(f"{chosen}, speed {speed:g}. Times are emulated seconds.\n", style="dim")
    orders = [Order(name, variant.name, settings, speed, workload) for variant in variants]
    with ProgressView(console, [variant.name for variant in variants]) as view:
        outcomes = run_until_signalled(lambda: run_variants(orders, view.update))

    results = dict(zip(variants, outcomes, strict=True))
    expecting = not assignments and template is None
    missed = [variant for variant in variants if expecting and _missed(variant, results[variant])]
    try:
        if out is not None:
            used = settings | {"speed": speed, "template": template and printable(str(template))}
            _write_result(out / "result.json", name, used, results)
    finally:
        print_results(console, scenario, results, missed)
    if missed:
        return Exit.MISSED
    inconclusive = any(outcome.verdict is Verdict.INCONCLUSIVE for outcome in outcomes)
    return Exit.INCONCLUSIVE if inconclusive else Exit.AS_EXPECTED


def _missed(variant: Variant, outcome: Outcome) -> bool:
    return outcome.verdict not in (variant.expected, Verdict.INCONCLUSIVE)


def _write_result(
    path: Path, scenario: str, settings: dict[str, object], results: dict[Variant, Outcome]
) -> None:
    variants = [
        {"name": variant.name, **msgspec.structs.asdict(outcome)} for variant, outcome in results.items()
    ]
    result = {"format": RESULT_FORMAT, "scenario": scenario, "settings": settings, "variants": variants}
    write_atomically(path, msgspec.json.format(msgspec.json.encode(result)) + b"\n", 0o666)
