"""`Dataset.data`: the rows as an Arrow table, which is not built until something needs it."""

from functools import cached_property
from typing import Any

import pyarrow as pa

from lazyset.formatting.tables import declared_table
from lazyset.physical.measuring import declared_size
from lazyset.physical.reader import access
from lazyset.physical.results import materialize_functions
from lazyset.plan.node import Node


class TableView:
    """A dataset's rows as an Arrow table. Its shape, schema and size take no memory.

    Any other attribute is that of `table`.
    """

    def __init__(self, plan: Node) -> None:
        self._plan = plan

    @cached_property
    def table(self) -> pa.Table:
        """All the rows, which are read now and then kept."""
        features = materialize_functions(self._plan).features
        rows = declared_table(access.fetch(self._plan, list(features), range(len(self))), features)
        return rows.replace_schema_metadata(self.schema.metadata)

    @cached_property
    def nbytes(self) -> int:
        """The size of the dataset's own rows as Arrow data. It reads them once, a batch at a time."""
        return declared_size(self._plan)

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema, in the declared types. It finishes deferred functions."""
        return materialize_functions(self._plan).features.arrow_schema

    @property
    def column_names(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._plan.columns)

    @property
    def num_columns(self) -> int:
        """The number of columns."""
        return len(self._plan.columns)

    @property
    def num_rows(self) -> int:
        """The number of rows. Counting finishes a deferred filter."""
        return access.count(self._plan)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.num_rows, self.num_columns

    def column(self, key: str | int) -> pa.ChunkedArray:
        """Returns one column, by name or by index. The others are not read."""
        name, features = (
            key if isinstance(key, str) else self.column_names[key],
            materialize_functions(self._plan).features,
        )
        if name not in features:
            raise KeyError(name)
        return declared_table(access.fetch(self._plan, [name], range(len(self))), features).column(0)

    def __len__(self) -> int:
        return self.num_rows

    def __getitem__(self, key: Any) -> Any:
        return self.column(key) if isinstance(key, str | int) else self.table[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pa.Table, name):
            raise AttributeError(name)
        return getattr(self.table, name)

    def __eq__(self, other: object) -> bool:
        return bool(self.table == (other.table if isinstance(other, TableView) else other))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"TableView of {self.num_rows} rows\n{self.schema.remove_metadata()}"
