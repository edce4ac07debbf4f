"""What a function made of some rows, and the Arrow file that holds several such batches."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import single_array
from lazyset.features.infer import Typed
from lazyset.features.types import identical
from lazyset.plan.identity.columns import IDENTITY_BYTES
from lazyset.plan.steps import Derived, Failure

_HEADER = b"lazyset.result"


class Origin(NamedTuple):
    """The identity of the rows that a batch was computed from."""

    columns: tuple[str, ...]
    """The columns that the function looked at. The identities cover no others."""
    first_row: str
    all_rows: str
    rank: int | None
    """The rank that the function was told, if it asked."""
    by_path: bool
    """Whether the identities cover media files, which may change while the rows that name them do not."""


class Batch(NamedTuple):
    rows: range
    origin: Origin
    result: Derived
    calls: np.ndarray | None = None
    """The identity of each call's arguments, if results are filed by those. The rows need not be adjacent then."""


class StoredBatch(NamedTuple):
    rows: range
    origin: Origin
    file: str
    number: int
    calls: np.ndarray | None = None

    def to_json(self) -> list[Any]:
        return [self.rows.start, self.rows.stop, self.origin, self.file, self.number]

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "StoredBatch":
        start, stop, (columns, *others), file, number = fields
        return cls(range(start, stop), Origin(tuple(columns), *others), file, number)


def fit_one_file(left: Derived, right: Derived) -> bool:
    if list(left.changed) != list(right.changed):
        return False
    return all(identical(typed.feature, right.changed[name].feature) for name, typed in left.changed.items())


def encode(batches: Sequence[Batch]) -> pa.Buffer:
    """Returns an Arrow stream with the changed columns of each batch. All else is in its schema's metadata."""
    results = [batch.result for batch in batches]
    features = Features({name: typed.feature for name, typed in results[0].changed.items()})
    header = {
        "features": features.to_dict(),
        "inputs": [(batch.rows.start, batch.rows.stop, batch.origin) for batch in batches],
        "results": [
            (each.num_rows, each.names, each.may_resize, each.idle, each.lengths, each.failures) for each in results
        ],
    }
    calls = {b"calls %d" % n: batch.calls.tobytes() for n, batch in enumerate(batches) if batch.calls is not None}
    columns = [[single_array(typed.array) for typed in result.changed.values()] for result in results]
    records = [pa.record_batch(arrays, list(features)) for arrays in columns]
    schema = records[0].schema.with_metadata({_HEADER: json.dumps(header)} | calls)
    size = pa.MockOutputStream()
    _write(size, schema, records)
    content = pa.allocate_buffer(size.size())  # Sized beforehand, since a growing buffer is copied many times.
    _write(pa.FixedSizeBufferWriter(content), schema, records)
    return content


def list_batches(content: pa.Buffer, file: str) -> list[StoredBatch]:
    """Returns the batches that a file says it holds. Their columns are not read."""
    metadata, batches = pa.ipc.open_stream(content).schema.metadata, []
    for number, fields in enumerate(json.loads(metadata[_HEADER])["inputs"]):
        calls = metadata.get(b"calls %d" % number)
        batch = StoredBatch.from_json([*fields, file, number])
        batches.append(batch if calls is None else batch._replace(calls=np.frombuffer(calls, f"S{IDENTITY_BYTES}")))
    return batches


def decode(content: pa.Buffer, *, mapped: bool) -> list[Derived]:
    """Returns the result of each batch in a file."""
    reader = pa.ipc.open_stream(content)
    header = json.loads(reader.schema.metadata[_HEADER])
    features, results = Features.from_dict(header["features"]), []
    for record, fields in zip(reader, header["results"], strict=True):
        num_rows, names, may_resize, idle, lengths, failed = fields
        failures = tuple(Failure(*each) for each in failed)
        changed = {name: Typed(column, features[name]) for name, column in zip(features, record.columns, strict=True)}
        results.append(Derived(num_rows, tuple(names), changed, may_resize, idle, mapped, tuple(lengths), failures))
    return results


def _write(sink: pa.NativeFile, schema: pa.Schema, records: Sequence[pa.RecordBatch]) -> None:
    with pa.ipc.new_stream(sink, schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
        for record in records:
            writer.write_batch(record)
