"""The sending half of an HTTP/2 connection, on top of `inbound.py`. Server and client both use it.

It differs from a plain h2 connection in three ways, which thousands of long streams need:

- The owner counts streams, and calls `forget` when one is over. h2 would scan every stream whenever
  one opens, and would answer one stream too many by ending the connection.
- HEADERS and DATA frames are packed straight into `outbox`.
- A GOAWAY, whether sent or received, leaves running streams alone.
"""

from h2.errors import ErrorCodes as ErrorCode
from h2.settings import SettingCodes
from hyperframe.frame import GoAwayFrame, RstStreamFrame

from kubejam_wire.header_blocks import Headers, write_block
from kubejam_wire.hpack_adapter import table_size_update
from kubejam_wire.inbound import CONTINUATION, DATA, END_HEADERS, END_STREAM, FRAME_HEAD, HEADERS, Inbound

__all__ = ["Buffer", "ErrorCode", "Framer", "Headers"]

Buffer = bytes | memoryview

_frame_header = FRAME_HEAD.pack


class Framer(Inbound):
    def __init__(
        self,
        outbox: bytearray,
        *,
        client_side: bool,
        settings: dict[SettingCodes, int],
        connection_window: int,
    ) -> None:
        super().__init__(outbox, settings, client_side=client_side)
        self.initiate_connection()
        self.increment_flow_control_window(connection_window - self.inbound_flow_control_window)

    def open_stream(self, method: str) -> int:
        """Take the next stream id for a request whose headers follow at once."""
        stream_id = self.highest_outbound_stream_id = self.get_next_available_stream_id()
        self.new_state(stream_id).expected = 0 if method == "HEAD" else None
        return stream_id

    def forget(self, stream_id: int) -> None:
        self.states.pop(stream_id, None)

    def put_headers(self, stream_id: int, headers: Headers, *, end: bool) -> None:
        block = table_size_update(self.encoder) + write_block(headers)
        kind = HEADERS
        flags = END_STREAM if end else 0
        size = self.max_outbound_frame_size
        while len(block) > size:
            self.outbox += _frame_header(size << 8 | kind, flags, stream_id) + block[:size]
            kind = CONTINUATION
            flags = 0
            block = block[size:]
        self.outbox += _frame_header(len(block) << 8 | kind, flags | END_HEADERS, stream_id)
        self.outbox += block

    def put_data(self, stream_id: int, data: Buffer, *, end: bool) -> int:
        """Send what the windows allow, and return its length. If that is all of it, `end` applies."""
        stream = self.states[stream_id]
        window = min(self.outbound_flow_control_window, stream.outbound_flow_control_window)
        if data and len(data) > window:
            if window <= 0:
                return 0
            data = memoryview(data)[:window]
            end = False
        sent = len(data)
        self.outbound_flow_control_window -= sent
        stream.outbound_flow_control_window -= sent
        outbox = self.outbox
        size = self.max_outbound_frame_size
        while len(data) > size:
            data = memoryview(data)
            outbox += _frame_header(size << 8 | DATA, 0, stream_id)
            outbox += data[:size]
            data = data[size:]
        outbox += _frame_header(len(data) << 8 | DATA, END_STREAM if end else 0, stream_id)
        outbox += data
        return sent

    def put_frame(self, stream_id: int, data: bytes) -> bool:
        """Send data as one frame, and return True. If it does not fit in one, send nothing."""
        stream = self.states[stream_id]
        size = len(data)
        if (
            size > stream.outbound_flow_control_window
            or size > self.outbound_flow_control_window
            or size > self.max_outbound_frame_size
        ):
            return False
        self.outbound_flow_control_window -= size
        stream.outbound_flow_control_window -= size
        outbox = self.outbox
        outbox += _frame_header(size << 8 | DATA, 0, stream_id)
        outbox += data
        return True

    def put_reset(self, stream_id: int, code: ErrorCode) -> None:
        self.outbox += RstStreamFrame(stream_id, error_code=code).serialize()
        self.forget(stream_id)

    def put_goaway(self, last: int, code: ErrorCode) -> None:
        self.outbox += GoAwayFrame(0, last_stream_id=last, error_code=code).serialize()

    def credit_stream(self, stream_id: int, size: int) -> None:
        """Note that received bytes were consumed. The window reopens once half of it has been."""
        if (state := self.states.get(stream_id)) and not state.ended:
            state.owed += size
            if state.owed >= self.stream_window // 2:
                self.put_window_update(stream_id, state.owed)
                state.window += state.owed
                state.owed = 0
