"""What passes between a process and its workers: one JSON message on each line.

A message is anything that msgspec can encode. A class of another kind takes part by having a
method `written` and a class method `parse`. A worker may send a `Failure` in place of any message.
"""

from typing import Any

import msgspec

from kubejam.terminal import describe_crash
from kubejam_base.errors import BadInput, CannotRun


class Failure(msgspec.Struct, frozen=True, tag=True):
    message: str
    bad_input: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, BadInput | CannotRun):
            return cls(str(error), isinstance(error, BadInput))
        return cls(describe_crash(error))

    def error(self) -> Exception:
        """Return the exception that reports this failure to the user."""
        return BadInput(self.message) if self.bad_input else CannotRun(self.message)


_FAILURE_STARTS = b'{"type":"Failure",'


def encode(message: object) -> bytes:
    return msgspec.json.encode(message, enc_hook=lambda value: value.written())


def decode(data: bytes, kind: Any) -> Any:
    """Return a message of the type `kind`, or a Failure."""
    actual = Failure if data.startswith(_FAILURE_STARTS) else kind
    return msgspec.json.decode(data, type=actual, dec_hook=lambda cls, value: cls.parse(value))
