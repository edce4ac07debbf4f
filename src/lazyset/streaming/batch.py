"""Consecutive rows of a stream, each of which knows the state that follows it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from lazyset.features import Feature, Features
from lazyset.features.arrays import make_table, slice_table, take_rows
from lazyset.features.infer import infer_column
from lazyset.features.lazy_row import stored_items
from lazyset.features.records import transpose
from lazyset.features.to_python import to_rows
from lazyset.features.types import has_media
from lazyset.plan.node import Node
from lazyset.plan.positions import Positions, as_array, is_run
from lazyset.plan.steps import Call
from lazyset.runtime.pickling import portable_error

State: TypeAlias = dict[str, Any]
Checkpoints: TypeAlias = Callable[[int], State]
"""A function from the number of rows consumed to the state at that point."""
Checkpoint: TypeAlias = tuple[Checkpoints, int]
"""A state that is not worked out until someone asks: the function, and the number to call it with."""
Record: TypeAlias = dict[str, Any]
Convert: TypeAlias = Callable[[pa.Table, Features], list[Any]]

_WINDOW_ROWS = 512
_WINDOW_BYTES = 4 << 20


class FailedRow(dict[str, Any]):
    """A row on which a function failed. It holds the row's place among the results, until the step settles its fate."""

    def __init__(self, row: Record, number: int, error: str, raised: Exception | None) -> None:
        super().__init__(stored_items(row))
        self.number, self.error, self.raised = number, error, raised

    def __reduce__(self) -> tuple[Any, ...]:
        raised = self.raised and portable_error(self.raised, "a worker")
        return FailedRow, (dict(self), self.number, self.error, raised)


class ArrowRows:
    """A table that converts a window of rows at a time, so that batches of one row stay cheap."""

    __slots__ = ("_convert", "_converted", "_first", "features", "nbytes", "table", "window")

    def __init__(self, table: pa.Table, features: Features) -> None:
        self.table, self.features, self.nbytes = table, features, table.nbytes
        self.window = max(1, min(_WINDOW_ROWS, _WINDOW_BYTES * table.num_rows // max(self.nbytes, 1)))
        if has_media(features):  # Decoded, they may be a thousand times larger.
            self.window = 1
        self._convert: Convert | None = None
        self._first = 0
        self._converted: list[Any] = []

    def converted(self, start: int, length: int, convert: Convert) -> list[Any]:
        if length >= self.window:
            return convert(slice_table(self.table, start, start + length), self.features)
        if convert != self._convert or not self._first <= start <= self._first + len(self._converted) - length:
            self._converted = convert(slice_table(self.table, start, start + self.window), self.features)
            self._convert, self._first = convert, start
        return self._converted[start - self._first : start - self._first + length]


class StreamBatch:
    """One or more rows, held as Arrow until a Python function returns something, and from then on as its objects."""

    __slots__ = ("checkpoints", "data", "length", "offset", "start")

    def __init__(
        self, data: ArrowRows | list[Record], start: int, length: int, checkpoints: Checkpoints, offset: int = 0
    ) -> None:
        self.data, self.start, self.length, self.checkpoints, self.offset = data, start, length, checkpoints, offset

    @classmethod
    def of_table(cls, table: pa.Table, features: Features, checkpoints: Checkpoints, offset: int = 0) -> "StreamBatch":
        return cls(ArrowRows(table, features), 0, table.num_rows, checkpoints, offset)

    def state_after(self, count: int) -> State:
        """Returns the state after the first `count` rows. `count` must be at least one."""
        return self.checkpoints(self.offset + count)

    def slice(self, start: int, stop: int) -> "StreamBatch":
        return StreamBatch(
            self.data, self.start + start, min(stop, self.length) - start, self.checkpoints, self.offset + start
        )

    def with_checkpoints(self, checkpoints: Checkpoints, offset: int = 0) -> "StreamBatch":
        return StreamBatch(self.data, self.start, self.length, checkpoints, offset)

    def take(self, rows: Positions) -> "StreamBatch":
        """Returns the given rows, in any order. Their states make sense only if the rows ascend."""
        if is_run(rows):
            return self.slice(int(rows[0]), int(rows[-1]) + 1)
        indices, checkpoints, offset = as_array(rows), self.checkpoints, self.offset

        def after(count: int) -> State:
            return checkpoints(offset + int(indices[count - 1]) + 1)

        if isinstance(self.data, list):
            return StreamBatch([self.data[index] for index in (indices + self.start).tolist()], 0, len(indices), after)
        return StreamBatch.of_table(take_rows(self.table()[0], np.asarray(indices)), self.data.features, after)

    def windows(self) -> "Sequence[StreamBatch] | Iterator[StreamBatch]":
        """Returns the rows in batches that are small enough to turn into Python objects."""
        if isinstance(self.data, list) or self.length <= self.data.window:
            return (self,)
        size = self.data.window
        return (self.slice(start, start + size) for start in range(0, self.length, size))

    def records(self) -> list[Record]:
        if isinstance(self.data, list):
            return self.data[self.start : self.start + self.length]
        return self.data.converted(self.start, self.length, to_rows)

    def stored_columns(self, names: Iterable[str] = ()) -> dict[str, list[Any]]:
        """Returns the columns as lists that are bound for Arrow, so media that nobody read stay as they were stored."""
        return transpose([dict(stored_items(row)) if type(row) is not dict else row for row in self.records()], names)

    def table(self, hints: Mapping[str, Feature] | None = None) -> tuple[pa.Table, Features]:
        """Returns the rows as an Arrow table, and its features. Python values keep the type in `hints` if they fit."""
        if isinstance(self.data, ArrowRows):
            return slice_table(self.data.table, self.start, self.start + self.length), self.data.features
        return infer_table(self.stored_columns(), self.length, hints or {})


class Runner(Protocol):
    """What a step needs of the pass that it is part of."""

    epoch: int
    may_use_workers: bool
    failures: dict[Call, list[FailedRow]]

    def batches(self, node: Node, state: State) -> Iterator[StreamBatch]: ...


class Feed:
    """One of a step's several inputs, from which it takes as many rows as it likes."""

    def __init__(self, batches: Iterable[StreamBatch], state: State) -> None:
        self._batches = iter(batches)
        self._rest: StreamBatch | None = None
        self.checkpoint: Checkpoint = (lambda count: state), 0
        """The checkpoint just after the last row taken."""

    def available(self) -> int:
        """Returns how many rows are ready to take, or zero at the end. It reads only if none is ready."""
        self._rest = self._rest or next(self._batches, None)
        return self._rest.length if self._rest else 0

    def take(self, count: int) -> StreamBatch:
        """Returns the next `count` rows, which must be no more than `available` reported."""
        rest = self._rest
        assert rest is not None
        self._rest = rest.slice(count, rest.length) if count < rest.length else None
        self.checkpoint = rest.checkpoints, rest.offset + count
        return rest.slice(0, count)


def infer_table(columns: Mapping[str, Any], length: int, hints: Mapping[str, Feature]) -> tuple[pa.Table, Features]:
    typed = {
        name: infer_column(name, values, use_json=True, previous=hints.get(name)) for name, values in columns.items()
    }
    table = make_table({name: column.array for name, column in typed.items()}, length)
    return table, Features({name: column.feature for name, column in typed.items()})


def counted(batch: StreamBatch, key: str, before: int) -> Checkpoints:
    """Returns the batch's checkpoints for a step that counts its input, and had counted `before` rows."""
    checkpoints, offset = batch.checkpoints, batch.offset
    return lambda count: {"input": checkpoints(offset + count), key: before + count}
