"""The syntax of names, label keys and label values. Each check returns what is wrong."""

import ipaddress
import random
import re
from collections.abc import Callable

NameRule = Callable[[str], list[str]]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "and must start and end with an alphanumeric character"
# No vowels, so that no word forms, and no characters that look alike.
SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5
_LONGEST_GENERATED = 63


def _rule(pattern: str, limit: int, wording: str, example: str) -> NameRule:
    matches = re.compile(pattern).fullmatch
    explanation = f"{wording} (e.g. '{example}', regex used for validation is '{pattern}')"

    def check(name: str) -> list[str]:
        if len(name) > limit:
            return [f"must be no more than {limit} characters"]
        return [] if matches(name) else [explanation]

    return check


dns_label = _rule(
    _LABEL,
    63,
    "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', " + _ENDS,
    "my-name",
)
dns_1035_label = _rule(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an "
    "alphabetic character, and end with an alphanumeric character",
    "my-name",
)
dns_subdomain = _rule(
    rf"{_LABEL}(\.{_LABEL})*",
    253,
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {_ENDS}",
    "example.com",
)
label_value = _rule(
    f"({_QUALIFIED})?",
    63,
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', {_ENDS}",
    "MyValue",
)
_name_part = _rule(
    _QUALIFIED, 63, f"must consist of alphanumeric characters, '-', '_' or '.', {_ENDS}", "MyName"
)
_config_key = _rule(
    "[-._a-zA-Z0-9]+",
    253,
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    "key.name",
)


def qualified_name(key: str) -> list[str]:
    """A label key, an annotation key or a finalizer: `[dns.subdomain/]Name`."""
    prefix, slash, name = key.rpartition("/")
    problems = [f"prefix part {problem}" for problem in dns_subdomain(prefix)] if slash else []
    return problems + [f"name part {problem}" for problem in _name_part(name)]


def config_key(key: str) -> list[str]:
    if key == "." or key.startswith(".."):
        return ["must not be '.' or start with '..'"]
    return _config_key(key)


def path_segment(name: str) -> list[str]:
    if name in (".", ".."):
        return [f"may not be '{name}'"]
    return [f"may not contain '{character}'" for character in "/%" if character in name]


def ip_address(text: str) -> list[str]:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return ["must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"]
    return []


def cidr(text: str) -> list[str]:
    try:
        ipaddress.ip_interface(text if "/" in text else "")
    except ValueError:
        return ["must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"]
    return []


def generate_name(prefix: str) -> str:
    suffix = "".join(random.choices(SUFFIX_ALPHABET, k=_SUFFIX_LENGTH))
    return prefix[: _LONGEST_GENERATED - _SUFFIX_LENGTH] + suffix
