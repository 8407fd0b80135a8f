"""h2's connection, made fit for thousands of long streams. Both ends use it.

h2 parses every inbound frame and checks it against its state machines. The rest differs:

- The owner counts streams, and calls `forget` when one is over. h2 would scan every stream on each
  open, and would answer one stream too many by ending the connection.
- Outbound HEADERS and DATA are packed straight into `outbox`, debiting h2's windows. Header fields
  are plain literals, so their bytes can be cached.
- GOAWAY, sent or received, leaves running streams alone.
- A malformed request costs its stream, and a late frame on a forgotten stream costs nothing.
"""

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import cast

from h2.config import H2Configuration
from h2.connection import AllowedStreamIDs, ConnectionInputs, H2Connection, _decode_headers
from h2.errors import ErrorCodes as ErrorCode
from h2.events import ConnectionTerminated, Event, StreamReset
from h2.exceptions import InvalidBodyLengthError, ProtocolError, StreamClosedError, StreamIDTooLowError
from h2.settings import SettingCodes, Settings
from h2.stream import StreamInputs
from hpack.hpack import encode_integer
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, HeadersFrame, RstStreamFrame

__all__ = ["Buffer", "ErrorCode", "Framer", "Headers"]

Headers = Iterable[tuple[str, str]]
Buffer = bytes | memoryview

_DATA, _HEADERS, _CONTINUATION = 0x0, 0x1, 0x9
_END_STREAM, _END_HEADERS = 0x1, 0x4
_frame_header = struct.Struct(">IBI").pack  # length << 8 | type, flags, stream id


@lru_cache(maxsize=512)
def _literal(field: tuple[str, str]) -> bytes:
    """An HPACK literal that is neither indexed nor Huffman-coded."""
    name, value = field[0].encode("latin-1"), field[1].encode("latin-1")
    return b"".join((b"\0", encode_integer(len(name), 7), name, encode_integer(len(value), 7), value))


class Framer(H2Connection):
    def __init__(
        self,
        outbox: bytearray,
        *,
        client_side: bool,
        settings: dict[SettingCodes, int],
        connection_window: int,
    ) -> None:
        super().__init__(
            H2Configuration(
                client_side=client_side,
                header_encoding=None,
                validate_inbound_headers=False,
                normalize_inbound_headers=False,
            )
        )
        self._data_to_send = outbox
        self.local_settings = Settings(client=client_side, initial_values=settings)
        self.max_inbound_frame_size = self.local_settings.max_frame_size
        self.decoder.max_header_list_size = settings[SettingCodes.MAX_HEADER_LIST_SIZE]
        self.initiate_connection()
        self.increment_flow_control_window(connection_window - self.inbound_flow_control_window)

    def open_stream(self, method: str) -> int:
        """Take the next stream id for a request whose headers follow at once."""
        stream_id = self.get_next_available_stream_id()
        self.state_machine.process_input(ConnectionInputs.SEND_HEADERS)
        stream = self._begin_new_stream(stream_id, AllowedStreamIDs.ODD)
        stream.state_machine.process_input(StreamInputs.SEND_HEADERS)
        stream.request_method = method.encode()
        return stream_id

    def forget(self, stream_id: int) -> None:
        self.streams.pop(stream_id, None)

    def put_headers(self, stream_id: int, headers: Headers, *, end: bool) -> None:
        block = b"".join(map(_literal, headers))
        if self.encoder.header_table.resized:  # The peer expects its new table size echoed once.
            block = self.encoder.encode([]) + block
        kind, flags, size = _HEADERS, _END_STREAM if end else 0, self.max_outbound_frame_size
        while len(block) > size:
            self._data_to_send += _frame_header(size << 8 | kind, flags, stream_id) + block[:size]
            kind, flags, block = _CONTINUATION, 0, block[size:]
        self._data_to_send += _frame_header(len(block) << 8 | kind, flags | _END_HEADERS, stream_id)
        self._data_to_send += block

    def put_data(self, stream_id: int, data: Buffer, *, end: bool) -> int:
        """Send what the windows allow and return its length. `end` counts only if that is all."""
        stream = self.streams[stream_id]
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
            outbox += _frame_header(size << 8 | _DATA, 0, stream_id)
            outbox += data[:size]
            data = data[size:]
        outbox += _frame_header(len(data) << 8 | _DATA, _END_STREAM if end else 0, stream_id)
        outbox += data
        return sent

    def put_reset(self, stream_id: int, code: ErrorCode) -> None:
        self._prepare_for_sending([RstStreamFrame(stream_id, error_code=code)])
        self.forget(stream_id)

    def put_goaway(self, last: int, code: ErrorCode) -> None:
        self._prepare_for_sending([GoAwayFrame(0, last_stream_id=last, error_code=code)])

    def credit_connection(self, size: int) -> None:
        """Reopen the connection's window alone, so that an unread stream never blocks others."""
        if increment := self._inbound_flow_control_window_manager.process_bytes(size):
            self._data_to_send += _window_update(0, increment)

    def credit_stream(self, stream_id: int, size: int) -> None:
        stream = self.streams.get(stream_id)
        if stream and (increment := stream._inbound_window_manager.process_bytes(size)):
            self._data_to_send += _window_update(stream_id, increment)

    def _receive_frame(self, frame: Frame) -> list[Event]:
        # The original formats a repr of every frame for a logger that drops it.
        try:
            frames, events = self._frame_dispatch_table[type(frame)](frame)
        except StreamIDTooLowError:
            return []
        except StreamClosedError as error:
            raise ProtocolError("CONTINUATION outside a header block") from error
        self._prepare_for_sending(frames)
        return cast("list[Event]", events)

    def _receive_headers_frame(self, frame: HeadersFrame) -> tuple[list[Frame], list[Event]]:
        headers = _decode_headers(self.decoder, frame.data)
        self.state_machine.process_input(ConnectionInputs.RECV_HEADERS)
        parity = AllowedStreamIDs(not self.config.client_side)
        stream = self._get_or_create_stream(frame.stream_id, parity)
        try:
            return stream.receive_headers(headers, "END_STREAM" in frame.flags, None)
        except ProtocolError:
            return _stream_error(frame.stream_id)

    def _receive_data_frame(self, frame: DataFrame) -> tuple[list[Frame], list[Event]]:
        try:
            return super()._receive_data_frame(frame)
        except InvalidBodyLengthError:
            self.credit_connection(frame.flow_controlled_length)
            return _stream_error(frame.stream_id)

    def _handle_data_on_closed_stream(
        self, events: list[Event], exc: StreamClosedError, frame: DataFrame
    ) -> tuple[list[Frame], list[Event]]:
        self.credit_connection(frame.flow_controlled_length)
        if frame.stream_id in self.streams:
            return _stream_error(frame.stream_id, ErrorCode.STREAM_CLOSED)
        return [], []

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[Event]]:
        event = ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]


def _window_update(stream_id: int, increment: int) -> bytes:
    return _frame_header(4 << 8 | 0x8, 0, stream_id) + increment.to_bytes(4)


def _stream_error(
    stream_id: int, code: ErrorCode = ErrorCode.PROTOCOL_ERROR
) -> tuple[list[Frame], list[Event]]:
    event = StreamReset(stream_id=stream_id, error_code=code, remote_reset=False)
    return [RstStreamFrame(stream_id, error_code=code)], [event]
