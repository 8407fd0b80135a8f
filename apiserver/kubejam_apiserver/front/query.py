"""Reads the query of a URL as the real server does."""

import re
from urllib.parse import unquote

_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2})")


def parse_query(text: str) -> dict[str, str]:
    """Return the first value of each parameter. As in Go, a pair that is malformed is ignored.

    `parse_qsl` is too slow to run on every request.
    """
    query: dict[str, str] = {}
    for pair in filter(None, text.replace("+", " ").split("&")):
        key, _, value = pair.partition("=")
        if ";" in pair:
            continue
        if "%" in pair:
            value = value.replace("%3D", "=")  # This is the only escape in most selectors.
            if "%" in key or "%" in value:
                if _BAD_ESCAPE.search(pair):
                    continue
                key = unquote(key)
                value = unquote(value)
        query.setdefault(key, value)
    return query
