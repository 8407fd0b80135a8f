"""The syntax of names, label keys and label values. Each rule returns a list of what is wrong."""

import os
import random
import re
from collections.abc import Callable
from functools import cache

NameRule = Callable[[str], list[str]]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_QUALIFIED = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "and must start and end with an alphanumeric character"
_NAME_PART = f"must consist of alphanumeric characters, '-', '_' or '.', {_ENDS}"
_NAME_EXAMPLES = ("MyName", "my.name", "123-abc")
# It has no vowels, so that no word forms, and no characters that look alike.
SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5
_LONGEST_GENERATED = 63

_compiled = cache(re.compile)  # Each pattern is compiled on first use, which keeps start-up short.


def _explain(wording: str, pattern: str, examples: tuple[str, ...]) -> str:
    shown = " or ".join(f"'{example}', " for example in examples)
    return f"{wording} ({shown and 'e.g. '}{shown}regex used for validation is '{pattern}')"


def matching(pattern: str, wording: str, *examples: str, limit: int | None = None) -> NameRule:
    """Return the rule that a name matches a pattern and is no longer than `limit`."""
    explanation = _explain(wording, pattern, examples)

    def check(name: str) -> list[str]:
        problems = [f"must be no more than {limit} characters"] if limit and len(name) > limit else []
        return problems if _compiled(pattern).fullmatch(name) else [*problems, explanation]

    return check


_dns_label = matching(
    _LABEL,
    f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}",
    *("my-name", "123-abc"),
    limit=63,
)
dns_1035_label = matching(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an "
    "alphabetic character, and end with an alphanumeric character",
    *("my-name", "abc-123"),
    limit=63,
)
dns_subdomain = matching(
    _SUBDOMAIN,
    f"a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {_ENDS}",
    "example.com",
    limit=253,
)
dns_search_domain = matching(
    r"_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\._?[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*",
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '_', '-' or '.', "
    + _ENDS,
    "example.com",
    limit=253,
)
wildcard_subdomain = matching(
    rf"\*\.{_SUBDOMAIN}",
    "a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain, which must "
    "consist of lower case alphanumeric characters, '-' or '.' and end with an alphanumeric character",
    "*.example.com",
    limit=253,
)
label_value = matching(
    f"({_QUALIFIED})?",
    f"a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', {_ENDS}",
    *("MyValue", "my_value", "12345"),
    limit=63,
)
c_identifier = matching(
    "[A-Za-z_][A-Za-z0-9_]*",
    "a valid C identifier must start with alphabetic character or '_', followed by a string of "
    "alphanumeric characters or '_'",
    *("my_name", "MY_NAME", "MyName"),
)
percentage = matching(
    "[0-9]+%", "a valid percent string must be a numeric string followed by an ending '%'", "1%", "93%"
)
url_path = matching(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", "Invalid path")
_name_part = matching(_QUALIFIED, _NAME_PART, *_NAME_EXAMPLES, limit=63)
_config_key = matching(
    "[-._a-zA-Z0-9]+",
    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
    *("key.name", "KEY_NAME", "key-name"),
    limit=253,
)


def dns_label(name: str) -> list[str]:
    problems = _dns_label(name)
    if problems and "." in name and _compiled(_SUBDOMAIN).fullmatch(name):
        problems[-1] = "must not contain dots"
    return problems


def qualified_name(key: str) -> list[str]:
    """Check a label key, an annotation key or a finalizer, all of the form `[dns.subdomain/]Name`."""
    prefix, slash, name = key.rpartition("/")
    if "/" in prefix:
        explanation = _explain(f"a qualified name {_NAME_PART}", _QUALIFIED, _NAME_EXAMPLES)
        return [f"{explanation} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"]
    problems = []
    if slash:
        problems += [f"prefix part {p}" for p in (dns_subdomain(prefix) if prefix else ["must be non-empty"])]
    if not name:
        problems.append("name part must be non-empty")
    return problems + [f"name part {problem}" for problem in _name_part(name)]


def config_key(key: str) -> list[str]:
    problems = _config_key(key)
    if key in (".", ".."):
        problems.append(f"must not be '{key}'")
    elif key.startswith(".."):
        problems.append("must not start with '..'")
    return problems


def port_name(name: str) -> list[str]:
    faults = {
        "must be no more than 15 characters": len(name) > 15,
        "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)": (
            not _compiled("[-a-z0-9]+").fullmatch(name)
        ),
        "must contain at least one letter (a-z)": not _compiled("[a-z]").search(name),
        "must not contain consecutive hyphens": "--" in name,
        "must not begin or end with a hyphen": name != name.strip("-"),
    }
    return [problem for problem, found in faults.items() if found]


def path_segment(name: str) -> list[str]:
    if name in (".", ".."):
        return [f"may not be '{name}'"]
    return [f"may not contain '{character}'" for character in "/%" if character in name]


def as_prefix(prefix: str) -> str:
    """Return a name that is valid exactly if the prefix is. A prefix may end in a dash."""
    return prefix[:-1] + "a" if prefix.endswith("-") and len(prefix) > 1 else prefix


def random_uuid() -> str:
    """Return a UUID of version 4. The uuid module is too slow to run on every request."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) % 4]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def generate_name(prefix: str) -> str:
    suffix = "".join(random.choices(SUFFIX_ALPHABET, k=_SUFFIX_LENGTH))
    return prefix[: _LONGEST_GENERATED - _SUFFIX_LENGTH] + suffix
