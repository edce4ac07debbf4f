"""Binding an opaque function to its variables' present values, for when the user has it deferred."""

from dataclasses import replace
from types import CellType, FunctionType

from lazyset.plan.identity.code import closure_of, instructions_in
from lazyset.plan.steps import Call

_REBINDING = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF")


def with_present_variables(call: Call) -> Call:
    """Returns the call with a function that a later assignment, as to a loop's variable, does not affect.

    The objects in the variables are not copied. A function that itself assigns to one is left as it is.
    """
    function = call.function
    if type(function) is not FunctionType:
        return call
    code, enclosed = function.__code__, closure_of(function)
    steps = (step for step in instructions_in(code) if step.opname in _REBINDING)
    if len(enclosed) < len(code.co_freevars) or any(
        "GLOBAL" in step.opname or step.argval in enclosed for step in steps
    ):
        return call
    cells = tuple(map(CellType, enclosed.values()))
    twin = FunctionType(code, dict(function.__globals__), function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    return replace(call, function=twin)
