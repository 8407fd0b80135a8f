"""What a command's exit code says."""

import enum


class Exit(enum.IntEnum):
    AS_EXPECTED = 0
    MISSED = 1
    BAD_INPUT = 2
    CANNOT_RUN = 3
    INCONCLUSIVE = 4
