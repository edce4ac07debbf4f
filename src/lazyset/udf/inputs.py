"""Some Arrow rows as a function's input."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import make_table, slice_table
from lazyset.features.types import has_media
from lazyset.plan.steps import Call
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

    def results(self, rank: int | None, deadline: float = math.inf) -> list[Any]:
        """Returns what the function gives for each item.

        If the deadline passes, or it raises after the first item, these inputs shrink to those that it finished.
        """
        results: list[Any] = []
        try:
            call_each(self.call, self.arguments(), self.places, rank, deadline, results)
        except BaseException as error:
            if not results:
                raise
            self.failure = error
        if len(results) < len(self.places):
            self._shrink(results)
        return results

    def arguments(self) -> list[Iterable[Any]]:
        if self.call.presenter.tabular:
            items = self._tables()
            if self.call.input_columns is None:
                return [items]
            return [[item[name] for item in items] for name in self.call.input_columns]
        if self.call.input_columns is None:
            return [Rows(self.columns, len(self.places))]
        return [self.columns[name] for name in self.call.input_columns]

    def _shrink(self, results: list[Any]) -> None:
        count, read, whole = len(results), self.read, self.columns
        numbers = self.numbers[: self.batches[count - 1].stop if self.call.batched else count]
        self._cover(lambda name: read(name).slice(0, len(numbers)), numbers)
        self.columns.edits = whole.edits
        self.columns.update(
            {
                name: items.first(count) if isinstance(items, MediaValues) else items[:count]
                for name, items in whole.items()
            }
        )
        for result in results:
            rehome(result, whole, self.columns)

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
