"""Adding rows and columns, and changing how they are nested."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.keys import with_keys
from lazyset.api.stream import IterableDataset
from lazyset.api.view import repetitions
from lazyset.config import BATCH_BYTES
from lazyset.engines.arrow import struct_field
from lazyset.errors import SchemaError, require_columns, require_distinct
from lazyset.features import ClassLabel, Feature, Features, List, Value
from lazyset.features.media.base import Media
from lazyset.features.media.trust import without_decoding
from lazyset.features.to_python import to_python
from lazyset.features.types import NULL, leaves
from lazyset.io.in_memory import columns_plan
from lazyset.physical.labels import distinct_values, renumbered
from lazyset.physical.reader import access
from lazyset.physical.stacking import stacked
from lazyset.plan.nodes import Concat, Distinct, Project, WithColumns, Zip
from lazyset.plan.positions import select

_MOST_CONCATENATED = 64


class Reshaping(Indexed):
    def add_column(
        self, name: str, column: Any, new_fingerprint: str | None = None, feature: Feature | None = None
    ) -> Self:
        """Returns a dataset with one more column, from a list or an array that has a value for each row.

        The rows are counted and the values converted now. The other columns are not copied.

        >>> ds.add_column("stars", [5, 3, 4])[0]
        {'id': 0, 'text': 'a fox', 'lang': 'en', 'stars': 5}
        """
        self._require_new_column(name)
        added = columns_plan({name: column}, None if feature is None else {name: feature}, use_json=False)
        if self._plan.columns and added.num_rows != len(self):
            raise SchemaError(f"The dataset has {len(self)} rows, but the column {name!r} has {added.num_rows} values.")
        return self._derive(Zip((self._plan, added), len(self)) if self._plan.columns else added, new_fingerprint)

    def add_item(self, item: Mapping[str, Any], new_fingerprint: str | None = None) -> Self:
        """Returns a dataset with one more row at the end.

        A column that only the item has, or lacks, is None elsewhere. Deferred functions finish now. For many rows,
        `concatenate_datasets` is one step where this is many.
        """
        known = self._final_features()
        values = {name: [value] for name, value in (item or dict.fromkeys(known)).items()}
        if not values:
            raise ValueError("The item has no columns. Give a value, even None, for at least one.")
        # A value takes its column's type where that is known, and is inferred elsewhere.
        typed = {name: known[name] for name in values if name in known and NULL not in leaves(known[name])}
        parts = (
            columns_plan({name: values[name] for name in typed}, typed, use_json=False),
            columns_plan({name: column for name, column in values.items() if name not in typed}, None, use_json=False),
        )
        row = Zip(tuple(part for part in parts if part.columns), 1)
        return self._derive(stacked([self._plan, row]) if known else row, new_fingerprint)

    def repeat(self, num_times: int) -> Self:
        """Returns all the rows in order, `num_times` over. They are counted now, and no value is copied."""
        if num_times is None:
            raise ValueError("A Dataset has an end. To repeat for ever, call to_iterable_dataset().repeat(None).")
        times = repetitions(num_times)
        if 0 < times <= _MOST_CONCATENATED:
            return self._derive(Concat((self._as_query_input(),) * times, (len(self),) * times))
        return self._derive(select(self._plan, np.tile(np.arange(len(self)), times)))

    def batch(
        self,
        batch_size: int | None = None,
        by_column: str | Iterable[str] | None = None,
        drop_last_batch: bool = False,
        num_proc: int | None = None,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Returns a row of lists for every `batch_size` rows, or for each run of equal values in `by_column`, in order.

        It copies the rows now, a column at a time, so `num_proc` is ignored. With `by_column`, so is `batch_size`.

        >>> ds.batch(2)["id"]
        Column([[0, 1], [2]])
        """
        batches = IterableDataset._over(self._plan, None, None, 1).batch(batch_size, by_column, drop_last_batch)
        return self._derive(batches.cache()._plan, new_fingerprint)

    def flatten(self, new_fingerprint: str | None = None, max_depth: int = 16) -> Self:
        """Returns a dataset in which each struct `a` is replaced by a column `a.b` for each field `b`.

        A `max_depth` of 2 opens one level. Deferred functions finish now, and the fields are taken out as rows are
        read.
        """
        features = self._final_features()
        fields, origins = [], []
        for name, feature in features.items():
            for path, member in _members(feature, at_least(1, "max_depth", max_depth) - 1):
                origins.append((".".join((name, *path)), name))
                if path:
                    fields.append(struct_field(name, path, features, member))
        names = [name for name, _ in origins]
        require_distinct([*names, *(name for name in features if name not in names)])
        plan = WithColumns(self._plan, tuple(fields)) if fields else self._plan
        flat = self._derive(Project.keeping(plan, names), new_fingerprint)
        if (shown := self._format.columns) is not None:  # The fields of a hidden struct stay hidden.
            flat._set_format(replace(self._format, columns=tuple(name for name, origin in origins if origin in shown)))
        return flat

    def unique(self, column: str) -> list[Any]:
        """Returns the column's distinct values as they first appear, None included.

        Deferred functions finish now, and the column is read, a batch at a time.
        """
        keyed, [column] = with_keys(self, [column])
        if keyed is not self:
            return keyed.unique(column)
        features = without_decoding(Features({column: self._final_features()[column]}))
        if isinstance(features[column], Value | ClassLabel) and features[column] != NULL:
            return distinct_values(self._plan, column)
        first = Distinct(Project.keeping(self._plan, [column]), (column,), "first")
        tables = access.windows(first, [column], 1, BATCH_BYTES)
        return [value for table in tables for value in to_python(table.column(0), features[column])]

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        """Returns a dataset with the classes numbered as in `label2id`, such as a model's.

        Names are matched whatever their case. Deferred functions finish now, and the column is rewritten. The others
        are not copied.
        """
        require_columns([label_column], self._plan.columns)
        feature = self._final_features()[label_column]
        label = feature.feature if isinstance(feature, List) else feature
        if not isinstance(label, ClassLabel):
            raise ValueError(f"Only a ClassLabel or a list of them can be aligned, and {label_column!r} is {feature}.")
        label2id = {name: int(number) for name, number in label2id.items()}  # Some models' are text.
        if sorted(label2id.values()) != list(range(len(label2id))):
            raise ValueError(
                f"label2id must number its classes from 0, each once, but has {sorted(label2id.values())}."
            )
        by_name = {name.lower(): number for name, number in label2id.items()}
        numbers = [label2id.get(name, by_name.get(name.lower())) for name in label.names]
        target = ClassLabel(names=sorted(label2id, key=label2id.__getitem__))
        return self._derive(renumbered(self._plan, label_column, label, numbers, target))


def _members(feature: Feature, depth: int) -> Iterator[tuple[tuple[str, ...], Feature]]:
    opened = feature.flatten() if hasattr(feature, "flatten") and not isinstance(feature, dict) else feature
    if isinstance(feature, Media) and not feature.decodes:
        opened = {"bytes": Value("binary"), "path": Value("string")}
    if not depth or not isinstance(opened, dict) or not opened:
        yield (), feature
        return
    for name, member in opened.items():
        yield from (((name, *path), inner) for path, inner in _members(member, depth - 1))
