"""How much of each resource a whole pod asks for."""

import math
from collections import Counter
from functools import lru_cache
from typing import Literal

from kubejam_apiserver.quantity import parse_quantity
from kubejam_wire.kube.objects import Object, dig


@lru_cache(maxsize=1024)
def thousandths(quantity: str) -> int:
    """Return a quantity in thousandths of its unit, rounded up."""
    return math.ceil(parse_quantity(quantity) * 1000)


def pod_resources(spec: Object, side: Literal["requests", "limits"] = "requests") -> Counter[str]:
    """Return the most that a pod uses at any one time, in thousandths of each resource's unit.

    Init containers run one at a time, beside the sidecars that started before them. The pod's own
    resources replace those of its containers, and its overhead comes on top.
    """
    running = Counter[str]()
    starting = Counter[str]()
    for container in spec.get("initContainers") or ():
        own = _amounts(dig(container, "resources", side))
        if container.get("restartPolicy") == "Always":
            running += own
        else:
            starting |= running + own
    for container in spec.get("containers") or ():
        running += _amounts(dig(container, "resources", side))
    total = Counter({**(running | starting), **_amounts(dig(spec, "resources", side))})
    overhead = _amounts(spec.get("overhead"))
    return total + Counter({name: n for name, n in overhead.items() if side == "requests" or name in total})


def _amounts(quantities: dict[str, str] | None) -> Counter[str]:
    return Counter({name: thousandths(quantity) for name, quantity in (quantities or {}).items()})
