"""The identity of an opaque function, and of a way of calling any function."""

from functools import partial
from types import FunctionType
from typing import NamedTuple

from lazyset.plan.identity import Hasher, identity_of
from lazyset.plan.identity.values import is_plain
from lazyset.plan.steps import Call, Outputs


class Examined(NamedTuple):
    identity: str
    """The identity covers the function, its arguments, its input's transform, and all that these capture."""
    state: str
    """What `state_of` gave at the same moment."""
    functions: list[FunctionType]
    """The code that it was found to reach."""


def examine(call: Call, hasher: Hasher | None = None) -> Examined:
    """Returns the identity of a function as it is now, or raises `NoIdentity`."""
    hasher = hasher or Hasher()
    identity = hasher.identity_of(_used_by(call))
    return Examined(identity, state_of(call) if hasher.met_a_tokenizer else identity, hasher.functions)


def state_of(call: Call) -> str:
    """Returns an identity that changes if the function changes what it captures, a tokenizer's settings aside."""
    return Hasher(with_tokenizers=False).identity_of(_used_by(call))


def manner_identity(call: Call, outputs: Outputs | None) -> str:
    """Returns the identity of all that decides a step's result besides the function and the rows."""
    batches = (call.batch_size, call.drop_last_batch) if call.batched else None
    given = call.input_columns, call.with_indices, call.with_rank, batches
    format = call.presenter.name, getattr(call.presenter, "options", None)
    return identity_of(call.verb, given, format, outputs)


def own_code_identity(call: Call) -> str:
    """Returns the identity of the function's own code and a `partial`'s plain arguments, without its captures."""
    function, arguments = call.innermost, []
    if isinstance(call.function, partial):
        given = [*enumerate(call.function.args), *call.function.keywords.items()]
        arguments = [argument for argument in given if is_plain(argument)]
    method = (function if isinstance(function, type) else type(function)).__call__
    code = getattr(function, "__code__", None) or getattr(method, "__code__", None)
    return identity_of(code, arguments)


def _used_by(call: Call) -> object:
    return call.function, dict(call.kwargs), getattr(call.presenter, "transform", None)
