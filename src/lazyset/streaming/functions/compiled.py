"""A stream's function, compiled. Its results become the Python objects that the function would have returned."""

from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features import Feature, Features
from lazyset.features.from_python import infer_array
from lazyset.features.numbers import integer_lists
from lazyset.features.to_python import to_python
from lazyset.features.types import feature_of, has_media
from lazyset.plan.steps import Call, Outputs
from lazyset.streaming.batch import ArrowRows, Record, StreamBatch
from lazyset.streaming.functions.calling import Ahead
from lazyset.udf.compiler import Compiler, Evaluated, Untranslatable, python_values
from lazyset.udf.proof import Proof

_SCALARS = str, int, float, bool


def compiler_obstacle(call: Call, outputs: Outputs | None, proof: Proof, features: Features) -> str:
    """Returns what keeps a stream's function from being compiled, or nothing."""
    if not call.batched and proof.watch() is None:
        return "it captures large data, which could change between two rows"
    return "its rows have media" if outputs and has_media(features) else Compiler(outputs).obstacle(call, features)


def compiled_rows(compiler: Compiler, call: Call, batch: StreamBatch, first: int) -> Ahead | None:
    """Returns what becomes of some rows, or None if Python must run them."""
    rows = range(first, first + batch.length)
    if isinstance(batch.data, ArrowRows):
        table, features = batch.table()
        if compiler.outputs and has_media(features):
            return None
        finish = partial(_finish, batch, lambda name: to_python(table[name], features[name]))
        return compiler.attempt(call, features, lambda name: (table[name], features[name]), rows, finish)
    records = batch.records()
    if set(map(type, records)) != {dict} or len(set(map(tuple, records))) != 1:
        return None
    finish = partial(_finish, batch, lambda name: [record[name] for record in records])
    return compiler.attempt(call, records[0], partial(_as_arrow, records), rows, finish)


def _as_arrow(records: list[Record], name: str) -> tuple[pa.Array, Feature]:
    """Returns a column of an earlier function's results, if Arrow holds those without any change."""
    values = [record[name] for record in records]
    types = set(map(type, values)) - {NoneType}
    if (array := integer_lists(values)) is None:
        if len(types) != 1 or types.pop() not in _SCALARS:
            raise Untranslatable("values that only Python holds")
        array = infer_array(values, use_json=True)
    return array, feature_of(array.type)


def _finish(batch: StreamBatch, kept_column: Callable[[str], list[Any]], found: Evaluated) -> Ahead:
    if found.may_share:
        raise Untranslatable("a list or a dict in two places")
    length = int(found.lengths.sum()) if len(found.lengths) else batch.length
    columns = [
        kept_column(name) if value is None else list(python_values(value, length))
        for name, value in found.columns.items()
    ]
    if found.for_python.any():
        raise Untranslatable("a row that fails a guard")
    if found.passes is not None:
        return Ahead.kept(batch, np.flatnonzero(found.passes).tolist())
    records = [dict(zip(found.columns, values, strict=True)) for values in zip(*columns, strict=True)]
    return Ahead(StreamBatch(records, 0, length, batch.checkpoints, batch.offset) if length else None, range(length))
