"""The only module that depends on the private names of h2.

h2 offers no public way to let it manage a connection while someone else manages the streams. This
subclass opens the few parts that are needed for that. `tests/wire/test_private_names.py` lists
them, and says which has moved after an upgrade.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, cast

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import Event
from hyperframe.frame import Frame


class SendingLimits(Protocol):
    """The attributes of a stream that h2 adjusts when the peer's SETTINGS change."""

    outbound_flow_control_window: int
    max_outbound_frame_size: int


class H2Adapter(H2Connection):
    def __init__(self, outbox: bytearray, streams: Mapping[int, SendingLimits], *, client_side: bool) -> None:
        """h2 appends its own frames to `outbox`, and `streams` replaces its stream objects."""
        super().__init__(H2Configuration(client_side=client_side))
        self.outbox = self._data_to_send = outbox
        self.streams = cast(Any, streams)
        self.inbound_window = self._inbound_flow_control_window_manager
        self.inside_header_block = False
        """Whether a header block is incomplete, so that the next frame must be a CONTINUATION."""

    def skip_preface(self, data: bytes) -> bytes:
        """Let h2 check what is still due of the client's preface, and return the bytes after it."""
        if due := self.incoming_buffer._preamble_len:
            self.incoming_buffer.add_data(data[:due])
        return data[due:]

    def parse_frame(self, data: bytes) -> Iterator[Frame]:
        """Parse one frame. A header block is yielded as one frame, once its last part has come."""
        self.incoming_buffer.max_frame_size = self.max_inbound_frame_size
        self.incoming_buffer.add_data(data)
        yield from self.incoming_buffer
        self.inside_header_block = bool(self.incoming_buffer._headers_buffer)

    def handle_connection_frame(self, frame: Frame) -> list[Event]:
        """Let h2 act on a frame that concerns no stream's state, such as SETTINGS or PING."""
        replies, received = self._frame_dispatch_table[type(frame)](frame)
        for reply in replies:
            self.outbox += reply.serialize()
        return cast("list[Event]", received)
