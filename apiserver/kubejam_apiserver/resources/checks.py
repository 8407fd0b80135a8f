"""A small vocabulary for saying which values the fields of a built-in type may have.

A check is a function that takes a field's path and its value, and yields a cause for each fault.
The functions here build checks out of other checks, so that most rules are rows of a table:

    PORT = fields(name=DNS_LABEL, port=required(PORT_NUMBER), protocol=one_of("TCP", "UDP"))
    SPEC = fields(ports=(each(PORT), unique("name")))

`fields` skips an absent field unless its check is `required`, `present` or `or_else`. The value has
already been read through its shape, so it has the right type. A rule that relates several fields is
an ordinary generator function with the same two parameters.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from kubejam_apiserver import causes, names
from kubejam_apiserver.causes import Cause, Causes
from kubejam_wire.kube.objects import Object

Check = Callable[[str, Any], Iterable[Cause]]

_MOST_REMEMBERED = 64
_LONGEST_REMEMBERED = 8192


class _EvenIfAbsent:
    """Marks a check that `fields` also runs on an absent field, with None as the value."""

    __slots__ = ("run",)

    def __init__(self, run: Check) -> None:
        self.run = run

    def __call__(self, path: str, value: Any) -> Iterable[Cause]:
        return self.run(path, value)


def anything(path: str, value: Any) -> Iterable[Cause]:
    return ()


def all_of(*checks: Check) -> Check:
    if len(checks) == 1:
        return checks[0]

    def run(path: str, value: Any) -> Causes:
        for check in checks:
            yield from check(path, value)

    return run if checks else anything


def fields(*whole: Check, **table: Check | tuple[Check, ...]) -> Check:
    """Check the named fields of an object, and then run the positional checks on the object as a whole."""
    rows = [
        (name, check.run, True) if isinstance(check, _EvenIfAbsent) else (name, check, False)
        for name, checks in table.items()
        for check in (checks if isinstance(checks, tuple) else (checks,))
    ]

    def run(path: str, obj: Object) -> Causes:
        prefix = path and path + "."
        for name, check, even_if_absent in rows:
            if (value := obj.get(name)) is not None or even_if_absent:
                yield from check(prefix + name, value)
        for check in whole:
            yield from check(path, obj)

    return run


def required(*checks: Check, detail: str = "") -> Check:
    """Refuse an absent field, an empty string or list, and zero. Check any other value further."""
    rest = all_of(*checks)
    return _EvenIfAbsent(
        lambda path, value: rest(path, value) if value or value == {} else (causes.required(path, detail),)
    )


def present(*checks: Check, detail: str = "") -> Check:
    """Refuse an absent field. Check any value further, even an empty one."""
    rest = all_of(*checks)
    return _EvenIfAbsent(
        lambda path, value: (causes.required(path, detail),) if value is None else rest(path, value)
    )


def or_else(zero: Any, *checks: Check) -> Check:
    """Check an absent field as if it held `zero`, which is what Go sees there."""
    rest = all_of(*checks)
    return _EvenIfAbsent(lambda path, value: rest(path, zero if value is None else value))


def when(holds: Callable[[Any], object], *checks: Check) -> Check:
    """Run the checks only on a value for which `holds` is true."""
    rest = all_of(*checks)
    return lambda path, value: rest(path, value) if holds(value) else ()


def unless_empty(*checks: Check) -> Check:
    return when(bool, *checks)


def if_set(*checks: Check) -> Check:
    """Skip an absent field after all. With `required`, this refuses only a field that is set but empty."""
    return when(lambda value: value is not None, *checks)


def first_of(*checks: Check) -> Check:
    """Run the checks in turn, and stop after the first one that finds a fault."""
    return lambda path, value: next(filter(None, (list(check(path, value)) for check in checks)), ())


def remembered(*checks: Check) -> Check:
    """Skip the checks for a value that has recently passed them, as the pods of one workload do."""
    rest = all_of(*checks)
    passed: set[bytes] = set()

    def check_and_note(path: str, value: Any, key: bytes) -> Causes:
        valid = True
        for cause in rest(path, value):
            valid = False
            yield cause
        if valid and len(key) <= _LONGEST_REMEMBERED:
            if len(passed) >= _MOST_REMEMBERED:
                passed.clear()
            passed.add(key)

    return lambda path, value: (
        () if (key := msgspec.json.encode(value)) in passed else check_and_note(path, value, key)
    )


def reported_as(name: str, *checks: Check) -> Check:
    """Blame another name than the field's own, as the real server does for a few fields.

    The name replaces the last part of the path. An empty name blames the object that holds the field.
    """
    rest = all_of(*checks)

    def run(path: str, value: Any) -> Iterable[Cause]:
        return rest(".".join(filter(None, (path.rpartition(".")[0], name))), value)

    return _EvenIfAbsent(run) if isinstance(rest, _EvenIfAbsent) else run


def each(*checks: Check, indexed: bool = True) -> Check:
    """Check every item of a list. With `indexed=False`, a fault is blamed on the list itself."""
    rest = all_of(*checks)

    def run(path: str, items: list[Any]) -> Causes:
        for index, item in enumerate(items):
            yield from rest(f"{path}[{index}]" if indexed else path, item)

    return run


def entries(keys: Check = anything, values: Check = anything, *, indexed: bool = True) -> Check:
    """Check every key and value of a map. With `indexed=False`, a fault is blamed on the map itself."""

    def run(path: str, mapping: Mapping[str, Any]) -> Causes:
        for key, value in mapping.items():
            at = f"{path}[{key}]" if indexed else path
            yield from keys(at, key)
            yield from values(at, value)

    return run


def unique(field: str = "", *, blame_item: bool = False, skip_empty: bool = False) -> Check:
    """Refuse a list in which two items are equal, or have the same value in `field`."""
    suffix = f".{field}" if field and not blame_item else ""

    def run(path: str, items: list[Any]) -> Causes:
        seen = set()
        for index, item in enumerate(items):
            value = item.get(field, "") if field else item
            if value in seen and (value or not skip_empty):
                yield causes.duplicate(f"{path}[{index}]{suffix}", value)
            seen.add(value)

    return run


def by_value(field: str, cases: Mapping[Any, Check], otherwise: Check = anything) -> Check:
    """Choose the check for an object by the value of one of its fields."""
    return lambda path, obj: cases.get(obj.get(field), otherwise)(path, obj)


def must(holds: Callable[[Any], object], detail: str) -> Check:
    """Call a value invalid unless `holds` is true for it."""
    return lambda path, value: () if holds(value) else (causes.invalid(path, value, detail),)


def invalid(detail: str) -> Check:
    """Call any value invalid."""
    return lambda path, value: (causes.invalid(path, value, detail),)


def forbidden(detail: str) -> Check:
    """Forbid any value."""
    return lambda path, value: (causes.forbidden(path, detail),)


def missing(detail: str = "") -> Check:
    """Report a required value, whatever the field holds."""
    return lambda path, value: (causes.required(path, detail),)


def one_of(*choices: Any) -> Check:
    return lambda path, value: () if value in choices else (causes.unsupported(path, value, choices),)


def between(low: int, high: int, detail: str = "") -> Check:
    return must(lambda n: low <= n <= high, detail or f"must be between {low} and {high}, inclusive")


def at_most(limit: int, remark: str = "") -> Check:
    return must(lambda number: number <= limit, f"must be less than or equal to {limit}{remark}")


def max_items(limit: int) -> Check:
    return lambda path, items: (causes.too_many(path, len(items), limit),) if len(items) > limit else ()


def max_bytes(limit: int) -> Check:
    return lambda path, text: (causes.too_long(path, limit),) if len(text.encode()) > limit else ()


def syntax(rule: names.NameRule) -> Check:
    """Turn one of the rules in `names` into a check."""
    return lambda path, text: [causes.invalid(path, text, problem) for problem in rule(text)]


NOT_NEGATIVE = must(lambda number: number >= 0, "must be greater than or equal to 0")
POSITIVE = must(lambda number: number > 0, "must be greater than zero")
AMOUNT = must(lambda quantity: not quantity.startswith("-"), "must be greater than or equal to 0")
POSITIVE_AMOUNT = must(lambda quantity: quantity[0] != "-" and quantity != "0", "must be greater than zero")
PORT_NUMBER = between(1, 65535)
PROTOCOL = one_of("SCTP", "TCP", "UDP")
DNS_LABEL = syntax(names.dns_label)
DNS_SUBDOMAIN = syntax(names.dns_subdomain)
QUALIFIED_NAME = syntax(names.qualified_name)
LABEL_VALUE = syntax(names.label_value)
CONFIG_KEY = syntax(names.config_key)
PATH_SEGMENT = syntax(names.path_segment)


def check_domain_prefixed(path: str, text: str) -> Causes:
    """Check a name of the form `example.com/path`."""
    domain, _, rest = text.partition("/")
    if not text:
        yield causes.required(path)
    elif not domain or not rest:
        yield causes.invalid(path, text, 'must be a domain-prefixed path (such as "acme.io/foo")')
    else:
        yield from DNS_SUBDOMAIN(path, domain)
        yield from syntax(names.url_path)(path, rest)


def check_port(path: str, port: int | str) -> Iterable[Cause]:
    """Check a port that is given by its number or by its name."""
    return syntax(names.port_name)(path, port) if isinstance(port, str) else PORT_NUMBER(path, port)
