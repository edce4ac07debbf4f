"""The format that is a function of the user's: `with_transform`."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import slice_table
from lazyset.formatting.python import PythonPresenter

_PLAIN = PythonPresenter()


class TransformPresenter(PythonPresenter):
    """Presents rows through the user's function. That is given a batch, of one row where a row is wanted."""

    name = "custom"
    tabular = True

    def __init__(self, transform: Callable[[dict[str, Any]], Any]) -> None:
        if not callable(transform):
            raise TypeError(f"A transform is a function of a batch, not a {type(transform).__name__}.")
        self.transform = transform

    def batch(self, table: pa.Table, features: Features) -> Any:
        return self.transform(_PLAIN.batch(table, features))

    def rows(self, table: pa.Table, features: Features) -> list[Any]:
        batches = (self.batch(slice_table(table, row, row + 1), features) for row in range(table.num_rows))
        return [rows_of_batch(batch, 1)[0] for batch in batches]


def rows_of_batch(batch: Any, count: int) -> list[dict[str, Any]]:
    if not isinstance(batch, Mapping):
        raise TypeError(f"To give rows, a transform must return a dict of columns, not a {type(batch).__name__}.")
    try:
        return [{name: values[row] for name, values in batch.items()} for row in range(count)]
    except (IndexError, TypeError, KeyError) as error:
        raise TypeError(
            f"A transform must return, in each of {list(batch)}, a value for each of {count} rows."
        ) from error
