"""The receiving half of an HTTP/2 connection.

h2 manages the connection itself: SETTINGS, PING, the connection's window, and the parsing of any
unusual frame. Its stream objects are too slow for a busy server (see docs/architecture.md), so the
state of a stream is a few numbers here, and plain DATA and HEADERS frames are parsed here.

A malformed message resets its stream only. A late frame on a forgotten stream is ignored.
"""

import struct
from typing import Any

from h2 import events
from h2.errors import ErrorCodes as ErrorCode
from h2.events import Event
from h2.exceptions import FlowControlError, FrameTooLargeError, ProtocolError
from h2.settings import SettingCodes, Settings
from hyperframe import frame as frames
from hyperframe.exceptions import InvalidPaddingError

from kubejam_wire.h2_adapter import H2Adapter
from kubejam_wire.header_blocks import Fields, read_block

DATA = 0x0
HEADERS = 0x1
CONTINUATION = 0x9
END_STREAM = 0x1
END_HEADERS = 0x4
_PADDED = 0x8
_PRIORITY = 0x20
FRAME_HEAD = struct.Struct(">IBI")
"""The three fields are `length << 8 | type`, the flags and the stream id."""

_HEAD_SIZE = FRAME_HEAD.size
_LARGEST = 2**31 - 1
_WITHOUT_BODY = (b"204", b"304")


class StreamState:
    max_outbound_frame_size: int
    """h2 sets this when the peer's SETTINGS change, and nothing reads it."""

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
        """The bytes that have been consumed and not yet given back to the window."""
        self.expected: int | None = None
        """The bytes of the body that Content-Length still promises."""
        self.headed = False
        """Whether the first header block has come."""
        self.ended = False


class Inbound(H2Adapter):
    def __init__(self, outbox: bytearray, settings: dict[SettingCodes, int], *, client_side: bool) -> None:
        self.states: dict[int, StreamState] = {}
        super().__init__(outbox, self.states, client_side=client_side)
        self.local_settings = Settings(client=client_side, initial_values=settings)
        self.max_inbound_frame_size = self.local_settings.max_frame_size
        self.decoder.max_header_list_size = settings[SettingCodes.MAX_HEADER_LIST_SIZE]
        self.stream_window = self.local_settings.initial_window_size
        self._partial = bytearray()

    def new_state(self, stream_id: int) -> StreamState:
        state = self.states[stream_id] = StreamState(
            self.remote_settings.initial_window_size, self.stream_window
        )
        return state

    def receive_data(self, data: Any) -> list[Event]:
        data = self.skip_preface(data)
        if partial := self._partial:
            partial += data
            if len(partial) < _HEAD_SIZE + int.from_bytes(partial[:3]) <= self.max_inbound_frame_size:
                return []
            data = bytes(partial)
            partial.clear()
        received: list[Event] = []
        position = 0
        size = len(data)
        while size - position >= _HEAD_SIZE:
            head, flags, stream_id = FRAME_HEAD.unpack_from(data, position)
            start = position + _HEAD_SIZE
            end = start + (head >> 8)
            kind = head & 0xFF if 0 < stream_id <= _LARGEST and not self.inside_header_block else -1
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
                    for frame in self.parse_frame(data[position:end]):
                        received += self._on_parsed_frame(frame)
            except (ProtocolError, InvalidPaddingError) as error:
                self.close_connection(getattr(error, "error_code", ErrorCode.PROTOCOL_ERROR))
                raise ProtocolError(str(error)) from error
            position = end
        partial += data[position:]
        return received

    def _on_headers(self, stream_id: int, block: bytes, last: int) -> list[Event]:
        fields: Any = read_block(self.decoder, block)
        state = self.states.get(stream_id)
        client = self.config.client_side
        if state is None:
            if not self._is_idle(stream_id):
                return []
            if client or not stream_id & 1:
                raise ProtocolError(f"stream {stream_id} is not the peer's to open")
            self.highest_inbound_stream_id = stream_id
            state = self.new_state(stream_id)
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
        # The connection's window is reopened at once, so that an unread stream blocks no other.
        self.inbound_window.window_consumed(charged)
        if increment := self.inbound_window.process_bytes(charged):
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
        self.outbox += FRAME_HEAD.pack(4 << 8 | 0x8, 0, stream_id) + increment.to_bytes(4)

    def _stream_error(self, stream_id: int, code: ErrorCode) -> list[Event]:
        self.outbox += frames.RstStreamFrame(stream_id, error_code=code).serialize()
        self.states[stream_id].ended = True
        return [events.StreamReset(stream_id=stream_id, error_code=code, remote_reset=False)]

    def _is_idle(self, stream_id: int) -> bool:
        ours = bool(stream_id & 1) == self.config.client_side
        return stream_id > (self.highest_outbound_stream_id if ours else self.highest_inbound_stream_id)

    def _on_parsed_frame(self, frame: frames.Frame) -> list[Event]:
        stream_id = frame.stream_id
        last = "END_STREAM" in frame.flags
        match frame:
            case frames.RstStreamFrame():
                reset = events.StreamReset(
                    stream_id=stream_id, error_code=frame.error_code, remote_reset=True
                )
                return [reset] if stream_id in self.states else []
            case frames.WindowUpdateFrame() if stream_id:
                return self._on_window_update(stream_id, frame.window_increment)
            case frames.HeadersFrame():
                return self._on_headers(stream_id, frame.data, last)
            case frames.DataFrame():
                return self._on_data(stream_id, frame.data, frame.flow_controlled_length, last)
            case frames.GoAwayFrame():  # h2 would also forbid the running streams to go on.
                event = events.ConnectionTerminated()
                event.error_code = frame.error_code
                event.last_stream_id = frame.last_stream_id
                return [event]
            case frames.ContinuationFrame():
                raise ProtocolError("CONTINUATION outside a header block")
            case frames.PushPromiseFrame():
                raise ProtocolError("PUSH_PROMISE, which was not allowed")
            case frames.AltSvcFrame():
                return []
        return self.handle_connection_frame(frame)

    def _on_window_update(self, stream_id: int, increment: int) -> list[Event]:
        if (state := self.states.get(stream_id)) is None:
            return []
        state.outbound_flow_control_window += increment
        if state.outbound_flow_control_window > _LARGEST:
            return self._stream_error(stream_id, ErrorCode.FLOW_CONTROL_ERROR)
        return [events.WindowUpdated(stream_id=stream_id, delta=increment)]


def _stated_length(fields: Fields) -> int | None:
    """Return the length of the body if the headers state it, or -1 if they state it wrongly."""
    for name, value in fields:
        if name == b"content-length":
            return int(value) if value.isdigit() and len(value) < 19 else -1
        if name == b":status" and value in _WITHOUT_BODY:
            return 0
    return None
