"""Rows given as dicts, turned into a table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from lazyset.features.arrays import make_table
from lazyset.features.cast import MISFITS, cast_array
from lazyset.features.from_python import encode_array
from lazyset.features.infer import infer_plainly
from lazyset.features.schema import Features
from lazyset.features.types import NULL, Feature, Json, identical, leaves
from lazyset.features.widen import widen


def transpose(records: Sequence[Mapping[str, Any]], names: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Returns a list for each of `names` and for every other key of any record. An absent key gives None."""
    keys = dict.fromkeys(chain(names, chain.from_iterable(records)))
    return {key: [record.get(key) for record in records] for key in keys}


def records_to_table(
    records: Sequence[Mapping[str, Any]], known: Features, hints: Mapping[str, Feature], first_row: int
) -> tuple[pa.Table, Features]:
    """Returns the records as a table, and `known` widened to hold them. A new column starts from its hint."""
    columns, features = {}, Features()
    for name, values in transpose(records, known).items():
        array, found = infer_plainly(name, values, True, first_row)
        feature = widen(known.get(name, hints.get(name, NULL)), found)
        try:
            if not identical(feature, found):
                # From the values, not the array: beside 1.5 the array has already made 1 into 1.0.
                as_json = any(isinstance(leaf, Json) for leaf in leaves(feature))
                array = encode_array(values, feature) if as_json else cast_array(array, feature)
        except MISFITS:
            array, feature = encode_array(values, Json()), Json()
        columns[name], features[name] = array, feature
    return make_table(columns, len(records)), features
