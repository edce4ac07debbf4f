"""Datasets from data in memory."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import pyarrow as pa

from lazyset.api.arguments import declared_in, use_json
from lazyset.api.dataset.base import Indexed
from lazyset.api.table_view import TableView
from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.io.in_memory import DeclaredFeatures, arrow_plan, columns_plan, pandas_plan, records_plan
from lazyset.metadata.info import DatasetInfo
from lazyset.physical.bounds import checked_rows
from lazyset.plan.node import Node
from lazyset.plan.nodes import Foreign
from lazyset.plan.positions import select
from lazyset.plan.steps import EngineName


class Constructing(Indexed):
    def __init__(
        self,
        arrow_table: pa.Table | TableView,
        info: DatasetInfo | None = None,
        split: Any = None,
        indices_table: pa.Table | None = None,
        fingerprint: str | None = None,
    ) -> None:
        """Makes a dataset of the rows of an Arrow table, which is not copied."""
        plan = arrow_plan(getattr(arrow_table, "table", arrow_table), declared_in(None, info))
        if indices_table is not None:
            plan = select(plan, checked_rows(plan, indices_table.column(0).cast(pa.int64()).to_numpy()))
        self._start(plan, info, split)
        if fingerprint is not None:
            self._fingerprint = fingerprint

    @classmethod
    def from_dict(
        cls,
        mapping: Mapping[str, Any],
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        on_mixed_types: str | None = None,
    ) -> Self:
        """Returns a dataset from a list or an array for each column. Python values are converted to Arrow now.

        Dicts with uneven keys are filled with None and mixed types are an error, unless `on_mixed_types="use_json"`.

        >>> Dataset.from_dict({"n": [1, 2], "word": ["a", None]})[1]
        {'n': 2, 'word': None}
        """
        return cls._of(columns_plan(mapping, declared_in(features, info), use_json(on_mixed_types)), info, split)

    @classmethod
    def from_list(
        cls,
        mapping: Iterable[Mapping[str, Any]],
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        on_mixed_types: str | None = None,
    ) -> Self:
        """Returns a dataset from a dict for each row, converted now.

        A key that only some rows have is None in the others.

        >>> Dataset.from_list([{"n": 1}, {"n": 2, "word": "b"}])[0]
        {'n': 1, 'word': None}
        """
        return cls._of(records_plan(mapping, declared_in(features, info), use_json(on_mixed_types)), info, split)

    @classmethod
    def from_pandas(
        cls,
        df: Any,
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        preserve_index: bool | None = None,
    ) -> Self:
        """Returns a dataset from a DataFrame, which is copied now.

        An index other than a plain range becomes a column.
        """
        return cls._of(pandas_plan(df, declared_in(features, info), preserve_index), info, split)

    @classmethod
    def from_polars(
        cls, df: Any, features: DeclaredFeatures = None, info: DatasetInfo | None = None, split: Any = None
    ) -> Self:
        """Returns a dataset from a DataFrame, or from a LazyFrame, which runs once and only as far as rows are read."""
        from lazyset.engines import polars

        declared = declared_in(features, info)
        if polars.is_lazy(df):
            return cls._of(_foreign("Polars", df.clone(), polars.frame_features(df), declared), info, split)
        return cls._of(arrow_plan(polars.to_table(df), declared), info, split)

    @classmethod
    def from_duckdb(
        cls, relation: Any, features: DeclaredFeatures = None, info: DatasetInfo | None = None, split: Any = None
    ) -> Self:
        """Returns a dataset from a DuckDB relation.

        The relation runs to its end when a row is first read. Keep its connection open until then.
        """
        from lazyset.engines import duckdb

        found = duckdb.relation_features(relation)
        return cls._of(_foreign("DuckDB", relation, found, declared_in(features, info)), info, split)


def _foreign(engine: EngineName, query: Any, found: Features, declared: DeclaredFeatures) -> Node:
    if declared is not None and declared.keys() != found.keys():
        raise SchemaError(f"features= names the columns {list(declared)}, but the data has {list(found)}.")
    return Foreign(engine, query=query, outputs=found if declared is None else Features(declared).copy())
