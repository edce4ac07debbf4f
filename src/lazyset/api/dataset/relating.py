"""Grouping and joining. Only keys go through an engine, so other columns keep their features."""

from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar, get_args

import numpy as np

from lazyset import engines
from lazyset.api.arguments import at_least, seed_from_global_state
from lazyset.api.dataset.base import Indexed
from lazyset.api.diff import differences
from lazyset.api.keys import keys_in, with_keys
from lazyset.api.view import named_expressions
from lazyset.errors import ColumnError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, List
from lazyset.features.types import identical
from lazyset.features.widen import advice_for_unlike, widen
from lazyset.physical.compaction import copied
from lazyset.plan.node import Node
from lazyset.plan.nodes import Aggregate, Cast, Distinct, Explode, How, Join, Project, Sort, SortKey
from lazyset.plan.positions import select

Names = str | Iterable[str]
D = TypeVar("D", bound=Indexed)


class Relating(Indexed):
    def group_by(self, *columns: Any) -> "GroupBy[Self]":
        """Returns the groups of rows with equal values in these columns, fields or expressions, for `agg`.

        Nulls form a group. Nothing runs yet.

        >>> ds.group_by("lang").agg(rows=pl.len(), last="max(id)")[:]
        {'lang': ['en', 'de'], 'rows': [2, 1], 'last': [1, 2]}
        """
        return GroupBy(*with_keys(self, [key for each in columns for key in keys_in(each)]))

    def value_counts(self, columns: Any, name: str = "count") -> Self:
        """Returns each value with the number of its rows, the commonest first. Ties are in order of first appearance.

        Deferred functions finish now, and the rows are counted when the result is read.

        >>> ds.value_counts("text")[:]
        {'text': ['a fox', 'the jay'], 'count': [2, 1]}
        """
        counted = self.group_by(columns).agg(**{name: "count(*)"})
        return counted._derive(Sort(counted._plan, (SortKey(name, descending=True),)))

    def join(
        self,
        other: Indexed,
        on: Any = None,
        how: str = "inner",
        *,
        left_on: Any = None,
        right_on: Any = None,
        suffix: str = "_right",
    ) -> Self:
        """Returns rows side by side where their keys are equal. A null equals nothing.

        `how` is inner, left, right, full, semi or anti. Rows follow this dataset's order, and then the other's; in a
        right join, the reverse. A full join ends with the other's unmatched rows. Deferred functions finish now. The
        keys are matched when the result is read, and other columns are not copied.

        >>> ds.join(Dataset.from_dict({"lang": ["de"], "name": ["German"]}), on="lang")[0]
        {'id': 2, 'text': 'a fox', 'lang': 'de', 'name': 'German'}
        """
        kind: Any = "full" if how == "outer" else how
        if kind not in get_args(How):
            raise ValueError(f"how must be one of {get_args(How)}, not {how!r}.")
        if not isinstance(other, Relating):
            raise TypeError(f"join takes a Dataset, not a {type(other).__name__}. For a stream, call cache() or sql().")
        if (on is None) == (left_on is None) or (left_on is None) != (right_on is None):
            raise ValueError("Name the keys either with on=, or with both left_on= and right_on=.")
        this, ours = with_keys(self, left_on if on is None else on, hidden=True)
        that, theirs = with_keys(other, right_on if on is None else on, hidden=True)
        if len(ours) != len(theirs):
            raise ValueError(f"left_on names {len(ours)} columns, and right_on {len(theirs)}. Give as many of each.")
        left, right = this._as_query_input(), that._as_query_input()
        types = [_common_key(a, left.features[a], b, right.features[b]) for a, b in zip(ours, theirs, strict=True)]
        shared = [a for a, b in zip(ours, theirs, strict=True) if a == b]
        clashing = set(left.columns) - set(shared)
        names = {name: name + suffix if name in clashing else name for name in right.columns}
        new = [name for old, name in names.items() if old not in shared]
        if taken := [name for name in new if name in left.columns or new.count(name) > 1]:
            raise ColumnError(f"Two columns would be named {taken[0]!r}. Pass another suffix=.")
        right = Project(_typed(right, theirs, types), {name: old for old, name in names.items()})
        plan = Join((_typed(left, ours, types), right), ours, tuple(names[key] for key in theirs), kind)
        computed = {*ours} - {*self._plan.columns} | {names[key] for key in theirs if key not in other._plan.columns}
        return self._derive(Project.keeping(plan, [n for n in plan.columns if n not in computed]) if computed else plan)

    def diff(self, other: Indexed, on: Any = None) -> Self:
        """Returns how `other` differs from these rows: each key, its `change`, and the `columns` that changed.

        A change is `removed`, `changed` or `added`. Rows follow this dataset's order, and then the other's. Keys must
        tell the rows apart; without `on`, the key is the `row` number. Labels are compared by name, media by their
        bytes, and a column that one side lacks as if it were null there. The keys are checked now.

        >>> ds.diff(ds.skip(1).with_columns(lang="'en'"), on="id")[:]
        {'id': [0, 2], 'change': ['removed', 'changed'], 'columns': [[], ['lang']]}
        """
        if not isinstance(other, Relating):
            raise TypeError(f"diff takes a Dataset, not a {type(other).__name__}. For a stream, call cache() first.")
        return self._of(differences(self, other, on)._plan)

    def explode(self, columns: Any) -> Self:
        """Returns a row for each item of a column's lists, in order. An empty or null list gives one row with None.

        Deferred functions finish now, and the lists are opened when the result is read.
        """
        keyed, names = with_keys(self, columns)
        plan = keyed._as_query_input()
        for name in names:
            if not isinstance(plan.features[name], List):
                raise SchemaError(f"Only lists can be exploded, and column {name!r} holds {plan.features[name]}.")
        return self._derive(Explode(plan, names))

    def pack(self, column: Names, length: int) -> Self:
        """Returns a column's lists end to end, in rows of `length` items. Only the last, short row is dropped.

        The result has only this column, or these, if several with lists of equal length are named. Deferred functions
        finish now, and the lists are joined when the result is read.

        >>> Dataset.from_dict({"ids": [[1, 2, 3], [4, 5]]}).pack("ids", 2)["ids"]
        Column([[1, 2], [3, 4]])
        """
        return self._derive(self._as_query_input())._packed(column, length, separately=False)

    def sample(
        self,
        n: int | None = None,
        *,
        fraction: float | None = None,
        seed: int | None = None,
        with_replacement: bool = False,
    ) -> Self:
        """Returns `n` random rows, or a fraction of all, in their present order. The rows are counted and drawn now."""
        if (n is None) == (fraction is None):
            raise ValueError("Give either n or fraction=.")
        if fraction is not None and fraction < 0:
            raise ValueError(f"fraction must be at least 0, not {fraction}.")
        count = at_least(0, "n", n if fraction is None else round(fraction * len(self)))
        if count > len(self) and not (with_replacement and len(self)):
            raise ValueError(
                f"{count} rows cannot be drawn from {len(self)}. Ask for fewer, or pass with_replacement=True."
            )
        random = np.random.default_rng(seed_from_global_state() if seed is None else seed)
        rows = random.choice(len(self), count, replace=with_replacement, shuffle=False)
        return self._derive(select(self._plan, np.sort(rows)))

    def cache(self) -> Self:
        """Returns the same rows, computed now and kept apart from their files.

        They spill to disk beyond `settings.memory`.
        """
        return self._derive(copied(self._plan))


