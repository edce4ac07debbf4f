"""Some Arrow rows as a function's input."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa

from lazyset.execution.functions.calling import batches_of, call_each
from lazyset.execution.functions.media_values import MediaValues
from lazyset.execution.functions.rows import Columns, Rows, rehome
from lazyset.execution.functions.watch import unwatched
from lazyset.features import Features
from lazyset.features.arrays import make_table, slice_table
from lazyset.features.types import has_media
from lazyset.plan.steps import Call


class Inputs:
    """The rows numbered `span`. An *item* is what one call gets: a row, or a batch."""

    def __init__(self, call: Call, features: Features, read: Callable[[str], pa.ChunkedArray], span: range) -> None:
        self.call, self.features, self.deadline = call, features, math.inf
        self._cover(read, span)

    def _cover(self, read: Callable[[str], pa.ChunkedArray], span: range) -> None:
        call, features, self.read, self.span = self.call, self.features, read, span
        self.places: Sequence[Any] = batches_of(call, span) if call.batched else span
        # Not a bound method: that cycle would keep a chunk's values alive until the next collection.
        self.columns = Columns(features, lambda name: _present(call, features, read, span, name))

    def results(self, rank: int | None) -> list[Any]:
        """If the deadline passes first, these inputs shrink to those that were used."""
        results = call_each(self.call, self.arguments(), self.places, rank, self.deadline)
        if (count := len(results)) < len(self.places):
            last, read, whole = self.places[count - 1], self.read, self.columns
            rows = self.span[: (last.stop if self.call.batched else last + 1) - self.span.start]
            self._cover(lambda name: read(name).slice(0, len(rows)), rows)
            self.columns.edits = whole.edits
            self.columns.update(
                {name: own.first(count) if isinstance(own, MediaValues) else own[:count] for name, own in whole.items()}
            )
            for result in results:
                rehome(result, whole, self.columns)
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

    def fresh(self, name: str) -> Sequence[Any]:
        """A column's items once more, as they were before the function saw them."""
        return _present(self.call, self.features, self.read, self.span, name)

    def _tables(self) -> list[Any]:
        with unwatched():
            table = make_table({name: self.read(name) for name in self.features}, len(self.span))
        if not self.call.batched:
            return self.call.presenter.rows(table, self.features)
        batches = batches_of(self.call, range(len(self.span)))
        return [self.call.presenter.batch(slice_table(table, at.start, at.stop), self.features) for at in batches]


def _present(
    call: Call, features: Features, read: Callable[[str], pa.ChunkedArray], span: range, name: str
) -> Sequence[Any]:
    with unwatched():
        column, feature = read(name), features[name]
        if not call.batched and has_media(feature):
            return MediaValues(column, feature, call.presenter)
        if not call.batched:
            return call.presenter.values(column, feature)
        batches = batches_of(call, range(len(span)))
        return [call.presenter.column(column.slice(at.start, len(at)), feature) for at in batches]
