"""The two ways in which kubejam gives YAML its meaning.

`KUBERNETES` follows go-yaml, through which kubectl and the apiserver read manifests, kubeconfigs
and request bodies. `KUBEJAM` is for kubejam's own files, such as profiles and fault rules. It keeps
keys as they are written and refuses a repeated one, so that a slip in a short file is reported.
"""

import base64
import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import yaml
from yaml import ScalarEvent

TAG = "tag:yaml.org,2002:"

_INT64 = range(-(2**63), 2**63)
_GO_WORDS: dict[str, Any] = {
    spelling: value
    for words, value in (
        ("y yes true on", True),
        ("n no false off", False),
        ("~ null", None),
        (".inf +.inf", math.inf),
        ("-.inf", -math.inf),
    )
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan}
_GO_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[oO]?([0-7]+)|0[bB]([01]+)|(0|[1-9][0-9]{0,19}))")
_BASE_OF_GROUP = {2: 16, 3: 8, 4: 2, 5: 10}
_GO_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPES_OF_TAG = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}


@dataclass(frozen=True, slots=True)
class Dialect:
    """`value` and `key` give a scalar its meaning, and raise ValueError if it has none."""

    value: Callable[[ScalarEvent], Any]
    key: Callable[[ScalarEvent], str]
    last_key_wins: bool
    """Whether a key, or a merge with `<<`, replaces an earlier key of the same mapping."""
    local_tags: bool = True
    """Whether a tag such as `!name` is ignored. Otherwise it is refused."""


def go_number(number: float) -> float:
    """Return a number as it arrives after Go has written it as JSON: 3.0 becomes 3."""
    if not math.isfinite(number):
        raise ValueError(f"JSON has no value for {number}")
    if isinstance(number, int):
        return number if number in _INT64 else float(number)
    # Go writes the shortest digits that identify the float, followed by zeros.
    return whole if number.is_integer() and (whole := int(Decimal(repr(number)))) in _INT64 else number


def _go_value(scalar: ScalarEvent) -> Any:
    value = _go_scalar(scalar)
    return go_number(value) if type(value) in (int, float) else value


def _go_key(scalar: ScalarEvent) -> str:
    match _go_scalar(scalar):
        case str(text):
            return text
        case bool(truth):
            return str(truth).lower()
        case int(number) if number in _INT64:
            return str(number)
        case float(number):
            return _go_float32_text(number)
    raise ValueError(f'"{scalar.value}" cannot be a key; put it in quotes')


def _go_scalar(scalar: ScalarEvent) -> Any:
    text = scalar.value
    if scalar.tag is None:
        return _go_plain(text) if scalar.implicit[0] else text
    kind = scalar.tag.removeprefix(TAG)
    if kind == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ValueError("the !!binary value is not base64") from None
    if kind not in _TYPES_OF_TAG:
        return text
    if type(value := _go_plain(text)) not in _TYPES_OF_TAG[kind]:
        raise ValueError(f'"{text}" is not a valid {kind}')
    return float(value) if kind == "float" else value


def _go_plain(text: str) -> Any:
    if text in _GO_WORDS:
        return _GO_WORDS[text]
    if text[0] not in "+-.0123456789" or (text[0] == "." and re.search(r"(?<!\d)_|_(?!\d)", text)):
        return text
    digits = text.replace("_", "")
    if (found := _GO_INTEGER.fullmatch(digits)) and (group := found.lastindex):
        number = int(found[1] + found[group], _BASE_OF_GROUP[group])
        if number in _INT64 or (not found[1] and number < 2**64):
            return number
    return float(digits) if _GO_FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _go_float32_text(number: float) -> str:
    """Return the shortest text that identifies the number as a 32-bit float, as Go writes it."""

    def narrowed(wide: float) -> float:
        return float(struct.unpack("f", struct.pack("f", wide))[0])

    if not math.isfinite(number := narrowed(number)):
        return str(number).replace("inf", ".inf").replace("nan", ".nan")
    text = next(text for n in range(9) if narrowed(float(text := f"{number:.{n}e}")) == number)
    return f"{Decimal(text):f}" if -4 <= int(text.partition("e")[2]) < 6 else text


_RESOLVER: Any = yaml.resolver.Resolver()


def _own_value(scalar: ScalarEvent) -> Any:
    """Read null, booleans and numbers as YAML 1.1 does. Dates, and times such as 12:30, stay text."""
    tag = scalar.tag
    if tag in (None, "!"):
        tag = _RESOLVER.resolve(yaml.ScalarNode, scalar.value, scalar.implicit)
    kind = str(tag).removeprefix(TAG)
    if kind not in _TYPES_OF_TAG or ":" in scalar.value:
        return _own_text(scalar)
    try:
        value = yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(str(tag), scalar.value))
    except (ValueError, LookupError):
        raise ValueError(f'"{scalar.value}" is not a valid {kind}') from None
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON has no value for {scalar.value}")
    return value


def _own_text(scalar: ScalarEvent) -> str:
    text = scalar.value
    try:  # JSON writers escape a character past U+FFFF as a surrogate pair.
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ValueError("the text holds half of a surrogate pair") from None


KUBERNETES = Dialect(_go_value, _go_key, last_key_wins=True)
KUBEJAM = Dialect(_own_value, _own_text, last_key_wins=False)
