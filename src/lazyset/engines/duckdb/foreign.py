"""Rows from a connection of the user's own."""

from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

from lazyset.engines.duckdb.bind import result_features
from lazyset.engines.duckdb.session import Session
from lazyset.errors import QueryError
from lazyset.features import Features

_BATCH_ROWS = 1 << 15


def relation_features(relation: Any) -> Features:
    if not isinstance(relation, duckdb.DuckDBPyRelation):
        raise TypeError(
            f"from_duckdb takes a relation, such as connection.sql(query), not a {type(relation).__name__}."
        )
    names = relation.columns
    if repeated := [name for name in names if names.count(name) > 1]:
        raise QueryError(f"The relation has more than one column named {repeated[0]!r}. Give each an alias.")
    with Session().translated_errors():
        return Features(zip(names, result_features(relation), strict=True))


def relation_tables(relation: duckdb.DuckDBPyRelation) -> Iterator[pa.Table]:
    with Session().translated_errors():
        for batch in relation.to_arrow_reader(_BATCH_ROWS):
            yield pa.Table.from_arrays(batch.columns, relation.columns)
