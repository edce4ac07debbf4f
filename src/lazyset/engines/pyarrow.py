"""pyarrow's own expressions, which Parquet's `filters=` are."""

from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.errors import QueryError, list_columns
from lazyset.features import Features, Value
from lazyset.features.arrays import Integers, from_numbers
from lazyset.features.schema import empty_table
from lazyset.plan.fingerprint import digest
from lazyset.plan.steps import Expression

_ROW = "lazyset row number"


def bind(native: Any, features: Features) -> Expression:
    inputs = Features({name: feature for name, feature in features.items() if name in str(native)})
    expression = Expression(
        "pyarrow", native, str(native), digest(str(native)), inputs, Features(keep=Value("bool")), True, True
    )
    try:
        matching_rows(empty_table(inputs), expression)
    except pa.ArrowException as error:
        raise QueryError(f"filters= was refused: {str(error).splitlines()[0]}. {list_columns(features)}") from None
    return expression


def matching_rows(table: pa.Table, predicate: Expression) -> Integers:
    numbered = table.append_column(_ROW, from_numbers(np.arange(table.num_rows)))
    return np.sort(numbered.filter(predicate.native).column(_ROW).to_numpy())
