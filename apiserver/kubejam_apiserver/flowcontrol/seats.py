"""How many seats a request takes, and how the server's seats are shared among its priority levels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from kubejam_apiserver.front.request import Request
from kubejam_apiserver.registry.registry import Registry
from kubejam_apiserver.storage.cache import CachedStorage

_BYTES_PER_SEAT = 100_000
_STREAMED_BYTES = 1_000_000
_MOST_SEATS = 100
_LARGEST_SHARE_OF_A_LEVEL = 0.15
_BISECTIONS = 40


def seats_for(request: Request, registry: Registry, nominal_limit: int, hand_size: int) -> int:
    """A list takes one seat for each 100 kB that it holds in memory, and any other request takes one."""
    if request.verb != "list" or "metadata.name=" in request.query.get("fieldSelector", ""):
        return 1
    resource = registry.catalog.find(request.api_version, request.plural)
    storage = resource and (collection := registry.if_open(resource.name)) and collection.storage
    if not isinstance(storage, CachedStorage) or not storage.count:
        return 1
    query = request.query
    limit = int(query["limit"]) if query.get("limit", "").isdecimal() and len(query["limit"]) < 19 else 0
    objects = min(limit or storage.count, storage.count)
    size = objects * storage.size / storage.count
    if query.get("resourceVersion") or registry.caches.serves_consistent_lists:
        size = min(size, _STREAMED_BYTES)
    elif query.get("labelSelector") or query.get("fieldSelector"):
        size = max(size, storage.size / 2)
    widest = min(
        _MOST_SEATS, math.ceil(nominal_limit * _LARGEST_SHARE_OF_A_LEVEL), nominal_limit // hand_size
    )
    return max(1, min(math.ceil(size / _BYTES_PER_SEAT), widest))


class Claim(NamedTuple):
    """What one priority level may have, in seats."""

    least: float
    """The seats that it keeps: those that it does not lend, and those of its own that it is using."""
    wanted: float
    most: float


def share_out(total: int, claims: Sequence[Claim]) -> list[int]:
    """Give each level the same proportion of what it wants, within its bounds, until no seat is left."""

    def shares(proportion: float) -> list[float]:
        return [min(claim.most, max(claim.least, claim.wanted * proportion)) for claim in claims]

    low = 0.0
    high = float(total)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if sum(shares(middle)) > total:
            high = middle
        else:
            low = middle
    return [round(share) for share in shares(low)]
