"""Evaluating a compiled function for some rows, and making columns or verdicts of what it returns."""

from collections.abc import Callable, Collection, Mapping
from collections.abc import Sequence as Numbers
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from lazyset.config import settings
from lazyset.features import Feature, Features
from lazyset.features.arrays import Integers, single_array
from lazyset.features.types import storage_type
from lazyset.plan.steps import Call, Outputs
from lazyset.udf import rules
from lazyset.udf.compiler.conversion import from_arrow, lists_from_arrow, to_arrow
from lazyset.udf.compiler.frame import Evaluation, Frame
from lazyset.udf.compiler.interpreter import returns_of
from lazyset.udf.compiler.merging import merged, spans_of
from lazyset.udf.compiler.rules import apply, truth
from lazyset.udf.compiler.sharing import items_of_batch, may_share
from lazyset.udf.compiler.values import (
    Constant,
    Dict,
    Held,
    InputRow,
    Pending,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    clock,
    forced,
    from_numpy,
    only,
    opened,
)
from lazyset.udf.proof.source import Definition

ColumnReader = Callable[[str], tuple[pa.Array | pa.ChunkedArray, Feature]]

T = TypeVar("T")

_FAILURES = Untranslatable, pa.ArrowException, UnicodeError, RecursionError
_MOST_MISSES, _BATCHES_BEFORE_A_RETRY = 3, 16
_ROW = object()


@dataclass
class Evaluated:
    """What a compiled function made of some rows."""

    for_python: np.ndarray
    """For each row, or each batch, whether it has failed a guard. Converting a column may add to them."""
    columns: dict[str, Value | None]
    """A map's columns, each a value for every row that comes out, or None if it is the input's own."""
    passes: np.ndarray | None
    """A filter's verdict on each row."""
    lengths: Integers
    """For a batched function, how many rows each call gave."""
    may_resize: bool
    may_share: bool = False
    """Whether a row may hold one list or dict in two places."""


def why_never(call: Call) -> str:
    """Returns what keeps a function from being compiled whatever its code, or nothing."""
    if not settings.compile:
        return "settings.compile is off"
    return "" if call.presenter.name is None else f"the {call.presenter.name} format"


