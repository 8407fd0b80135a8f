"""What `--set` may change."""

from typing import Annotated

import msgspec
from msgspec import Meta


class Settings(msgspec.Struct, frozen=True):
    events: Annotated[int, Meta(ge=1, le=20_000)] = 1500
    watches: Annotated[int, Meta(ge=1, le=900)] = 150
    max_streams: Annotated[int, Meta(ge=2, le=1_000_000)] = 100
