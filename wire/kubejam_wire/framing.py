"""h2's connection, made fit for thousands of long streams. Both ends use it.

`inbound.py` has the half that receives. This is the half that sends:

- The owner counts streams, and calls `forget` when one is over. h2 would scan every stream on each
  open, and would answer one stream too many by ending the connection.
- HEADERS and DATA are packed straight into `outbox`.
- GOAWAY, sent or received, leaves running streams alone.
"""

from h2.config import H2Configuration
from h2.errors import ErrorCodes as ErrorCode
from h2.settings import SettingCodes, Settings
from hyperframe.frame import GoAwayFrame, RstStreamFrame

from kubejam_wire.header_blocks import Headers, write_block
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
        super().__init__(H2Configuration(client_side=client_side))
        self._data_to_send = outbox
        self.local_settings = Settings(client=client_side, initial_values=settings)
        self.max_inbound_frame_size = self.local_settings.max_frame_size
        self.decoder.max_header_list_size = settings[SettingCodes.MAX_HEADER_LIST_SIZE]
        self.start_receiving()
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
        block = write_block(headers)
        if self.encoder.header_table.resized:  # The peer expects its new table size echoed once.
            block = self.encoder.encode([]) + block
        kind, flags, size = HEADERS, END_STREAM if end else 0, self.max_outbound_frame_size
        while len(block) > size:
            self._data_to_send += _frame_header(size << 8 | kind, flags, stream_id) + block[:size]
            kind, flags, block = CONTINUATION, 0, block[size:]
        self._data_to_send += _frame_header(len(block) << 8 | kind, flags | END_HEADERS, stream_id)
        self._data_to_send += block

    def put_data(self, stream_id: int, data: Buffer, *, end: bool) -> int:
        """Send what the windows allow and return its length. `end` counts only if that is all."""
        stream = self.states[stream_id]
        window = min(self.outbound_flow_control_window, stream.outbound_flow_control_window)
        if data and len(data) > window:
            if window <= 0:
                return 0
            data, end = memoryview(data)[:window], False
        sent = len(data)
        self.outbound_flow_control_window -= sent
        stream.outbound_flow_control_window -= sent
        outbox, size = self._data_to_send, self.max_outbound_frame_size
        while len(data) > size:
            data = memoryview(data)
            outbox += _frame_header(size << 8 | DATA, 0, stream_id)
            outbox += data[:size]
            data = data[size:]
        outbox += _frame_header(len(data) << 8 | DATA, END_STREAM if end else 0, stream_id)
        outbox += data
        return sent

    def put_reset(self, stream_id: int, code: ErrorCode) -> None:
        self._prepare_for_sending([RstStreamFrame(stream_id, error_code=code)])
        self.forget(stream_id)

    def put_goaway(self, last: int, code: ErrorCode) -> None:
        self._prepare_for_sending([GoAwayFrame(0, last_stream_id=last, error_code=code)])

    def credit_stream(self, stream_id: int, size: int) -> None:
        if (state := self.states.get(stream_id)) and not state.ended:
            state.owed += size
            if state.owed >= self.stream_window // 2:
                self.put_window_update(stream_id, state.owed)
                state.window, state.owed = state.window + state.owed, 0
