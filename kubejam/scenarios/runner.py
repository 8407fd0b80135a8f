"""Runs variants side by side, each in a worker process, so that one's load is not another's lag."""

from collections.abc import Callable, Sequence

from kubejam.scenarios.model import Order, Outcome, Progress
from kubejam.scenarios.table import SCENARIOS, read_scenario
from kubejam.stage.worker import Channel
from kubejam.stage.workers import start_worker
from kubejam_base.tasks import together

Observer = Callable[[str, Progress | Outcome], None]


async def run_variants(orders: Sequence[Order], observe: Observer) -> list[Outcome]:
    """Return the outcome of each order. The first failure, or a cancellation, ends every process."""
    return await together(_run_in_worker(order, observe) for order in orders)


async def _run_in_worker(order: Order, observe: Observer) -> Outcome:
    async with start_worker(f"variant {order.variant}", run_variant) as worker:
        worker.send(order)
        while True:
            report: Progress | Outcome = await worker.receive(Progress | Outcome)
            observe(order.variant, report)
            if isinstance(report, Outcome):
                return report


async def run_variant(channel: Channel) -> None:
    """This runs inside the worker."""
    order: Order = await channel.receive(Order)
    name = order.scenario
    scenario = read_scenario(order.text, name, name) if order.text else SCENARIOS[name]
    channel.send(await scenario.run(order, channel.send))
