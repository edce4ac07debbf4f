"""HDF5: a column for each array, and a struct for each group."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from lazyset.errors import LazysetError
from lazyset.extras import require
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.formats.hdf5.columns import Tree, arrays_in, feature_of_member, read_member
from lazyset.io.formats.hdf5.tree import tree_of
from lazyset.io.limits import LimitError, most_record_bytes
from lazyset.io.local_copy import local_path
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, SourceBatch

_FIRST_RAGGED_ROWS = 16


class Hdf5Reader(Reader):
    name = "hdf5"
    extensions = (".h5", ".hdf5")
    is_last_resort = parses_in_python = True
    needless = ("batch_size",)

    @cached_property
    def features(self) -> Features:
        with self._tree() as tree:
            features = Features({name: feature_of_member(member) for name, member in tree.items()})
            _length(tree)
        return features

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        features = pick(self.features, [name for name in self.features if columns is None or name in columns])
        with self._tree() as tree:
            row, length, arrays = start.row, _length(tree), list(arrays_in({name: tree[name] for name in features}))
            row_bytes = sum(array.dtype.itemsize * math.prod(array.shape[1:]) for array in arrays)
            if row_bytes > most_record_bytes():
                raise LimitError(f"one row has {row_bytes} bytes", "Raise lazyset.settings.max_record_size.")
            is_ragged = any(array.dtype.hasobject for array in arrays)
            most = max(1, self.batch_bytes // max(row_bytes, 8))
            step = min(most, _FIRST_RAGGED_ROWS) if is_ragged else most
            while True:
                rows = range(row, min(row + step, max(row, length)))
                with self.reading(f"after row {row}"):
                    table = make_table({name: read_member(tree[name], rows) for name in features}, len(rows))
                yield SourceBatch(conform(table, features, row), features, Cursor(row))
                if (row := rows.stop) >= length:
                    return
                if is_ragged:  # Only the rows so far tell how large a row is.
                    step = max(1, min(most, 4 * step, step * self.batch_bytes // max(1, table.nbytes)))

    @contextmanager
    def _tree(self) -> Iterator[Tree]:
        h5py = require("h5py", "hdf5")
        try:
            # A copy, if the file is remote: HDF5 reads in many small leaps. The stamp does the job of a lock.
            with self.reading("its arrays"), h5py.File(local_path(self.file, self), "r", locking=False) as file:
                yield tree_of(file, self.declared or None)
        except LazysetError:
            raise
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            raise self.unreadable("its arrays", error) from None


def _length(tree: Tree) -> int:
    """Returns the number of rows, which every array must have."""
    names = {len(array): array.name for array in arrays_in(tree)}
    if len(names) > 1:
        (one, first), (other, second), *_ = names.items()
        problem = f"{first!r} has {one} rows, but {second!r} has {other}"
        raise LimitError(problem, "Pass features= with arrays of one length.")
    return next(iter(names), 0)
