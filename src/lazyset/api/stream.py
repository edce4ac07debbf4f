"""`IterableDataset`: a plan that is read from start to end, and can stop and resume at any row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from lazyset import engines
from lazyset.api.arguments import at_least, names_of
from lazyset.api.info import DatasetInfo
from lazyset.api.view import View
from lazyset.errors import ColumnError, QueryError, SchemaError, require_columns
from lazyset.execution.functions.signature import signature_of
from lazyset.execution.streams import saved_state
from lazyset.execution.streams.chunk import Chunk, State
from lazyset.execution.streams.delivery import Delivery
from lazyset.execution.streams.groups import grouped
from lazyset.execution.streams.peek import Peeked, peek
from lazyset.execution.streams.run import Pass, initial_state
from lazyset.features import Feature, Features
from lazyset.formatting import Format
from lazyset.plan.explain import explain
from lazyset.plan.nodes import Node, Project, PythonFilter, PythonMap, sources
from lazyset.plan.optimize import optimize_stream
from lazyset.plan.steps import Call, Expression, Outputs
from lazyset.plan.stream_nodes import EditColumns


class IterableDataset(View):
    """Rows in order, read as they are wanted. Get one from `load_dataset(streaming=True)` or `to_iterable_dataset`."""

    def _start(self, plan: Node, info: DatasetInfo | None, split: Any, format: Format | None = None) -> None:
        super()._start(plan, info, split, format)
        self._epoch = 0
        self._loaded: State | None = None
        self._delivery: Delivery | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_delivery": None}

    def __repr__(self) -> str:
        names = self.column_names
        shown = "Unknown" if names is None else names
        return f"IterableDataset({{\n    features: {shown},\n    num_shards: {self.num_shards}\n}})"

    @cached_property
    def _peeked(self) -> Peeked:
        return peek(self._plan) if self._plan.provisional else Peeked(list(self._plan.columns), self._plan.features)

    @cached_property
    def features(self) -> Features | None:
        """After a `map`, those of the first rows, found with copies of the functions, or else None."""
        return None if self._peeked.features is None else self._peeked.features.copy()

    @property
    def column_names(self) -> list[str] | None:
        return None if self._peeked.names is None else list(self._peeked.names)

    @property
    def num_columns(self) -> int | None:
        return None if self._peeked.names is None else len(self._peeked.names)

    @property
    def num_shards(self) -> int:
        return min(source.num_shards for source in sources(self._plan))

    n_shards = num_shards

    @property
    def epoch(self) -> int:
        return self._epoch

    def explain(self) -> str:
        return explain(optimize_stream(self._plan))

    def __iter__(self) -> Iterator[Any]:
        delivery, chunks = self._begin()
        return delivery.rows(chunks, self._format.chunk_rows)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        """Batches in order."""
        size = at_least(1, "batch_size", batch_size)
        delivery, chunks = self._begin()
        groups = (group for group in grouped(chunks, size) if group.length == size or not drop_last_batch)
        return delivery.whole(groups, self._format.chunk_batch)

    def set_epoch(self, epoch: int) -> None:
        """A loaded state lasts only if it is from this epoch."""
        if (epoch := at_least(0, "epoch", epoch)) != self._epoch:
            self._epoch, self._loaded, self._delivery = epoch, None, None

    def state_dict(self) -> State:
        """Where the latest pass is: just after the last row that it delivered. It is JSON, and holds no rows."""
        position = self._delivery.state if self._delivery else self._loaded or initial_state(self._plan)
        return saved_state.save(self._plan, self._epoch, position)

    def load_state_dict(self, state_dict: State) -> None:
        """Make the next pass, and only that one, begin where the state was taken."""
        self._epoch, self._loaded = saved_state.load(self._plan, state_dict)
        self._delivery = None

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
    ) -> Self:
        """Add or replace columns with what `function` returns, on every pass. Its objects arrive as they are."""
        flags = {"with_indices": with_indices, "batched": batched, "drop_last_batch": drop_last_batch}
        call = self._signed(self._call("map", function, input_columns, fn_kwargs, batch_size, **flags))
        self._require(removed := names_of(remove_columns))
        declared = None if features is None else Features(features).copy()
        return self._derive(PythonMap(self._plan, call, Outputs(removed, declared)))

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        input_columns: str | Iterable[str] | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """The rows for which a function, a Polars expression or SQL text is true."""
        flags = {"with_indices": with_indices, "batched": batched}
        if engines.is_expression(function):
            return self._filter_by_expression(function, None, **flags, input_columns=input_columns, fn_kwargs=fn_kwargs)
        call = self._signed(self._call("filter", function, input_columns, fn_kwargs, batch_size, **flags))
        return self._derive(PythonFilter(self._plan, call))

    def cast(self, features: Mapping[str, Feature]) -> Self:
        """Every column as its feature in `features`, in that order."""
        if self._plan.provisional:
            return self.with_format().map(features=features)._formatted(self._format)
        self._require(features)
        if absent := [name for name in self._plan.columns if name not in features]:
            raise ColumnError(f"cast needs a feature for every column, but got none for {absent}. Or use cast_column.")
        return self._derive(Project.keeping(self._cast_node(features), list(features)))

    def cast_column(self, column: str, feature: Feature) -> Self:
        self._require([column])
        return self._derive(self._cast_node({column: feature}))

    def with_format(self, type: str | None = None) -> Self:
        return self._formatted(Format.named(type, {}, None, False))

    def _formatted(self, format: Format) -> Self:
        return self._of(self._plan, self._info, self._split, format)

    def _begin(self) -> tuple[Delivery, Iterator[Chunk]]:
        position, self._loaded = self._loaded or initial_state(self._plan), None
        self._delivery = Delivery(position)
        return self._delivery, Pass(self._epoch).chunks(optimize_stream(self._plan), position)

    def _signed(self, call: Call) -> Call:
        self._require(call.input_columns or ())
        return replace(call, identity=signature_of(call.function, call.kwargs))

    def _require(self, names: Iterable[str]) -> None:
        if not self._plan.provisional:
            require_columns(names, self._plan.columns)

    def _edit_columns(self, edit: EditColumns, fingerprint: str | None) -> Self:
        return self._derive(edit) if self._plan.provisional else super()._edit_columns(edit, fingerprint)

    def _final_features(self) -> Features:
        if self._peeked.features is None:
            raise SchemaError("This needs the stream's types, which its map does not tell. Pass features= to the map.")
        return self._peeked.features

    def _bind(self, native: object, name: str | None, *, predicate: bool = False) -> Expression:
        expression = super()._bind(native, name, predicate=predicate)
        if not expression.row_wise:
            raise QueryError(
                f"{expression.text} needs a whole column, and a stream holds only some rows at a time. "
                "Load without streaming=True, or compute that value first."
            )
        return expression
