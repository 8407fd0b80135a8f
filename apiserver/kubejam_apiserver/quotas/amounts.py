"""Sums of quantities. As in Kubernetes, a sum is spelled like the first of its terms that is not zero."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Literal

from kubejam_apiserver.pod_resources import pod_resources
from kubejam_apiserver.quantity import format_quantity, parse_quantity
from kubejam_wire.kube.objects import Object, containers, dig

Amounts = dict[str, str]
"""Quantities by the name of a resource."""


def add(total: Amounts, more: Mapping[str, str], sign: int = 1) -> Amounts:
    """Add to the amounts in place, or subtract from them, and return them."""
    for name, amount in more.items():
        before = parse_quantity(total.get(name, "0"))
        total[name] = format_quantity(
            before + sign * parse_quantity(amount), total[name] if before else amount
        )
    return total


def pod_amounts(spec: Object, side: Literal["requests", "limits"]) -> Amounts:
    """Return what a whole pod requests, or is limited to."""
    stated = [dig(each, "resources", side) or {} for each in (spec, *containers(spec))]
    if side == "requests":
        stated.append(spec.get("overhead") or {})
    spellings = {name: amount for amounts in reversed(stated) for name, amount in amounts.items()}
    totals = pod_resources(spec, side)
    return {name: format_quantity(Fraction(totals[name], 1000), like) for name, like in spellings.items()}
