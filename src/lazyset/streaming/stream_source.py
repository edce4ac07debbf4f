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
from lazyset.streaming.batch import ArrowRows, Chunk, infer_table
from lazyset.streaming.groups import coalesced
from lazyset.streaming.passes import Passes


class StreamSource(Source):
    """Each scan is a pass of its own over the stream. Its length is never known."""

    num_shards = 1

    def __init__(self, plan: Node, features: Features, epoch: int) -> None:
        self._plan, self.features, self._epoch, self._identity = plan, features, epoch, unique_identity()
        self.calls_python = any(isinstance(node, PythonMap | PythonFilter | Generate) for node in walk(plan))

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        passes = Passes(self._plan if self._plan.provisional else Project.keeping(self._plan, columns))
        passes.set_epoch(self._epoch)
        features, row = pick(self.features, columns), 0
        for chunk in coalesced(passes.begin()[1]):
            if self._plan.provisional and (late := [name for name in _names(chunk) if name not in self.features]):
                raise SchemaError(
                    f"The stream gave the column {late[0]!r} at row {row} or later, but not in its first rows, from "
                    "which a query takes the columns. Declare it with features=, or call cache() first."
                )
            try:
                table = conform(_as_table(chunk, features), features, row)
            except CastError as error:
                error.add_note("A query takes a stream's types from its first rows. Pass features=, or call cache().")
                raise
            yield SourceBatch(table, features, Cursor(row))
            row += chunk.length

    def describe(self) -> str:
        return "a stream"

    @property
    def identity(self) -> str:
        return self._identity


def as_query_input(plan: Node, features: Features, epoch: int) -> Node:
    """Local Parquet that nothing is done to goes to the engine as files, so that predicates reach them."""
    if isinstance(scan := optimize_stream(plan), Scan) and parquet_input(scan):
        return scan
    return Scan.of(StreamSource(plan, features, epoch))


def _names(chunk: Chunk) -> Iterable[str]:
    return (
        chunk.data.features
        if isinstance(chunk.data, ArrowRows)
        else dict.fromkeys(chain.from_iterable(chunk.records()))
    )


def _as_table(chunk: Chunk, features: Features) -> pa.Table:
    if isinstance(chunk.data, ArrowRows):
        return chunk.table()[0]
    values = chunk.stored_columns(features)
    return infer_table({name: values[name] for name in features}, chunk.length, features)[0]
