"""Prepares text for a terminal or a log."""

import logging
import os
import sys
import traceback

_DEBUG = "KUBEJAM_DEBUG"


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer a terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def describe_crash(error: BaseException) -> str:
    if os.environ.get(_DEBUG):
        traceback.print_exception(error)
    return f"internal error: {error!r} (run with {_DEBUG}=1 for the traceback)"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            text += f": {describe_crash(record.exc_info[1])}"
        return f"{self.formatTime(record, '%H:%M:%S')} {printable(text)}"


def start_logging(level: int) -> None:
    """Log to standard error, with one line for each entry."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=level, handlers=[handler])
    if os.environ.get(_DEBUG):
        for package in ("kubejam_apiserver", "kubejam_base", "kubejam_kubelet", "kubejam_wire"):
            logging.getLogger(package).setLevel(logging.DEBUG)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
