"""Functions on resource quantities such as `500m` and `1Gi`."""

import math
import re
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

from kubejam_apiserver.cel.library.signatures import Functions, comparisons, succeeds
from kubejam_apiserver.cel.values import Opaque
from kubejam_apiserver.quantity import parse_quantity


@dataclass(frozen=True, slots=True, order=True)
class _Quantity(Opaque):
    type_name = "kubernetes.Quantity"
    amount: Fraction
    is_whole: bool = field(compare=False)
    """Whether its last digit counts whole units. To the real server, `1000m` and `1.5Gi` are not integers."""

    def add(self, other: "_Quantity | int", sign: int = 1) -> "_Quantity":
        if isinstance(other, int):
            other = _Quantity(Fraction(other), True)
        return _Quantity(self.amount + sign * other.amount, self.is_whole and other.is_whole)

    def as_integer(self) -> int:
        if not self.is_whole or abs(self.amount) >= 2**63:
            raise ValueError("cannot convert value to integer")
        return int(self.amount)

    def as_float(self) -> float:
        return float(self.amount) if abs(self.amount) < 1e308 else math.inf * self.sign()

    def sign(self) -> int:
        return (self.amount > 0) - (self.amount < 0)


def _quantity(text: str) -> _Quantity:
    amount = parse_quantity(text.replace(" ", "?"))
    last_digit = re.sub(r"^[-+]?[0-9.]+", lambda number: re.sub("[0-9]", "0", number[0])[:-1] + "1", text)
    return _Quantity(
        amount, parse_quantity(last_digit).denominator == 1 and not re.search(r"\.[0-9].*i$", text)
    )


_TYPE = _Quantity.type_name

FUNCTIONS: Functions = {
    f"quantity(string) -> {_TYPE}": _quantity,
    "isQuantity(string) -> bool": succeeds(_quantity),
    f"sign({_TYPE}) -> int": _Quantity.sign,
    f"<{_TYPE}>.isInteger() -> bool": succeeds(_Quantity.as_integer),
    f"<{_TYPE}>.asInteger() -> int": _Quantity.as_integer,
    f"<{_TYPE}>.asApproximateFloat() -> double": _Quantity.as_float,
    f"<{_TYPE}>.add({_TYPE}) -> {_TYPE}": _Quantity.add,
    f"<{_TYPE}>.add(int) -> {_TYPE}": _Quantity.add,
    f"<{_TYPE}>.sub({_TYPE}) -> {_TYPE}": partial(_Quantity.add, sign=-1),
    f"<{_TYPE}>.sub(int) -> {_TYPE}": partial(_Quantity.add, sign=-1),
    **comparisons(_TYPE),
}
