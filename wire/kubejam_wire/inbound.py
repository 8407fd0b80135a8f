"""The receiving half of h2's connection, with streams that are a few numbers each.

h2 keeps the connection: SETTINGS, PING, its window, and the parsing of any unusual frame. Its
stream objects, state machines and frame classes took two fifths of a busy server's time, so plain
DATA and HEADERS are read here, and every frame of a stream is judged here.

A malformed message costs its stream, and a late frame on a forgotten stream costs nothing.
"""

import struct
from typing import Any, cast

from h2 import events
from h2.connection import H2Connection
from h2.errors import ErrorCodes as ErrorCode
from h2.events import Event
from h2.exceptions import FlowControlError, FrameTooLargeError, ProtocolError
from hyperframe import frame as frames

from kubejam_wire.header_blocks import Fields, read_block

DATA, HEADERS, CONTINUATION = 0x0, 0x1, 0x9
END_STREAM, END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x4, 0x8, 0x20
FRAME_HEAD = struct.Struct(">IBI")
"""length << 8 | type, flags, stream id."""

_HEAD_SIZE = FRAME_HEAD.size
_LARGEST = 2**31 - 1
_WITHOUT_BODY = (b"204", b"304")

_Outcome = tuple[list[frames.Frame], list[Event]]


class StreamState:
    """The first two names are h2's, which moves them when the peer's SETTINGS change."""

    __slots__ = (
        "ended",
        "expected",
        "headed",
        "max_outbound_frame_size",
        "outbound_flow_control_window",
        "owed",
        "window",
    )

    def __init__(self, outbound_window: int, inbound_window: int) -> None:
        self.outbound_flow_control_window = outbound_window
        self.window = inbound_window
        self.owed = 0
        """Bytes that have been consumed, and not yet given back to the window."""
        self.expected: int | None = None
        self.headed = self.ended = False


