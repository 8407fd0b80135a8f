"""The string formats of OpenAPI schemas, and regular expressions, as the real server reads them.

Each parser raises ValueError for a string that does not have its format. Regular expressions go
through RE2, which has Go's syntax and takes linear time.
"""

import base64
import ipaddress
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr
from functools import lru_cache, partial
from typing import Any
from urllib.parse import SplitResult, urlsplit

import re2

_GO_REGEX_ERRORS = {
    "missing )": "missing closing )",
    "missing ]": "missing closing ]",
    "invalid perl operator": "invalid or unsupported Perl syntax",
    "no argument for repetition operator": "missing argument to repetition operator",
    "bad repetition operator": "invalid nested repetition operator",
    "invalid repetition size": "invalid repeat count",
}
_SECONDS = {
    ("ns", "nano"): 1e-9,
    ("us", "µs", "μs", "micro"): 1e-6,
    ("ms", "milli"): 1e-3,
    ("s", "sec"): 1,
    ("m", "min"): 60,
    ("h", "hr", "hour"): 3600,
    ("d", "day"): 86400,
    ("w", "wk", "week"): 604800,
}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    """Compile a regular expression, or raise ValueError with Go's message."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        problem, _, where = error.args[0].decode(errors="replace").partition(": ")
        raise ValueError(
            f"error parsing regexp: {_GO_REGEX_ERRORS.get(problem, problem)}: `{where}`"
        ) from None


def parse_bytes(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def parse_date(text: str) -> datetime:
    _matching(r"\d{4}-\d\d-\d\d")(text)
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def parse_date_time(text: str) -> datetime:
    _matching(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")(text)
    return datetime.fromisoformat(text.upper())


def parse_duration(text: str) -> timedelta:
    """Read a duration as Go writes it (`1h30m`) or in words (`2 days`)."""
    amounts = [
        float(number) * seconds
        for number, unit in compile_pattern(r"(\d*\.?\d+)\s*([a-zµμ]+)").findall(text.lower())
        for spellings, seconds in _SECONDS.items()
        if unit in spellings or unit.startswith(spellings[-1])
    ]
    if not (amounts or text == "0") or sum(amounts) * 1e9 >= 2**63:
        raise ValueError(f"unable to parse {text} as duration")
    return timedelta(seconds=-sum(amounts) if text.startswith("-") else sum(amounts))


def parse_request_uri(text: str) -> SplitResult:
    """Read an absolute URL or an absolute path."""
    if not text:
        raise ValueError("empty url")
    if re.search(r"[\0-\x1f\x7f]", text):
        raise ValueError("net/url: invalid control character in URL")
    parts = urlsplit(text)
    if text[0] == " " or not (parts.scheme or text[0] == "/"):
        raise ValueError("invalid URI for request")
    host = parts.netloc.rpartition("@")[2]
    if character := re.search(r"[ \\^`{|}]", host):
        raise ValueError(f'invalid character "{character[0]}" in host name')
    if not re.fullmatch("[0-9]*", port := split_port(host)[1]):
        raise ValueError(f'invalid port ":{port}" after host')
    if escape := re.search("%(?![0-9a-fA-F]{2}).{0,2}", parts.path):
        raise ValueError(f'invalid URL escape "{escape[0]}"')
    return parts


def split_port(host: str) -> tuple[str, str]:
    """Split `host:port` or `[address]:port`. The port may be missing."""
    name, colon, port = host.rpartition(":")
    return (name.strip("[]"), port) if colon and "]" not in port else (host.strip("[]"), "")


def _matching(pattern: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if not compile_pattern(f"(?i:{pattern})").fullmatch(text):
            raise ValueError(text)

    return check


def _check_email(text: str) -> None:
    if len(text) > 1000:
        raise ValueError(text)
    _matching(r"[^@\s]+@[^@\s]+")(parseaddr(text)[1])


def _check_hostname(text: str) -> None:
    label = r"[\pL\pS\d]([-\pL\pS\d]*[\pL\pS\d])?"
    _matching(rf"[\pL\pS\d]-?[\pL\pS\d]*|({label}\.)+\pL\pL+")(text)
    if len(text) > 255 or any(len(part) > 63 for part in text.split(".")):
        raise ValueError(text)


def _without_leading_zeros(text: str) -> str:
    return re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9])", "", text)


def _check_cidr(text: str) -> None:
    _matching(r"[^%]*/\d+")(text)
    ipaddress.ip_interface(_without_leading_zeros(text))


def _digits(text: str, pattern: str) -> list[int]:
    _matching(pattern)(text := re.sub(r"[-\s]", "", text))
    return [10 if character == "X" else int(character) for character in text]


def _check_isbn(pattern: str, text: str) -> None:
    digits = _digits(text, pattern)
    weights, modulus = (range(1, 11), 11) if len(digits) == 10 else ((1, 3) * 7, 10)
    if sum(weight * digit for weight, digit in zip(weights, digits, strict=False)) % modulus:
        raise ValueError(text)


def _check_credit_card(text: str) -> None:
    digits = _digits(text, r"\d{13,16}")[::-1]
    if (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10:
        raise ValueError(text)


def _uuid(version: str, variant: str) -> Callable[[str], None]:
    return _matching("-?".join((_HEX * 8, _HEX * 4, version + _HEX * 3, variant + _HEX * 3, _HEX * 12)))


_HEX = "[0-9a-f]"
_BYTE = r"\s*(0|[1-9]\d?|1\d\d|2[0-4]\d|25[0-5])\s*"
_CHECKS: dict[str, Callable[[str], object]] = {
    "bsonobjectid": _matching(_HEX * 24),
    "byte": lambda text: parse_bytes(text or "?"),
    "cidr": _check_cidr,
    "creditcard": _check_credit_card,
    "date": parse_date,
    "datetime": parse_date_time,
    "duration": parse_duration,
    "email": _check_email,
    "hexcolor": _matching(f"#?({_HEX * 3}){{1,2}}"),
    "hostname": _check_hostname,
    "ipv4": lambda text: ipaddress.ip_address(_without_leading_zeros(text) if "." in text else ""),
    "ipv6": lambda text: ipaddress.IPv6Address("" if "%" in text else text),
    "isbn": partial(_check_isbn, r"\d{9}[\dX]|\d{13}"),
    "isbn10": partial(_check_isbn, r"\d{9}[\dX]"),
    "isbn13": partial(_check_isbn, r"\d{13}"),
    "mac": _matching(
        rf"{_HEX * 2}([-:]{_HEX * 2}){{5}}(([-:]{_HEX * 2}){{2}})*|{_HEX * 4}(\.{_HEX * 4}){{2,9}}"
    ),
    "rgbcolor": _matching(rf"rgb\({_BYTE},{_BYTE},{_BYTE}\)"),
    "ssn": _matching(r"\d{3}[- ]\d\d[- ]\d{4}"),
    "uri": parse_request_uri,
    "uuid": _uuid(_HEX, _HEX),
    "uuid3": _uuid("3", _HEX),
    "uuid4": _uuid("4", "[89ab]"),
    "uuid5": _uuid("5", "[89ab]"),
}
KNOWN_FORMATS = {*_CHECKS, "password"}


def has_format(text: str, name: str) -> bool:
    """Tell whether a string has the named format. A format that is not known accepts every string."""
    try:
        _CHECKS.get(name.replace("-", ""), str)(text)
    except ValueError:
        return False
    return True
