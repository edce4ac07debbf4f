"""The verbs that change a stream's values, columns, or the shape of its rows."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from lazyset import engines
from lazyset.api.arguments import at_least, names_of, policy_given, with_policy, workers_for
from lazyset.api.stream.base import Streamed
from lazyset.classes import classes
from lazyset.errors import QueryError
from lazyset.features import Feature, Features
from lazyset.features.media.trust import with_decode
from lazyset.features.types import has_media
from lazyset.io.in_memory import columns_plan
from lazyset.physical.dropped import with_errors
from lazyset.physical.workers import Workers
from lazyset.plan import version1
from lazyset.plan.identity import NoIdentity
from lazyset.plan.node import walk
from lazyset.plan.nodes import Batch, Cast, Decode, EditColumns, Project, PythonFilter, PythonMap, PythonStep, Scan, Zip
from lazyset.plan.steps import Call, Expression, OnError, Outputs
from lazyset.streaming.functions.compiled import compiler_obstacle
from lazyset.streaming.functions.failures import plan_of_rows
from lazyset.streaming.plan_source import PlanSource
from lazyset.udf.instances import instance_of
from lazyset.udf.proof import Obstacle, prove

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


class Transforming(Streamed):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: str | Iterable[str] | None = None,
        features: Mapping[str, Feature] | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        *,
        num_proc: int | None = None,
        executor: Any = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the rows in order, with columns added or replaced by what `function` returns for each row or batch.

        It runs on every pass, as rows are wanted. What it returns arrives untouched, unless `features` are given.
        With `num_proc` or `executor`, workers run it some batches ahead of the reader. `on_error`, `retries`,
        `concurrency` and `init_kwargs` are as for `Dataset.map`.

        >>> next(iter(stream.map(lambda row: {"pair": (row["id"], 1)})))
        {'id': 0, 'pair': (0, 1)}
        """
        flags = {"with_indices": with_indices, "batched": batched, "drop_last_batch": drop_last_batch}
        call = self._call("map", instance_of(function, init_kwargs), input_columns, fn_kwargs, batch_size, **flags)
        call = with_policy(call, on_error, retries, concurrency, workers := workers_for(num_proc, executor))
        self._require(removed := names_of(remove_columns))
        outputs = Outputs(removed, None if features is None else Features(features).copy())
        return self._derive(PythonMap(self._plan, self._examined(call, outputs, workers), outputs))

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
        *,
        num_proc: int | None = None,
        executor: Any = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the rows for which a function, a Polars expression or SQL text is true, in order, on every pass.

        An expression is checked now, and may look at only one row at a time. `batch_size` and `num_proc` are ignored
        for it.

        >>> list(stream.filter(lambda row: row["id"] % 2)["id"])
        [1, 3, 5]
        """
        flags = {"with_indices": with_indices, "batched": batched}
        if engines.is_expression(function):
            others = {"input_columns": input_columns, "fn_kwargs": fn_kwargs, "executor": executor}
            policy = policy_given(on_error, retries, concurrency, init_kwargs)
            return self._filter_by_expression(function, None, **flags, **others, **policy)
        call = self._call("filter", instance_of(function, init_kwargs), input_columns, fn_kwargs, batch_size, **flags)
        call = with_policy(call, on_error, retries, concurrency, workers := workers_for(num_proc, executor))
        return self._derive(PythonFilter(self._plan, self._examined(call, None, workers)))

    def errors(self) -> "Dataset":
        """Returns the rows on which the last `map` or `filter` with `on_error` has failed so far in the latest pass.

        Its columns are `row`, which counts that step's input from where the pass began, `error`, and the input's own.
        A DataLoader's workers keep their failures, and only warn of them.
        """
        steps = [node for node in walk(self._plan) if isinstance(node, PythonStep) and node.call.tolerates_errors]
        if not steps:
            raise ValueError('No step has let errors pass. Give map or filter on_error="skip" or "null".')
        if self._passes.failures is None:
            raise ValueError(
                "This stream has not been read in this process, so its errors are not known. "
                "Iterate or export it first, or call errors() on the stream that was read."
            )
        last = max(steps, key=lambda node: node.depth)
        failed = self._passes.failures.get(last.call, [])
        rows = plan_of_rows(failed, last.child.features)
        return classes.Dataset._of(with_errors(rows, [row.number for row in failed], [row.error for row in failed]))

    def cast(self, features: Mapping[str, Feature]) -> Self:
        """Returns the stream with every column cast to `features`, in that order. Reading a misfit is a `CastError`."""
        if self._plan.provisional:
            return self.with_format().map(features=features)._formatted(self._format)
        self._require_every_column(features)
        return self._derive(Project.keeping(self._cast_node(features), list(features)))

    def cast_column(self, column: str, feature: Feature) -> Self:
        """Returns the stream with one column cast to `feature`. A misfit is a `CastError` when it is read."""
        self._require([column])
        return self._derive(self._cast_node({column: feature}))

    def add_column(self, name: str, column: Any) -> Self:
        """Returns the stream with one more column. Its values, one for each row in order, are converted now."""
        self._require_new_column(name)
        values = Scan.of(PlanSource(columns_plan({name: column}, None, use_json=True), 1))
        return self._derive(Zip((self._plan, values)))

    def decode(self, enable: bool = True, num_threads: int | None = None) -> Self:
        """Returns the stream with media decoded, or as they are stored. Order is kept.

        With `num_threads`, rows are decoded ahead of the reader, several at once.
        """
        decoding = with_decode(self._final_features(), True)
        media = Features({name: feature for name, feature in decoding.items() if has_media(feature)})
        plan = Cast(self._plan, with_decode(media, enable)) if media else self._plan
        threads = at_least(0, "num_threads", num_threads or 0)
        return self._derive(Decode(plan, threads) if media and enable and threads else plan)

    def batch(
        self, batch_size: int | None = None, by_column: str | Iterable[str] | None = None, drop_last_batch: bool = False
    ) -> Self:
        """Returns a row of lists for every `batch_size` rows, or each run of equal values in `by_column`, in order.

        Batches are formed as rows are read. With `by_column`, `batch_size` is ignored.
        """
        self._require(by := names_of(by_column))
        if batch_size is None and not by:
            raise ValueError("batch needs a batch_size, or the columns to group by as by_column.")
        size = None if by else at_least(1, "batch_size", batch_size)
        return self._derive(Batch(self._plan, size, by, drop_last_batch))

    def pack(self, column: str | Iterable[str], length: int, *, separately: bool = False) -> Self:
        """Returns a column's lists, end to end and in order, in rows of `length` items. A last, short row is dropped.

        The result has only this column, or these, if several with lists of equal length are named. DataLoader workers
        give the rows of the undivided stream, so each reads all of it. With `separately`, each packs a share of its own
        instead, and drops its own last items.

        >>> list(IterableDataset.from_dict({"ids": [[1, 2, 3], [4, 5]]}).pack("ids", 2))
        [{'ids': [1, 2]}, {'ids': [3, 4]}]
        """
        self._require(names_of(column))
        return self._packed(column, length, separately=separately)

    def _examined(self, call: Call, outputs: Outputs | None, workers: Workers) -> Call:
        """Returns the call with what a state will know it by, and with what `explain` will say of it."""
        self._require(call.input_columns or ())
        signature = version1.function_signature(call.function, call.kwargs)
        call = replace(call, signature=signature, num_proc=workers.num_proc, executor=workers.executor)
        try:
            proof = prove(call, self._plan.features, outputs)
        except Obstacle as obstacle:
            return replace(call, obstacle=str(obstacle))
        if not (self._plan.provisional or call.is_guarded):
            call = replace(call, why_not_compiled=compiler_obstacle(call, outputs, proof, self._plan.features))
        with suppress(NoIdentity):
            call = replace(call, identity=proof.data_identity())
        return call

    def _edit_columns(self, edit: EditColumns, fingerprint: str | None) -> Self:
        return self._derive(edit) if self._plan.provisional else super()._edit_columns(edit, fingerprint)

    def _bind(self, native: object, name: str | None, *, predicate: bool = False) -> Expression:
        expression = super()._bind(native, name, predicate=predicate)
        if not expression.row_wise:
            raise QueryError(
                f"{expression.text} needs a whole column, and a stream holds only some rows at a time. "
                "Load without streaming=True, or compute that value first."
            )
        return expression