class Inbound(H2Connection):
    states: dict[int, StreamState]
    stream_window: int
    _partial: bytearray

    def start_receiving(self) -> None:
        self.states = {}
        self.streams = cast(Any, self.states)
        self.stream_window = self.local_settings.initial_window_size
        self._partial = bytearray()

    def new_state(self, stream_id: int) -> StreamState:
        state = self.states[stream_id] = StreamState(
            self.remote_settings.initial_window_size, self.stream_window
        )
        return state

    def receive_data(self, data: Any) -> list[Event]:
        if unread := self.incoming_buffer._preamble_len:
            super().receive_data(data[:unread])
            data = data[unread:]
        if partial := self._partial:
            partial += data
            if len(partial) < _HEAD_SIZE + int.from_bytes(partial[:3]) <= self.max_inbound_frame_size:
                return []
            data = bytes(partial)
            partial.clear()
        received: list[Event] = []
        position, size = 0, len(data)
        while size - position >= _HEAD_SIZE:
            head, flags, stream_id = FRAME_HEAD.unpack_from(data, position)
            start, end = position + _HEAD_SIZE, position + _HEAD_SIZE + (head >> 8)
            kind = (
                head & 0xFF if 0 < stream_id <= _LARGEST and not self.incoming_buffer._headers_buffer else -1
            )
            try:
                if end - start > self.max_inbound_frame_size:
                    raise FrameTooLargeError(f"a frame of {end - start} bytes")
                if end > size:
                    break
                if kind == DATA and not flags & _PADDED:
                    received += self._on_data(stream_id, data[start:end], end - start, flags & END_STREAM)
                elif kind == HEADERS and flags & (_PADDED | _PRIORITY | END_HEADERS) == END_HEADERS:
                    received += self._on_headers(stream_id, data[start:end], flags & END_STREAM)
                else:
                    self.incoming_buffer.max_frame_size = self.max_inbound_frame_size
                    self.incoming_buffer.add_data(data[position:end])
                    for frame in self.incoming_buffer:
                        received += self._receive_frame(frame)
            except (ProtocolError, frames.InvalidPaddingError) as error:  # type: ignore[attr-defined]
                self._terminate_connection(getattr(error, "error_code", ErrorCode.PROTOCOL_ERROR))
                raise ProtocolError(str(error)) from error
            position = end
        partial += data[position:]
        return received

    def _on_headers(self, stream_id: int, block: bytes, last: int) -> list[Event]:
        fields: Any = read_block(self.decoder, block)
        state, client = self.states.get(stream_id), self.config.client_side
        if state is None:
            if not self._is_idle(stream_id):
                return []
            if client or not stream_id & 1:
                raise ProtocolError(f"stream {stream_id} is not the peer's to open")
            self.highest_inbound_stream_id, state = stream_id, self.new_state(stream_id)
        if state.ended or (state.headed and not last):
            return self._stream_error(
                stream_id, ErrorCode.STREAM_CLOSED if state.ended else ErrorCode.PROTOCOL_ERROR
            )
        event: Event
        if state.headed:
            event = events.TrailersReceived(stream_id=stream_id, headers=fields)
        elif client and fields and fields[0][1].startswith(b"1") and not last:  # An interim response.
            return []
        else:
            state.headed = True
            if state.expected is None:
                state.expected = _stated_length(fields)
            event = (events.ResponseReceived if client else events.RequestReceived)(
                stream_id=stream_id, headers=fields
            )
        return self._conclude(stream_id, state, event, last)

    def _on_data(self, stream_id: int, data: bytes, charged: int, last: int) -> list[Event]:
        connection = self._inbound_flow_control_window_manager
        connection.window_consumed(charged)
        if increment := connection.process_bytes(charged):  # At once: an unread stream blocks no other.
            self.put_window_update(0, increment)
        if (state := self.states.get(stream_id)) is None:
            if self._is_idle(stream_id):
                raise ProtocolError(f"DATA on stream {stream_id}, which was never opened")
            return []
        if state.ended or not state.headed:
            return self._stream_error(
                stream_id, ErrorCode.STREAM_CLOSED if state.ended else ErrorCode.PROTOCOL_ERROR
            )
        state.window -= charged
        if state.window < 0:
            raise FlowControlError(f"stream {stream_id} has overrun its window")
        if state.expected is not None:
            state.expected -= len(data)
        event = events.DataReceived(stream_id=stream_id, data=data, flow_controlled_length=charged)
        return self._conclude(stream_id, state, event, last)

    def _conclude(self, stream_id: int, state: StreamState, event: Event, last: int) -> list[Event]:
        if state.expected and (last or state.expected < 0):
            return self._stream_error(stream_id, ErrorCode.PROTOCOL_ERROR)
        if not last:
            return [event]
        state.ended = True
        return [event, events.StreamEnded(stream_id=stream_id)]

    def put_window_update(self, stream_id: int, increment: int) -> None:
        self._data_to_send += FRAME_HEAD.pack(4 << 8 | 0x8, 0, stream_id) + increment.to_bytes(4)

    def _stream_error(self, stream_id: int, code: ErrorCode) -> list[Event]:
        self._prepare_for_sending([frames.RstStreamFrame(stream_id, error_code=code)])
        self.states[stream_id].ended = True
        return [events.StreamReset(stream_id=stream_id, error_code=code, remote_reset=False)]

    def _is_idle(self, stream_id: int) -> bool:
        ours = bool(stream_id & 1) == self.config.client_side
        return stream_id > (self.highest_outbound_stream_id if ours else self.highest_inbound_stream_id)

    # Frames that h2 has parsed.

    def _receive_frame(self, frame: frames.Frame) -> list[Event]:
        # The original formats a repr of every frame for a logger that drops it.
        replies, received = self._frame_dispatch_table[type(frame)](frame)
        self._prepare_for_sending(replies)
        return cast("list[Event]", received)

    def _receive_headers_frame(self, frame: frames.HeadersFrame) -> _Outcome:
        return [], self._on_headers(frame.stream_id, frame.data, "END_STREAM" in frame.flags)

    def _receive_data_frame(self, frame: frames.DataFrame) -> _Outcome:
        charged = frame.flow_controlled_length
        return [], self._on_data(frame.stream_id, frame.data, charged, "END_STREAM" in frame.flags)

    def _receive_rst_stream_frame(self, frame: frames.RstStreamFrame) -> _Outcome:
        reset = events.StreamReset(stream_id=frame.stream_id, error_code=frame.error_code, remote_reset=True)
        return [], [reset] if frame.stream_id in self.states else []

    def _receive_window_update_frame(self, frame: frames.WindowUpdateFrame) -> _Outcome:
        if not frame.stream_id:
            return super()._receive_window_update_frame(frame)
        if (state := self.states.get(frame.stream_id)) is None:
            return [], []
        state.outbound_flow_control_window += frame.window_increment
        if state.outbound_flow_control_window > _LARGEST:
            return [], self._stream_error(frame.stream_id, ErrorCode.FLOW_CONTROL_ERROR)
        return [], [events.WindowUpdated(stream_id=frame.stream_id, delta=frame.window_increment)]

    def _receive_goaway_frame(self, frame: frames.GoAwayFrame) -> _Outcome:
        event = events.ConnectionTerminated()  # h2 would also forbid the running streams to go on.
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]

    def _receive_naked_continuation(self, frame: frames.ContinuationFrame) -> None:
        raise ProtocolError("CONTINUATION outside a header block")

    def _receive_push_promise_frame(self, frame: frames.PushPromiseFrame) -> _Outcome:
        raise ProtocolError("PUSH_PROMISE, which was not allowed")

    def _receive_alt_svc_frame(self, frame: frames.AltSvcFrame) -> _Outcome:
        return [], []


def _stated_length(fields: Fields) -> int | None:
    """Negative if it is malformed."""
    for name, value in fields:
        if name == b"content-length":
            return int(value) if value.isdigit() and len(value) < 19 else -1
        if name == b":status" and value in _WITHOUT_BODY:
            return 0
    return None
