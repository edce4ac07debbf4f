"""Changing values: functions, casts and labels."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from lazyset import engines
from lazyset.api.arguments import at_least, names_of, policy_given, use_json, with_policy, workers_for
from lazyset.api.dataset.base import Indexed
from lazyset.config import settings
from lazyset.errors import require_columns
from lazyset.features import Feature, Features, Value
from lazyset.features.types import identical
from lazyset.physical.compaction import copied
from lazyset.physical.dropped import failed_rows, without_failed_rows
from lazyset.physical.functions.named_result import run_into_file
from lazyset.physical.functions.reuse import Caching
from lazyset.physical.functions.start import Lazy, Schedule, Start, cache_files
from lazyset.physical.labels import encoded_as_classes
from lazyset.physical.reader import access
from lazyset.physical.results import rows_per_batch
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Project, PythonFilter
from lazyset.plan.steps import Call, OnError, Outputs
from lazyset.store import entries
from lazyset.udf.instances import temporary_instance

_CHECKED_ROWS = 1000


class Transforming(Indexed):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: str | Iterable[str] | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        features: Mapping[str, Feature] | None = None,
        disable_nullable: bool = False,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        suffix_template: str = "_{rank:05d}_of_{num_proc:05d}",
        new_fingerprint: str | None = None,
        desc: str | None = None,
        try_original_type: bool | None = True,
        on_mixed_types: str | None = "use_json",
        *,
        lazy: Lazy | None = None,
        executor: Any = None,
        cache: bool | str | None = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns a dataset with columns added or replaced by what `function` returns for each row or batch.

        The order of the rows is kept.

        A function that is proved to have no effects runs on its first rows now, and on the others when they are read.
        Any other runs on all rows now. `lazy=False`, `num_proc` and `executor` run either kind now, and `lazy="always"`
        defers either. `explain()` tells which kind a function is.

        Only new and changed columns are stored. A proved function's results are reused for any file or batch that is
        the same, and another's only whole and over files. `cache=True` says that a row's result depends only on what
        the function is given, and reuses it row by row. `cache="name"` does too, and stands in for the function's code
        and captures. `cache=False` reuses nothing. `disable_nullable` and `suffix_template` are ignored.

        A call that raises is made up to `retries` times more, after ever longer waits. `on_error="skip"` then leaves
        its row out, and `"null"` leaves the function's columns null. Either runs all rows now, and narrows a batch to
        its bad rows; see `errors`. `concurrency` limits the async calls under way. A class is built with `init_kwargs`,
        once in each process that has a row to compute, and its instance is called.

        >>> ds.map(lambda row: {"size": len(row["text"])})["size"]
        Column([5, 7, 5])
        """
        flags = {"with_indices": with_indices, "with_rank": with_rank, "drop_last_batch": drop_last_batch}
        require_columns(removed := names_of(remove_columns), self._plan.columns)
        declared = None if features is None else Features(features).copy()
        outputs = Outputs(removed, declared, bool(try_original_type), use_json(on_mixed_types))
        schedule = _schedule(lazy, workers_for(num_proc, executor), writer_batch_size, desc or "Map")
        caching = _caching(cache, keep_in_memory, load_from_cache_file, new_fingerprint, cache_file_name)
        with temporary_instance(function, init_kwargs) as function:
            call = self._call("map", function, input_columns, fn_kwargs, batch_size, batched=batched, **flags)
            call = with_policy(call, on_error, retries, concurrency, schedule.workers)
            return self._run(call, outputs, schedule, caching)

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        suffix_template: str = "_{rank:05d}_of_{num_proc:05d}",
        new_fingerprint: str | None = None,
        desc: str | None = None,
        *,
        lazy: Lazy | None = None,
        executor: Any = None,
        cache: bool | str | None = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the rows for which a function, a Polars expression or SQL text is true, in order. No row is copied.

        A function runs, and is cached, as in `map`; `suffix_template` is ignored. An expression finishes deferred
        functions now, and runs on all cores when rows are read, or now with `lazy=False`. Null counts as false, so
        `on_error="null"` skips. With an expression, the arguments that shape a function's call raise, and those that
        tune it are ignored.

        >>> ds.filter(lambda row: "fox" in row["text"]).filter("lang = 'de'")["id"]
        Column([2])
        """
        flags = {"with_indices": with_indices, "with_rank": with_rank, "batched": batched}
        if engines.is_expression(function):
            others = {
                "input_columns": input_columns,
                "fn_kwargs": fn_kwargs,
                "executor": executor,
                "cache_file_name": cache_file_name,
                "cache": cache,
                **policy_given(on_error, retries, concurrency, init_kwargs),
            }
            filtered = self._filter_by_expression(function, new_fingerprint, **flags, **others)
            if lazy is False:
                len(filtered)  # Counting runs the filter.
            return filtered
        schedule = _schedule(lazy, workers_for(num_proc, executor), writer_batch_size, desc or "Filter")
        caching = _caching(cache, keep_in_memory, load_from_cache_file, new_fingerprint, cache_file_name)
        with temporary_instance(function, init_kwargs) as function:
            call = self._call("filter", function, input_columns, fn_kwargs, batch_size, **flags)
            call = with_policy(call, on_error, retries, concurrency, schedule.workers)
            return self._run(call, None, schedule, caching)

    def errors(self) -> Self:
        """Returns the rows on which the last `map` or `filter` with `on_error` failed, in order.

        Its columns are `row`, which counts that step's input, `error`, and the input's own.

        >>> ds.map(lambda row: {"inverse": 1 / row["id"]}, on_error="skip").errors()[0]
        {'row': 0, 'error': 'ZeroDivisionError: division by zero', 'id': 0, 'text': 'a fox', 'lang': 'en'}
        """
        if self._errors is None:
            raise ValueError('No step has let errors pass. Give map or filter on_error="skip" or "null".')
        return self._of(self._errors())

    def rejected(self) -> Self:
        """Returns the rows that the last `filter` or `drop_*` step removed, in order, as that step was given them.

        >>> ds.filter("lang = 'en'").rejected()["id"]
        Column([2])
        """
        if self._rejected is None:
            raise ValueError("No step has rejected rows. Call rejected() on the result of filter or of a drop_ method.")
        return self._of(self._rejected(), self._info, self._split)

    def cast(
        self,
        features: Mapping[str, Feature],
        batch_size: int | None = 1000,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        num_proc: int | None = None,
    ) -> Self:
        """Returns a dataset with every column cast to its feature in `features`, in that order.

        The other arguments are ignored. The first rows are checked now, and the others as they are read. A value that
        does not fit is a `CastError`.
        """
        self._require_every_column(features)
        return self._derive(Project.keeping(self._checked_cast(features), list(features)))

    def cast_column(self, column: str, feature: Feature, new_fingerprint: str | None = None) -> Self:
        """Returns a dataset with one column cast to `feature`.

        The first rows are checked now, and the others as they are read.

        >>> ds.cast_column("id", Value("string"))["id"]
        Column(['0', '1', '2'])
        """
        require_columns([column], self._plan.columns)
        return self._derive(self._checked_cast({column: feature}), new_fingerprint)

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """Returns a dataset with the column as a `ClassLabel`, whose names are its distinct values sorted as text.

        Deferred functions finish now, and the column is rewritten. With `include_nulls`, None is a class too.

        >>> ds.class_encode_column("lang").features["lang"].names
        ['de', 'en']
        """
        require_columns([column], self._plan.columns)
        if not isinstance(feature := self._final_features()[column], Value):
            raise ValueError(f"Only a column of plain values can become classes, and {column!r} is {feature}.")
        return self._derive(encoded_as_classes(self._plan, column, include_nulls))

    def flatten_indices(
        self,
        keep_in_memory: bool = False,
        cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        features: Mapping[str, Feature] | None = None,
        disable_nullable: bool = False,
        num_proc: int | None = None,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Returns a copy of the rows, made now and stored in their present order. Reading is fast without it.

        It goes to `cache_file_name`, or else spills to disk beyond `settings.memory`. With `keep_in_memory`, later
        steps take it for rows in memory. `writer_batch_size`, `disable_nullable` and `num_proc` are ignored.
        """
        if cache_file_name is not None:
            written = self.with_format().map(batched=True, features=features, cache_file_name=cache_file_name)
            return self._derive(written._plan, new_fingerprint)
        plan = self._plan if features is None else self.cast(features)._plan
        return self._derive(copied(plan, in_memory=keep_in_memory), new_fingerprint)

    @property
    def cache_files(self) -> list[dict[str, str]]:
        """The Arrow files that it reads in place, and those of its functions' cached results so far. Nothing is run."""
        return [{"filename": name} for name in cache_files(self._plan)]

    def cleanup_cache_files(self) -> int:
        """Removes the cached results that no live dataset uses, of whatever input, and returns how many there were."""
        return len(entries.remove(entry for entry in entries.entries() if entry.path.parent.name == "results"))

    def _checked_cast(self, features: Mapping[str, Feature]) -> Node:
        self._present_features()
        plan = self._cast_node(features)
        if plan is not self._plan:
            access.fetch(plan, list(features), range(access.count(plan, rows_per_batch(plan, _CHECKED_ROWS))))
        return plan

    def _run(self, call: Call, outputs: Outputs | None, schedule: Schedule, caching: Caching) -> Self:
        require_columns(call.input_columns or (), self._plan.columns)
        if call.with_rank and schedule.workers.executor is not None:
            raise ValueError("An executor's workers have no ranks. Use num_proc with with_rank.")
        if schedule.lazy == "always" and (schedule.workers or caching.file):
            raise ValueError('lazy="always" defers the rows, but num_proc, executor and cache_file_name run them now.')
        if call.tolerates_errors and (schedule.lazy == "always" or caching.file):
            raise ValueError('on_error runs all rows now and stores no failure. Drop lazy="always" or cache_file_name.')
        retyped = self._retyped_inputs(outputs) if call.tolerates_errors else Features()
        if outputs and retyped:  # They are cast afterwards, or they would count as the function's and become null.
            outputs = replace(outputs, casts_inputs=False)
        start = Start(self._plan, call, outputs, replace(schedule, lazy=False) if caching.file else schedule, caching)
        if caching.file is not None:
            derived = self._derive(run_into_file(start, caching.file, reuse=caching.read), caching.fingerprint)
            if isinstance(start.node, PythonFilter):
                derived._rejected = None  # The file does not say which rows it lacks.
            return derived
        step = start.run()
        if not call.tolerates_errors:
            return self._derive(step, caching.fingerprint)
        plan = without_failed_rows(step)
        derived = self._derive(Cast(plan, retyped) if retyped else plan, caching.fingerprint)
        derived._errors = partial(failed_rows, step)
        return derived

    def _retyped_inputs(self, outputs: Outputs | None) -> Features:
        """Returns the input's columns for which a map declares another type."""
        declared = (outputs and outputs.features) or Features()
        known = self._final_features() if declared else {}
        return Features({n: declared[n] for n in declared if n in known and not identical(declared[n], known[n])})


def _schedule(lazy: Lazy | None, workers: Workers, batch_rows: int | None, label: str) -> Schedule:
    if lazy not in (None, True, False, "always"):
        raise ValueError(f'lazy must be True, False or "always", not {lazy!r}.')
    rows = at_least(1, "writer_batch_size", batch_rows or 1000)
    return Schedule(settings.lazy if lazy is None else lazy, workers, rows, label)


def _caching(
    cache: bool | str | None, in_memory: bool, reuse: bool | None, fingerprint: str | None, file: str | None
) -> Caching:
    if not isinstance(cache, bool | str | None) or cache == "":
        raise ValueError(f"cache must be True, False or a name for the results, not {cache!r}.")
    if cache and in_memory:
        raise ValueError("keep_in_memory=True keeps the results out of the cache. Leave out either it or cache=.")
    by_default = (settings.caching or bool(reuse)) and not in_memory and file is None
    write = by_default if cache is None else bool(cache)
    return Caching(write, reuse is not False and cache is not False, cache or False, fingerprint, file)
