"""A stream as the input of a query."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from lazyset.engines.inputs import parquet_input
from lazyset.errors import CastError, SchemaError
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.plan.identity import unique_identity
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Generate, Project, PythonFilter, PythonMap, Scan
from lazyset.plan.optimize import optimize_stream
from lazyset.plan.source import START, Cursor, Source, SourceBatch
from lazyset.streaming.batch import ArrowRows, StreamBatch, infer_table
from lazyset.streaming.groups import coalesced
from lazyset.streaming.passes import Passes


class StreamSource(Source):
    """A stream as a source. Each scan is a pass of its own, and the length is never known."""

    num_shards = 1

    def __init__(self, plan: Node, features: Features, epoch: int) -> None:
        self._plan, self.features, self._epoch, self._identity = plan, features, epoch, unique_identity()
        self.calls_python = any(isinstance(node, PythonMap | PythonFilter | Generate) for node in walk(plan))

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        passes = Passes(self._plan if self._plan.provisional else Project.keeping(self._plan, columns))
        passes.set_epoch(self._epoch)
        features, row = pick(self.features, columns), 0
        for batch in coalesced(passes.begin()[1]):
            if self._plan.provisional and (late := [name for name in _names(batch) if name not in self.features]):
                raise SchemaError(
                    f"The stream gave the column {late[0]!r} at row {row} or later, but not in its first rows, from "
                    "which a query takes the columns. Declare it with features=, or call cache() first."
                )
            try:
                table = conform(_as_table(batch, features), features, row)
            except CastError as error:
                error.add_note("A query takes a stream's types from its first rows. Pass features=, or call cache().")
                raise
            yield SourceBatch(table, features, Cursor(row))
            row += batch.length

    def describe(self) -> str:
        return "a stream"

    @property
    def identity(self) -> str:
        return self._identity


def as_query_input(plan: Node, features: Features, epoch: int) -> Node:
    """Returns the plan for a query to read. Untouched local Parquet goes as files, so that predicates reach them."""
    if isinstance(scan := optimize_stream(plan), Scan) and parquet_input(scan):
        return scan
    return Scan.of(StreamSource(plan, features, epoch))


def _names(batch: StreamBatch) -> Iterable[str]:
    return (
        batch.data.features
        if isinstance(batch.data, ArrowRows)
        else dict.fromkeys(chain.from_iterable(batch.records()))
    )


def _as_table(batch: StreamBatch, features: Features) -> pa.Table:
    if isinstance(batch.data, ArrowRows):
        return batch.table()[0]
    values = batch.stored_columns(features)
    return infer_table({name: values[name] for name in features}, batch.length, features)[0]
