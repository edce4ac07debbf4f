"""Questions that can be asked of a dataset or of a stream. The answer is a `Dataset`."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from lazyset.algorithms.overlap import OVERLAP_FEATURES, Benchmark, columns_of_overlaps
from lazyset.api import describing, fields, recipes
from lazyset.api.arguments import at_least, users_level
from lazyset.api.keys import with_field
from lazyset.api.queries import run_sql
from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.errors import DataWarning
from lazyset.features import Features
from lazyset.formatting.tables import declared_table
from lazyset.io.in_memory import columns_plan
from lazyset.physical.cluster import texts
from lazyset.physical.reader import single_pass

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


class Analytics(View):
    def sql(self, query: str, params: Any = None, **other_tables: Any) -> "Dataset":
        """Returns the result of a DuckDB `SELECT` over these rows, which it knows as `self`, and any other tables.

        Those, and `functions=`, are as for `lazyset.sql`.

        The query is checked now, which finishes a dataset's deferred functions. It runs once, when rows are read, and
        its result is kept. Row order is what the query defines.

        >>> ds.sql("select lang, count(*) as n from self where id >= $least group by 1 order by 1", {"least": 1})[:]
        {'lang': ['de', 'en'], 'n': [1, 1]}
        """
        return run_sql(query, params, {"self": self, **other_tables})

    def head(self, n: int = 5) -> Self:
        """Returns the first `n` rows, as `take` gives them, and a notebook shows them all. Nothing is read now."""
        first = self.take(n)
        first._rows_asked_for = int(n)
        return first

    def describe(self) -> "Dataset":
        """Returns a row for each column, in order, and then for each nested field, such as `meta.url`.

        `mean`, the quantiles and the histogram describe its `measure`, and `top` has the commonest values of a
        category. It is computed now, in a pass for each row and another for each `top`. `print` shows its values.

        >>> ds.describe()["distinct"]
        Column([3, 2, 2])
        """
        return describing.describe(self)

    def label_balance(self, column: Any) -> "Dataset":
        """Returns each value with its `count` and `share`, the commonest first. Classes without rows are listed too.

        It runs as `sql` does, and reads only this column.
        """
        return recipes.label_balance(*with_field(self, column))

    def length_histogram(self, column: Any, *, words: bool = False) -> "Dataset":
        """Returns how many values have each length, in characters or words, items, or bytes. Short ones come first.

        Each bucket is twice as wide as the last. It runs as `sql` does, and reads only this column.
        """
        return recipes.length_histogram(*with_field(self, column), words)

    def duplicates(self, column: Any) -> "Dataset":
        """Returns each repeated value, the commonest first, with its `count` and the numbers of its `rows`.

        Nulls are left out, and media are equal if their bytes are. It runs as `sql` does, and reads only this column.
        """
        return recipes.duplicates(*with_field(self, column))

    def contamination(self, benchmark: Any, column: str, benchmark_column: str | None = None, n: int = 13) -> "Dataset":
        """Returns the rows whose text shares a run of `n` words with a benchmark's, by number and in order.

        Case and punctuation are ignored. A column may hold chats, and a name such as `meta.title` leads to a field.
        Both are read now, once, and the benchmark's runs are held in memory, at 16 bytes each.
        """
        known = self._benchmark(benchmark, column, benchmark_column, n)
        if workers := fields.workers_for_texts(self):
            return classes.Dataset._of(texts.overlaps(workers, fields.partitioned_texts(self, column), known))
        columns = columns_of_overlaps(known.overlaps(fields.text_batches(self, column)))
        return classes.Dataset._of(columns_plan(columns, OVERLAP_FEATURES, use_json=False))

    def _benchmark(self, benchmark: Any, column: str, benchmark_column: str | None, n: int) -> Benchmark:
        if not isinstance(benchmark, View):
            raise TypeError(f"The benchmark is a dataset or a stream, not a {type(benchmark).__name__}.")
        theirs = fields.text_batches(benchmark, column if benchmark_column is None else benchmark_column)
        known = Benchmark(theirs, at_least(1, "n", n))
        if short := known.short_rows:
            message = f"Benchmark rows with fewer than {n} words can match nothing, and there are {short}."
            warnings.warn(f"{message} Lower n to check them.", DataWarning, stacklevel=users_level())
        return known

    def __arrow_c_schema__(self) -> object:
        return _plain_schema(self._final_features()).__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Returns the rows as an Arrow stream, which Polars, DuckDB and pyarrow read directly, a batch at a time."""
        plan = self._as_query_input()
        schema = _plain_schema(plan.features)

        def batches() -> Iterator[pa.RecordBatch]:
            for table in single_pass.tables(plan):
                yield from declared_table(table, plan.features).cast(schema).to_batches()

        return pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__(requested_schema)


def _plain_schema(features: Features) -> pa.Schema:
    """Returns the Arrow schema without the marks that make an engine take arrays for an extension type."""
    return pa.schema(features.type, features.arrow_schema.metadata)
