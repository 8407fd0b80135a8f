"""The log sink. A thread does the writing, so that a slow file never blocks the event loop."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue

from kubejam_apiserver.front.audit.backend import DeliveryError
from kubejam_apiserver.front.audit.event import Event, json_line, legacy_line
from kubejam_apiserver.front.audit.logfile import LogFile
from kubejam_apiserver.front.audit.settings import LogSettings


class LogSink:
    name = "log"
    serial = True

    def __init__(self, settings: LogSettings) -> None:
        self._file = LogFile(settings)
        self._settings = settings
        self._writes: SimpleQueue[tuple[list[bytes], Future[None]] | None] = SimpleQueue()
        # An executor's thread, stuck on a FIFO that nobody reads, would keep the process from exiting.
        threading.Thread(target=self._write_all, name="audit-log", daemon=True).start()

    def encode(self, event: Event) -> bytes:
        return json_line(event) if self._settings.format == "json" else legacy_line(event)

    async def deliver(self, events: Sequence[bytes]) -> None:
        written: Future[None] = Future()
        self._writes.put((list(events), written))
        try:
            await asyncio.wrap_future(written)
        except OSError as error:
            raise DeliveryError(f"cannot write to {self._settings.path}: {error.strerror}") from error

    async def aclose(self) -> None:
        self._writes.put(None)

    def _write_all(self) -> None:
        while (write := self._writes.get()) is not None:
            lines, written = write
            if written.set_running_or_notify_cancel():
                try:
                    self._file.write(lines)
                    written.set_result(None)
                except OSError as error:
                    written.set_exception(error)
        self._file.close()
