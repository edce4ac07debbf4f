"""What a stream is, reading it, and saving its position."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from lazyset.api.arguments import at_least, users_level
from lazyset.api.view import View
from lazyset.errors import DataWarning, SchemaError, require_columns
from lazyset.features import Features
from lazyset.formatting import Format
from lazyset.metadata.info import DatasetInfo
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Slice, WindowShuffle
from lazyset.streaming.batch import State
from lazyset.streaming.expressions import explain_stream
from lazyset.streaming.groups import grouped
from lazyset.streaming.partitioning import count_shards, is_endless, without_splits
from lazyset.streaming.passes import Passes
from lazyset.streaming.preview import PreviewedColumns, carried, preview_columns
from lazyset.streaming.stream_source import as_query_input


class Streamed(View):
    _is_resolved = False
    """Whether a generator may be started to learn the columns."""

    def _start(self, plan: Node, info: DatasetInfo | None, split: Any, format: Format | None = None) -> None:
        super()._start(plan, info, split, format)
        self._passes = Passes(plan)

    def __copy__(self) -> Self:
        twin = self._formatted(self._format)
        twin._passes = copy.copy(self._passes)
        return twin

    def __repr__(self) -> str:
        names = self.column_names
        shown = "Unknown" if names is None else names
        return f"IterableDataset({{\n    features: {shown},\n    num_shards: {self.num_shards}\n}})"

    @cached_property
    def _previewed(self) -> PreviewedColumns:
        return (
            preview_columns(self._plan, generators=self._is_resolved)
            if self._plan.provisional
            else PreviewedColumns(list(self._plan.columns), self._plan.features)
        )

    @property
    def features(self) -> Features | None:
        """Returns a copy of the columns and their types, or None if they are not known.

        After a `map` they are those of the first rows, which are read once, with copies of the functions. No generator
        is started for this. Opaque functions run in a child process, which may not write or connect.
        """
        return None if self._previewed.features is None else self._previewed.features.copy()

    @property
    def column_names(self) -> list[str] | None:
        """Returns the names of the columns, or None if they are not known. They are found as `features` are."""
        return None if self._previewed.names is None else list(self._previewed.names)

    @property
    def num_columns(self) -> int | None:
        """Returns the number of columns, or None if they are not known. They are found as `features` are."""
        return None if self._previewed.names is None else len(self._previewed.names)

    @property
    def num_shards(self) -> int:
        """Returns how many shards, such as files, can be read independently. A split by rank does not lower it."""
        return count_shards(without_splits(self._plan))

    n_shards = num_shards

    @property
    def epoch(self) -> int:
        """Returns what `set_epoch` was last given, at first 0."""
        return self._passes.epoch

    def explain(self) -> str:
        """Returns the optimised plan, last step first, with who runs each step. Nothing is run."""
        return explain_stream(self._plan)

    def __iter__(self) -> Iterator[Any]:
        """Returns a pass over the rows, or in a DataLoader worker over that worker's share."""
        delivery, batches = self._passes.begin()
        return delivery.rows(batches, self._format.stream_rows)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        """Returns a pass in batches of `batch_size` rows, in order. Each is read when it is wanted.

        >>> list(stream.iter(4))
        [{'id': [0, 1, 2, 3]}, {'id': [4, 5]}]
        """
        size = at_least(1, "batch_size", batch_size)
        delivery, batches = self._passes.begin()
        groups = (group for group in grouped(batches, size) if group.length == size or not drop_last_batch)
        return delivery.whole(groups, self._format.stream_batch)

    def __getitem__(self, column_name: str) -> "IterableColumn":
        """Returns a column, which is read when it is iterated."""
        if not isinstance(column_name, str):
            raise TypeError(f"A stream is indexed by column name, not by {column_name!r}. For rows, use skip and take.")
        self._require([column_name])
        return IterableColumn(self, column_name)

    def set_epoch(self, epoch: int) -> None:
        """Makes shuffles draw this epoch's order, in place, and in persistent DataLoader workers too.

        A state that has been loaded is dropped if this changes the epoch.
        """
        if at_least(0, "epoch", epoch) and _slices_a_shuffle(self._plan):
            warnings.warn(
                "take and skip come after a shuffle here, so each epoch has other rows, and rows that were held out "
                "come back. Hold them out first, as in stream.skip(n).shuffle(seed).",
                DataWarning,
                stacklevel=users_level(),
            )
        self._passes.set_epoch(int(epoch))

    def state_dict(self) -> State:
        """Returns the position just after the last row that the latest pass delivered, as small JSON without rows.

        >>> first = next(iter(stream))
        >>> stream.load_state_dict(stream.state_dict())
        >>> next(iter(stream))
        {'id': 1}
        """
        return self._passes.save()

    def load_state_dict(self, state_dict: State | list[State], *, strict: bool = True) -> None:
        """Makes passes begin where the state was taken, until one reaches its end. They seek if the format allows.

        Given a list with the state of every old rank, this rank takes its share of the rows that they had left. Without
        `strict`, the code of its functions and the values that they capture may have changed.
        """
        self._passes.load(state_dict, strict)

    def with_format(self, type: str | None = None) -> Self:
        """Returns the same rows, given in a format such as `"numpy"` or `"torch"`, or with None as Python values.

        They are converted as they are read. Later functions get that format too.
        """
        formatted = self._formatted(Format.named(type, {}, None, False))
        if self._passes.is_resuming:
            formatted._passes = copy.copy(self._passes)
        return formatted

    def _derive(self, plan: Node, fingerprint: str | None = None, renamed: Mapping[str, str] | None = None) -> Self:
        if self._passes.is_resuming:
            message = "A loaded state does not pass to a stream derived from this one. Load it after the last step."
            warnings.warn(message, stacklevel=users_level())
        derived = super()._derive(plan, fingerprint, renamed)
        derived._is_resolved = self._is_resolved
        if "_sampled" in vars(self) and plan.children == (self._plan,) and (known := carried(plan, self._sampled)):
            derived._sampled = known  # Or each expression in a chain would read through all the steps before it.
            if self._is_resolved:
                derived._previewed = known
        return derived

    def _formatted(self, format: Format) -> Self:
        formatted = self._of(self._plan, self._info, self._split, format)
        if self._is_resolved:
            formatted._previewed = formatted._sampled = self._previewed
            formatted._is_resolved = True
        return formatted

    def _require(self, names: Iterable[str]) -> None:
        if not self._plan.provisional:
            require_columns(names, self._plan.columns)

    def _as_query_input(self) -> Node:
        return as_query_input(self._plan, self._final_features(), self.epoch)

    @cached_property
    def _sampled(self) -> PreviewedColumns:
        """Returns the columns for a step that cannot do without them, and so may start a generator to see them."""
        return self._previewed if self._previewed.names is not None else preview_columns(self._plan, generators=True)

    def _final_features(self) -> Features:
        if self._sampled.features is None:
            raise SchemaError(
                "This needs the stream's types, which its first rows do not tell. "
                "Pass features= to its last map, or to from_generator."
            )
        return self._sampled.features

    def _resolve_features(self) -> Self:
        """Returns a copy with `features` known, if its first rows tell them. Programs for `datasets` call this."""
        resolved = copy.copy(self)
        resolved._previewed = resolved._sampled = self._sampled
        resolved._is_resolved = True
        return resolved

    def _head(self, n: int = 5) -> Any:
        return next(self._of(self._plan).iter(n), {})


class IterableColumn:
    """A column's values, read anew each time. Index it by a field's name to go into a struct."""

    def __init__(self, source: "Streamed | IterableColumn", column_name: str) -> None:
        self.source, self.column_name = source, column_name

    def __iter__(self) -> Iterator[Any]:
        rows: Iterable[Any] = self.source
        if isinstance(stream := self.source, Streamed) and not stream._passes.is_resuming:
            narrowed = stream.select_columns([self.column_name])
            narrowed.set_epoch(stream.epoch)
            rows = iter(narrowed)
            stream._passes.failures = narrowed._passes.failures
        return (row if row is None else row[self.column_name] for row in rows)

    def __getitem__(self, column_name: str) -> "IterableColumn":
        if not isinstance(column_name, str):
            raise TypeError(f"A stream's column is indexed by field name, not by {column_name!r}. Iterate over it.")
        return IterableColumn(self, column_name)


def _slices_a_shuffle(plan: Node) -> bool:
    slices = (node for node in walk(plan) if isinstance(node, Slice) and not is_endless(node.child))
    return any(isinstance(inner, WindowShuffle) for node in slices for inner in walk(node))
