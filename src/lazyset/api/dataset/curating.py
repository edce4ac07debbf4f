"""Dropping rows that repeat others, resemble them, or come from a benchmark. `rejected` gives what was dropped."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, Self, get_args

import numpy as np

from lazyset.algorithms import cosine
from lazyset.algorithms.minhash import MinHash
from lazyset.api import fields
from lazyset.api.analytics import Analytics
from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.keys import keys_in, with_field
from lazyset.api.view import View
from lazyset.config import settings
from lazyset.features import Features, List, Value
from lazyset.features.arrays import Integers, from_numbers, make_list
from lazyset.features.types import has_media
from lazyset.io.in_memory import columns_plan
from lazyset.physical.cluster import texts
from lazyset.physical.dropped import other_rows, rejected_rows
from lazyset.physical.reader import access
from lazyset.physical.vector_index import ColumnVectors, matrices
from lazyset.plan.node import Node
from lazyset.plan.nodes import Distinct, Keep, Project, Zip
from lazyset.plan.positions import select
from lazyset.store.signatures import SignatureStore

_GROUPS = Features(count=Value("int64"), rows=List(Value("int64")))


class Curating(Indexed, Analytics):
    def drop_duplicates(self, columns: Any = None, keep: Keep = "first") -> Self:
        """Returns the rows in order, without duplicates: rows that agree in these keys, or in all columns.

        A key is a column, a field or an expression, and media agree if their bytes do. Of each set of duplicates,
        `keep` keeps the first, the last or none. Deferred functions finish now.

        >>> ds.drop_duplicates("text")["id"]
        Column([0, 1])
        """
        if keep not in get_args(Keep):
            raise ValueError(f"keep must be one of {get_args(Keep)}, not {keep!r}.")
        given = keys_in(self._plan.columns if columns is None else columns)
        plan, keys, parts = self._as_query_input(), list[str](), []
        for rows, name in (with_field(self, key, hidden=True) for key in given):
            field = fields.field_of(rows, name)
            if rows is self and not (field.path or has_media(field.feature)):
                keys.append(name)
                continue
            keys.append(f"lazyset key {len(keys)}")
            values = (fields.digests if has_media(field.feature) else fields.values)(rows, name)
            parts.append(Project(values._as_query_input(), {keys[-1]: "value"}))
        if not keys or len(set(keys)) < len(keys):
            raise ValueError(f"Name at least one column, field or expression, and each once, not {keys}.")
        if not parts:
            return self._derive(Distinct(plan, tuple(keys), keep))
        distinct = Distinct(Zip((plan, *parts), access.count(plan)), tuple(keys), keep)
        derived = self._derive(Project.keeping(distinct, plan.columns))
        derived._rejected = lambda: Project.keeping(rejected_rows(distinct), plan.columns)
        return derived

    def near_duplicates(
        self, column: str, threshold: float = 0.8, *, ngram: int = 5, num_perm: int = 128, seed: int = 0
    ) -> Self:
        """Returns the groups that `drop_near_duplicates` finds, largest first: a `count`, and their `rows` by number.

        >>> ds.near_duplicates("text")[0]
        {'count': 2, 'rows': [0, 2]}
        """
        firsts = _first_rows([self], column, _minhash(threshold, ngram, num_perm, seed))
        sizes = np.bincount(firsts, minlength=len(firsts))[firsts]
        rows = np.flatnonzero(sizes > 1)
        rows = rows[np.lexsort((firsts[rows], -sizes[rows]))]
        counts = sizes[rows[firsts[rows] == rows]]
        groups = {"count": counts, "rows": make_list(counts, from_numbers(rows), None)}
        return self._of(columns_plan(groups, _GROUPS, use_json=False))

    def drop_near_duplicates(
        self,
        column: str,
        threshold: float = 0.8,
        *,
        against: Any = None,
        ngram: int = 5,
        num_perm: int = 128,
        seed: int = 0,
    ) -> Self:
        """Returns the first of each group of similar texts, by MinHash and LSH. Order is kept.

        Texts are similar if their sets of word `ngram`s have a Jaccard index of about `threshold` or more. A group that
        has a row of the dataset or stream `against` is dropped whole. The column is read now, and takes `2 * num_perm`
        bytes a row. Signatures are cached by their text, so older rows are not signed again.
        """
        if not isinstance(against, View | None):
            raise TypeError(f"against is a dataset or a stream, not a {type(against).__name__}.")
        views: list[View] = [self] if against is None else [against, self]
        minhash = _minhash(threshold, ngram, num_perm, seed)
        if workers := fields.workers_for_texts(*views):
            sides = [fields.partitioned_texts(view, column) for view in views]
            return self._chosen_by(partial(texts.without_near_duplicates, workers, sides, minhash))
        firsts = _first_rows(views, column, minhash)
        is_first = firsts == np.arange(len(firsts))
        return self._keeping(np.flatnonzero(is_first[len(firsts) - len(self) :]))

    def drop_contaminated(self, benchmark: Any, column: str, benchmark_column: str | None = None, n: int = 13) -> Self:
        """Returns the rows in order, without those that `contamination` finds. The column is read now."""
        known = self._benchmark(benchmark, column, benchmark_column, n)
        if workers := fields.workers_for_texts(self):
            return self._chosen_by(
                partial(texts.without_overlaps, workers, fields.partitioned_texts(self, column), known)
            )
        found = [overlap.row for overlap in known.overlaps(fields.text_batches(self, column))]
        return self._keeping(np.delete(np.arange(len(self)), found))

    def drop_similar(self, column: str, threshold: float = 0.95) -> Self:
        """Returns the rows whose vector has a cosine similarity below `threshold` with every earlier one that is kept.

        It runs now, through FAISS, and holds the kept vectors in memory. Beyond 50,000 of them it searches only the
        nearest clusters, and may miss a few pairs.

        >>> Dataset.from_dict({"v": [[1.0, 0.0], [0.0, 1.0], [2.0, 0.1]]}).drop_similar("v")["v"]
        Column([[1.0, 0.0], [0.0, 1.0]])
        """
        least, vectors = (
            _share("threshold", threshold),
            ColumnVectors(fields.values(self, column)._plan, "value", column),
        )
        return self._keeping(cosine.dissimilar_rows(matrices(vectors, cosine.BATCH_ROWS, len(self)), len(self), least))

    def _chosen_by(self, choose: Callable[..., Node]) -> Self:
        """Returns the rows that a job on the cluster chooses. Those that it rejects take the same job again."""
        columns = self._final_features()
        derived = self._derive(Project.keeping(choose(), columns))
        derived._rejected = lambda: Project.keeping(choose(inverted=True), columns)
        return derived

    def _keeping(self, rows: Integers) -> Self:
        plan = self._as_query_input()
        derived = self._derive(select(plan, rows))
        derived._rejected = partial(other_rows, plan, rows)
        return derived


def _share(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {value!r}.")
    return float(value)


def _minhash(threshold: float, ngram: int, num_perm: int, seed: int) -> MinHash:
    sizes = at_least(1, "ngram", ngram), at_least(1, "num_perm", num_perm), at_least(0, "seed", seed)
    return MinHash(_share("threshold", threshold), *sizes)


def _first_rows(views: list[View], column: str, minhash: MinHash) -> Integers:
    """Returns for each row of the views, one view after another, the first row of its group."""
    batches = chain.from_iterable([fields.text_batches(view, column) for view in views])
    if not settings.caching:
        return minhash.first_rows(batches)
    manner = minhash.threshold == 1, minhash.ngram, minhash.num_perm, minhash.seed
    store = SignatureStore(manner, minhash.width, minhash.sign)
    try:
        return minhash.first_rows(batches, store.sign)
    finally:
        store.flush()
