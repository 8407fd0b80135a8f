"""Durations as Go writes them: `500ms`, `10s`, `1m30s`."""

import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = re.compile(r"([0-9]{1,19}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")
_LONGEST = 2**63 / 1e9


def parse_duration(text: str) -> float:
    """Return a duration in seconds. Raise ValueError unless it is valid and not negative."""
    if text == "0":
        return 0.0
    seconds = 0.0
    position = 0
    while term := _TERM.match(text, position):
        seconds += float(term[1]) * _UNITS[term[2]]
        position = term.end()
    if not text or position < len(text) or seconds > _LONGEST:
        raise ValueError(f'invalid duration "{text}": write it as 500ms, 10s or 1m30s')
    return seconds


def format_duration(seconds: int) -> str:
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m{seconds}s"
    return f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
