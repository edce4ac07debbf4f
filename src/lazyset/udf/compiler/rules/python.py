"""Single operations that Python computes, value by value, inside a function that is otherwise compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import from_mask, to_numbers
from lazyset.udf.compiler.conversion import python_values
from lazyset.udf.compiler.frame import Evaluation, Frame
from lazyset.udf.compiler.values import (
    ARROW_TYPES,
    Constant,
    Scalars,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    forced,
    from_numpy,
    take,
)

_FAILED: Any = object()
_RESULTS: dict[type, dict[str, str]] = {
    str: {
        "builtins:": "ascii chr format repr str",
        "html:": "escape unescape",
        "json:": "dumps",
        "os.path:": "basename dirname join",
        "re:": "escape sub",
        "unicodedata:": "category normalize",
        ".": "capitalize casefold center decode expandtabs format ljust lstrip removeprefix removesuffix replace rjust "
        "rstrip strip sub swapcase title translate zfill",
    },
    int: {"builtins:": "int ord", "math:": "ceil floor", ".": "count find index rfind rindex"},
    float: {"builtins:": "float", "math:": "cos exp log log10 log1p log2 sin sqrt tanh"},
    bool: {
        "math:": "isfinite isinf isnan",
        ".": "endswith isdecimal isnumeric isprintable isspace istitle startswith",
    },
    list: {"re:": "findall split", ".": "findall rsplit split splitlines"},
}
RESULT_KINDS = {
    prefix + name: kind for kind, group in _RESULTS.items() for prefix, names in group.items() for name in names.split()
}
"""What each of these operations usually gives. A list is one of texts."""


def in_python(frame: Frame, kind: type, operation: Callable[..., Any], /, *args: Value, **kwargs: Value) -> Value:
    """Returns the operation's result for each row. One that raises, or gives another kind, fails a guard."""
    if not args or not all(isinstance(each, Constant) for each in kwargs.values()):
        raise Untranslatable("a keyword argument that differs between rows")
    operation = partial(operation, **{name: each.value for name, each in kwargs.items()})  # type: ignore[union-attr]
    columns = [list(python_values(arg, frame.length)) for arg in args]
    try:
        results = list(map(operation, *columns))
    except Exception:
        results = [_attempt(operation, *row) for row in zip(*columns, strict=True)]
    if not set(map(type, results)) <= (kinds := {list} if kind is list else {kind, NoneType}):
        frame.guard(fits := np.array([type(result) in kinds for result in results]))
        results = [result if is_fit else kind() for result, is_fit in zip(results, fits, strict=True)]
    if kind is not list:
        return _column(results, kind)
    if not set(map(type, items := list(chain.from_iterable(results)))) <= {str}:
        raise Untranslatable("a list of other things than texts")
    return Sequence(Spans.packed(np.fromiter(map(len, results), np.int64, len(results)), _column(items, str)))


def for_each_distinct(frame: Frame, kind: type, operation: Callable[[Any], Any], keys: Scalars) -> Value:
    """Returns the operation's result for each row, from one call for each key that occurs."""
    if keys.kind is NoneType:
        return in_python(frame, kind, operation, keys)
    encoded = pc.dictionary_encode(keys.array, null_encoding="encode")
    count, indices = len(encoded.dictionary), to_numbers(encoded.indices).astype(np.int64)
    distinct = Frame(Evaluation(np.zeros(count, bool), {}, {}), np.arange(count), np.arange(count))
    results = in_python(distinct, kind, operation, Scalars(encoded.dictionary, keys.kind))
    frame.guard(~distinct.evaluation.for_python[indices])
    return forced(take(results, indices))


def patched(
    frame: Frame, result: Scalars, where: np.ndarray, operation: Callable[[Any], Any], text: Scalars
) -> Scalars:
    """Returns a kernel's result, with Python's in the rows where the kernel could differ."""
    if not len(rows := np.flatnonzero(where)):
        return result
    exact = in_python(frame.inner(rows), result.kind, operation, text.take(rows))
    assert isinstance(exact, Scalars)
    return Scalars(pc.replace_with_mask(result.array, from_mask(where), exact.array), result.kind)


def _attempt(operation: Callable[..., Any], *args: Any) -> Any:
    with suppress(Exception):
        return operation(*args)
    return _FAILED


def _column(values: list[Any], kind: type) -> Scalars:
    if kind is bool and None not in values:
        return from_numpy(np.array(values, bool))
    try:
        return Scalars(pa.array(values, ARROW_TYPES[kind]), kind)
    except (KeyError, OverflowError, ValueError):
        raise Untranslatable("a result that Arrow cannot hold") from None
