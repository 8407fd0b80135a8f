"""Every function of Kubernetes' libraries, by signature.

A signature reads `name(int, string) -> bool` for a function and `<string>.name(int) -> bool` for a
method. An implementation raises ValueError for an argument that it cannot use.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from kubejam_apiserver.cel.cost import COST_PER_CHARACTER, spend
from kubejam_apiserver.cel.library import authorizer, lists, network, quantities, semver, strings
from kubejam_apiserver.cel.operators import OPERATORS
from kubejam_apiserver.cel.values import EvaluationError, type_name

_SIGNATURE = re.compile(r"(?:<(?P<receiver>.+)>\.)?(?P<name>[^(]+)\((?P<parameters>.*)\) -> (?P<result>.+)")
_NUMBERS = ("int", "uint", "double")


class Overload:
    def __init__(self, signature: str, implementation: Callable[..., Any]) -> None:
        parts = _SIGNATURE.fullmatch(signature)
        assert parts is not None, signature
        self.name = parts["name"]
        self.is_method = parts["receiver"] is not None
        self.parameters = [each for each in (parts["receiver"], *parts["parameters"].split(", ")) if each]
        self.result = parts["result"]
        self._kinds = [parameter.partition("(")[0] for parameter in self.parameters]
        self._implementation = implementation

    def accepts(self, arguments: Sequence[Any]) -> bool:
        pairs = zip(self._kinds, arguments, strict=True)
        return all(kind in ("dyn", type_name(argument)) for kind, argument in pairs)

    def call(self, arguments: Sequence[Any]) -> Any:
        for argument in arguments:
            if isinstance(argument, str | list):
                spend(len(argument) * (COST_PER_CHARACTER if isinstance(argument, str) else 1))
        try:
            return self._implementation(*arguments)
        except ValueError as error:
            raise EvaluationError(str(error)) from None


# The type checker needs to be told that numbers of different types can be compared.
_MIXED_COMPARISONS: dict[str, Callable[..., Any]] = {
    f"{name}({left}, {right}) -> bool": OPERATORS[name]
    for name in ("_<_", "_<=_", "_>_", "_>=_")
    for left in _NUMBERS
    for right in _NUMBERS
    if left != right
}
_TABLES = (authorizer, lists, network, quantities, semver, strings)

OVERLOADS = {
    signature: Overload(signature, implementation)
    for table in (_MIXED_COMPARISONS, *(module.FUNCTIONS for module in _TABLES))
    for signature, implementation in table.items()
}
OPAQUE_TYPES = {name for each in OVERLOADS.values() for name in each.parameters if "." in name}
