"""What `--set` may change."""

from typing import Annotated

import msgspec
from msgspec import Meta


class Settings(msgspec.Struct, frozen=True):
    crds: Annotated[int, Meta(ge=2, le=5000)] = 1877
    versions: Annotated[int, Meta(ge=1, le=5)] = 1
