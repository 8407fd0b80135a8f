"""Compiles the CEL expression of a device selector. It is imported only when an object has one."""

from kubejam_apiserver import causes
from kubejam_apiserver.causes import Causes
from kubejam_apiserver.cel.program import CompileError, Environment
from kubejam_apiserver.cel.schemas import ObjectTypes

_ENVIRONMENT = Environment({"device": "dyn"}, ObjectTypes([]))


def check_expression(path: str, expression: str) -> Causes:
    if "cel.bind" in expression:  # Only device selectors have this macro, and the compiler lacks it.
        return
    try:
        result = _ENVIRONMENT.compile(expression).result_type
    except CompileError as error:
        yield causes.invalid(path, expression, str(error))
    else:
        if result not in ("bool", "dyn"):
            yield causes.invalid(path, expression, f"must evaluate to bool or the unknown type, not {result}")