class Compiler:
    """Evaluates one function, which must have been proved."""

    def __init__(
        self, outputs: Outputs | None, definitions: Mapping[CodeType, Definition | None] | None = None
    ) -> None:
        self.outputs = outputs
        self._definitions = dict(definitions or {})
        self._kept: dict[Any, Any] = {}
        self._misses = 0
        self.uses_threads = False
        """Whether the function calls a library that spreads its work over the cores."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The trees go along, since another process or machine cannot find a pickled function's source.
        return Compiler, (self.outputs, self._definitions)

    def fresh(self) -> "Compiler":
        """Returns a compiler for the same function, which shares nothing that changes."""
        return Compiler(self.outputs, self._definitions)

    def obstacle(self, call: Call, features: Features) -> str:
        """Returns what keeps the function from being compiled for such rows, or nothing. No row is needed to tell."""
        if reason := why_never(call):
            return reason

        def no_rows(name: str) -> tuple[pa.Array, Feature]:
            return pa.nulls(0, storage_type(features[name])), features[name]

        try:
            for value in filter(None, self._evaluate(call, features, no_rows, range(0), None).columns.values()):
                to_arrow(value, 0)
        except _FAILURES as failure:
            return str(failure) or type(failure).__name__
        return ""

    def attempt(
        self,
        call: Call,
        names: Collection[str],
        read: ColumnReader,
        numbers: Numbers[int],
        finish: Callable[[Evaluated], T],
        rank: int | None = None,
    ) -> T | None:
        """Returns what `finish` makes of the result for the rows with these numbers, or None if Python must run them.

        `finish` may raise `Untranslatable` too. After a few such batches in a row, it seldom tries any more.
        """
        self._misses += 1
        if self._misses > _MOST_MISSES and self._misses % _BATCHES_BEFORE_A_RETRY:
            return None
        with suppress(*_FAILURES):
            result = finish(self._evaluate(call, names, read, numbers, rank))
            self._misses = 0
            return result
        return None

    def _evaluate(
        self, call: Call, names: Collection[str], read: ColumnReader, numbers: Numbers[int], rank: int | None
    ) -> Evaluated:
        size = call.batch_size or len(numbers) or 1
        sizes = np.diff(np.arange(0, len(numbers), size), append=len(numbers)) if call.batched else None
        count = len(numbers if sizes is None else sizes)
        frame = Frame(
            Evaluation(np.zeros(count, bool), self._kept, self._definitions), np.arange(count), np.arange(count)
        )
        began = next(clock)
        given = {name: Pending(partial(_column, frame, read, sizes, name), name) for name in names}
        row = Dict(dict(given), InputRow)
        frame.variables[_ROW] = row
        args: list[Value] = [row]
        if call.input_columns is not None:
            args = [apply(frame, "item", row, Constant(name)) for name in call.input_columns]
        if call.with_indices:
            indices = from_numpy(np.fromiter(numbers, np.int64, len(numbers)))
            args.append(indices if sizes is None else Sequence(Spans.packed(sizes, indices)))
        args += [Constant(rank)] * call.with_rank
        with np.errstate(all="ignore"):
            ways = returns_of(frame, call.function, args, {k: Constant(v) for k, v in call.kwargs.items()}, began)
        self.uses_threads |= frame.evaluation.uses_threads
        if self.outputs is None:
            return _filtered(frame, ways, sizes)
        return _mapped(frame, ways, sizes, self.outputs, {name: held for name, held in given.items() if held.is_known})


def _column(frame: Frame, read: ColumnReader, sizes: Integers | None, name: str) -> Value:
    values, feature = read(name)
    array = single_array(values)
    return from_arrow(frame, array, feature) if sizes is None else lists_from_arrow(frame, sizes, array, feature)


def _filtered(frame: Frame, ways: list[tuple[Frame, Value]], sizes: Integers | None) -> Evaluated:
    if sizes is None:
        passes = np.zeros(frame.length, bool)
        for way, value in ways:
            passes[way.indices] = truth(way, value)
        return Evaluated(frame.evaluation.for_python, {}, passes, np.empty(0, np.int64), False)
    verdicts = _batch_column(frame, merged([(way.indices, value) for way, value in ways], frame.length))
    frame.guard(verdicts.lengths == sizes)
    return Evaluated(frame.evaluation.for_python, {}, truth(frame.inner(verdicts.owners), verdicts.flat), sizes, False)


def _mapped(
    frame: Frame, ways: list[tuple[Frame, Value]], sizes: Integers | None, outputs: Outputs, read: dict[str, Pending]
) -> Evaluated:
    rows, shapes, shares = [], set(), False
    for way, value in ways:
        if not isinstance(returned := opened(value), Dict):
            raise Untranslatable(f"a {value.kind.__name__} as a map's result")
        after: Any = way.variables[_ROW]
        row = rules.merged({}, after.members, returned.members, returned.kind is InputRow, outputs.remove)
        rows.append((way.indices, Dict(row)))
        shares = shares or _may_share(row, read, is_batch=sizes is not None)
        passes_through = any(_is_own(name, row[name]) and name not in returned.members for name in row)
        shapes.add(not row or (sizes is not None and (returned.kind is InputRow or not passes_through)))
    whole: Any = merged(list(rows), frame.length, frame.give_up)
    changed = {name: forced(held) for name, held in whole.members.items() if not _is_own(name, held)}
    lengths = np.empty(0, np.int64)
    if sizes is not None:
        lists = {name: _batch_column(frame, value) for name, value in changed.items()}
        lengths = next(iter(lists.values())).lengths if lists and len(lists) == len(whole.members) else sizes
        for spans in lists.values():
            frame.guard(spans.lengths == lengths)
        changed = {name: spans.flat for name, spans in lists.items()}
    if not whole.members:
        raise Untranslatable("a result without columns")
    columns = {name: changed.get(name) for name in whole.members}
    return Evaluated(frame.evaluation.for_python, columns, None, lengths, only(shapes, "columns"), shares)


def _may_share(row: dict[str, Held], read: dict[str, Pending], *, is_batch: bool) -> bool:
    changed = [held for name, held in row.items() if not _is_own(name, held)]
    kept: list[Held] = [read[name] for name, held in row.items() if _is_own(name, held) and name in read]
    if is_batch:
        changed, kept = ([item for column in each for item in items_of_batch(column)] for each in (changed, kept))
    return may_share(changed, kept)


def _is_own(name: str, held: Held) -> bool:
    return isinstance(held, Pending) and held.column == name


def _batch_column(frame: Frame, held: Held) -> Spans:
    if (value := forced(held)).kind is not list:
        raise Untranslatable(f"a {value.kind.__name__} as a batch's column")
    return spans_of(value, frame.length)
