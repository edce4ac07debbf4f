"""Some Arrow rows as a function's input."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import Integers, make_table, slice_table
from lazyset.features.types import has_media
from lazyset.plan.steps import Call
from lazyset.udf.answers import Answers
from lazyset.udf.calling import batches_of, call_each
from lazyset.udf.media_values import MediaValues
from lazyset.udf.rows import Columns, Rows, rehome

ColumnReader = Callable[[str], pa.ChunkedArray]


class Inputs:
    """The rows with these `numbers`, in whole batches. An *item* is what one call gets: a row, or a batch."""

    def __init__(self, call: Call, features: Features, read: ColumnReader, numbers: Sequence[int]) -> None:
        self.call, self.features = call, features
        self.failure: BaseException | None = None
        """What the function raised, if it had finished some items by then."""
        self._cover(read, numbers)

    def _cover(self, read: ColumnReader, numbers: Sequence[int]) -> None:
        self.read, self.numbers = read, numbers
        self.batches = batches_of(self.call, range(len(numbers))) if self.call.batched else []
        """The rows of each batch, counted from the first of these rows."""
        self.places: Sequence[Any] = numbers
        """For each item, the number of its row or the range of its rows."""
        if self.call.batched:
            self.places = [range(numbers[rows.start], numbers[rows.start] + len(rows)) for rows in self.batches]
        # Not a bound method: that cycle would keep these rows' values alive until the next collection.
        self.fresh = partial(_present, self.call, self.features, read, self.batches)
        """Gives a column's items as they were before the function saw them."""
        self.columns = Columns(self.features, self.fresh)

    def results(self, rank: int | None, deadline: float = math.inf, answers: Answers | None = None) -> list[Any]:
        """Returns what the function gives for each item.

        If the deadline passes, or it raises after the first item, these inputs shrink to those that it finished.
        """
        results: list[Any] = []
        try:
            arguments = self.arguments(whole=answers is not None)
            call_each(self.call, arguments, self.places, rank, deadline, results, answers)
        except BaseException as error:
            if not results:
                raise
            self.failure = error
        if len(results) < len(self.places):
            self._keep(range(len(results)), results)
        return results

    def arguments(self, *, whole: bool = False) -> list[Iterable[Any]]:
        """Returns the function's leading arguments. A guard takes `whole` items, and picks `input_columns` itself."""
        names = None if whole or self.call.is_guarded else self.call.input_columns
        if self.call.presenter.tabular:
            items = self._tables()
            return [items] if names is None else [[item[name] for item in items] for name in names]
        return [Rows(self.columns, len(self.places))] if names is None else [self.columns[name] for name in names]

    def call_bounds(self) -> Integers:
        """Returns the row at which each item begins, and that at which the last one ends."""
        count = len(self.numbers)
        return np.append(np.arange(0, count, (self.call.batch_size or count) if self.call.batched else 1), count)

    def of_items(self, items: Sequence[int], results: list[Any]) -> "Inputs":
        """Returns only these items, as the function has left them. `results` are what it gave for them."""
        some = copy.copy(self)
        some._keep(items, results)
        return some

    def unseen(self, rows: range, call: Call) -> "Inputs":
        """Returns some of the rows, for a call that has not seen them."""
        numbers = self.numbers[rows.start : rows.stop]
        return Inputs(call, self.features, lambda name: self.read(name).slice(rows.start, len(rows)), numbers)

    def _keep(self, items: Sequence[int], results: list[Any]) -> None:
        read, whole = self.read, self.columns
        rows = [row for item in items for row in self.batches[item]] if self.call.batched else items
        indices = pa.array(rows, pa.int64())
        self._cover(cache(lambda name: read(name).take(indices)), [self.numbers[row] for row in rows])
        self.columns.edits = {new: whole.edits[old] for new, old in enumerate(items) if old in whole.edits}
        for name, values in whole.items():
            if isinstance(values, MediaValues):
                self.columns[name] = values.of_rows(items)
            else:
                self.columns[name] = [values[item] for item in items]
        for index, result in enumerate(results):
            rehome(result, whole, self.columns, index)

    def _tables(self) -> list[Any]:
        table = make_table({name: self.read(name) for name in self.features}, len(self.numbers))
        if not self.call.batched:
            return self.call.presenter.rows(table, self.features)
        return [self.call.presenter.batch(slice_table(table, at.start, at.stop), self.features) for at in self.batches]


def _present(call: Call, features: Features, read: ColumnReader, batches: list[range], name: str) -> Sequence[Any]:
    column, feature = read(name), features[name]
    if call.batched:
        return [call.presenter.column(column.slice(at.start, len(at)), feature) for at in batches]
    return MediaValues(column, feature, call) if has_media(feature) else call.presenter.values(column, feature)