class GroupBy(Generic[D]):
    """What `Dataset.group_by` returns: a dataset and its keys, waiting for `agg`."""

    def __init__(self, dataset: D, keys: tuple[str, ...]) -> None:
        self._dataset, self._keys = dataset, keys

    def agg(self, *expressions: Any, **named: Any) -> D:
        """Returns a row for each group, as the groups first appear: its keys, and Polars or SQL aggregates of its rows.

        Deferred functions finish now. The aggregates are checked now, and computed when the result is read.
        """
        plan = self._dataset._as_query_input()
        listed = named_expressions(expressions, named)
        bound = tuple(engines.language_of(each).bind_aggregate(each, name, plan.features) for name, each in listed)
        if not bound:
            return self._dataset._of(Distinct(Project.keeping(plan, self._keys), self._keys, "first"))
        return self._dataset._of(Aggregate(plan, bound, self._keys))


def _common_key(ours: str, left: Feature, theirs: str, right: Feature) -> Feature:
    try:
        if isinstance(left, ClassLabel) and isinstance(right, ClassLabel) and left.names != right.names:
            raise TypeError
        return widen(left, right, use_json=False)
    except TypeError:
        raise SchemaError(
            f"The key {ours!r} is {left} here, but {theirs!r} is {right} in the other dataset. "
            f"{advice_for_unlike(ours, left, right)}"
        ) from None


def _typed(plan: Node, keys: tuple[str, ...], types: list[Feature]) -> Node:
    changed = Features(
        {
            name: feature
            for name, feature in zip(keys, types, strict=True)
            if not identical(feature, plan.features[name])
        }
    )
    return Cast(plan, changed) if changed else plan
