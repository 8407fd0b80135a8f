"""Work that is spread over turns of the event loop."""

import asyncio
import random

from kubejam_apiserver.storage.turns import SCANNED_PER_TURN, sorted_by_key


async def test_a_long_sort_lets_others_in_and_ignores_what_they_change():
    keys = random.Random(1).sample(range(10**6), 3 * SCANNED_PER_TURN + 1)
    objects = {f"{key:06}": object() for key in keys}
    expected = [objects[key] for key in sorted(objects)]
    asyncio.get_running_loop().call_soon(objects.clear)
    assert await sorted_by_key(objects) == expected
    assert objects == {}
