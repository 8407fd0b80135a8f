"""What `--set` can change."""

from typing import Annotated

import msgspec
from msgspec import Meta

_MOST_BUFFERED = 512 << 20


class Settings(msgspec.Struct, frozen=True):
    rate: Annotated[int, Meta(ge=1, le=2000)] = 400
    seconds: Annotated[int, Meta(ge=1, le=600)] = 20
    object_bytes: Annotated[int, Meta(ge=0, le=1_000_000)] = 4000
    disk_kib_per_second: Annotated[int, Meta(ge=0, le=1_000_000)] = 600
    buffer_size: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    budget_mib: Annotated[int, Meta(ge=1, le=100_000)] = 20

    def __post_init__(self) -> None:
        # Every other event holds the object twice.
        if min(self.buffer_size, 2 * self.rate * self.seconds) * self.object_bytes > _MOST_BUFFERED:
            limit = _MOST_BUFFERED >> 20
            raise ValueError(f"a variant could buffer over {limit} MiB; lower object_bytes or buffer_size")
