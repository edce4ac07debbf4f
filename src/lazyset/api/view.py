"""What a dataset and a stream share: a plan, a format, and the verbs that mean the same on both."""

import copy
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self

from lazyset import engines
from lazyset.api.arguments import at_least, call_site, names_of, users_level
from lazyset.errors import ColumnError, DataWarning, SchemaError, require_columns
from lazyset.features import ClassLabel, Feature, Features, Json, List
from lazyset.features.types import has_media, identical, leaves
from lazyset.formatting import Format
from lazyset.metadata.info import DatasetInfo, InfoField
from lazyset.metadata.splits import NamedSplit
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, EditColumns, Filter, Pack, Project, Slice, WithColumns
from lazyset.plan.steps import Call, Expression
from lazyset.udf.tokenizing import tokenizing_function


class View(ABC):
    """The base of `Dataset` and `IterableDataset`."""

    _plan: Node
    _format: Format
    _info: DatasetInfo
    _split: Any
    _features_in_info: Features | None = None
    _rows_asked_for: int | None = None
    """How many rows a notebook shows, after `head`."""

    @classmethod
    def _of(cls, plan: Node, info: DatasetInfo | None = None, split: Any = None, format: Format | None = None) -> Self:
        view = object.__new__(cls)
        view._start(plan, info, split, format)
        return view

    def _start(self, plan: Node, info: DatasetInfo | None, split: Any, format: Format | None = None) -> None:
        self._plan, self._split, self._format = plan, split, format or Format()
        self._info = copy.copy(info) if info else DatasetInfo()

    def _derive(self, plan: Node, fingerprint: str | None = None, renamed: Mapping[str, str] | None = None) -> Self:
        self._warn_of_edited_info()
        format = self._format
        if format.columns is not None:
            format = format.following(self._plan.columns, plan.columns, renamed)
        derived = self._of(plan, self._info, self._split, format)
        derived._rows_asked_for = self._rows_asked_for
        return derived

    def _warn_of_edited_info(self) -> None:
        if self._features_in_info is not None and self._info.features != self._features_in_info:
            self._features_in_info = None
            warnings.warn(
                "Editing info.features changes nothing here. Use cast or cast_column.", stacklevel=users_level()
            )

    @abstractmethod
    def _final_features(self) -> Features:
        """Returns the types that no later row can change, which an engine must know before it runs."""

    @abstractmethod
    def _as_query_input(self) -> Node:
        """Returns a plan that an engine can read, with final types."""

    @property
    @abstractmethod
    def features(self) -> Features | None:
        """The columns and their types."""

    @property
    def info(self) -> DatasetInfo:
        """The description, with a copy of `features`, whose cost it shares. To change a type, use `cast`."""
        self._warn_of_edited_info()
        if self._features_in_info is None:
            self._info.features, self._features_in_info = self.features, self.features
        return self._info

    @property
    def split(self) -> Any:
        """The name of the split that the rows were loaded as, or None."""
        return NamedSplit(self._split) if type(self._split) is str else self._split

    builder_name = InfoField()
    citation = InfoField()
    config_name = InfoField()
    dataset_size = InfoField()
    description = InfoField()
    download_checksums = InfoField()
    download_size = InfoField()
    homepage = InfoField()
    license = InfoField()
    size_in_bytes = InfoField()
    supervised_keys = InfoField()
    version = InfoField()

    def take(self, n: int) -> Self:
        """Returns the first `n` rows, or all if there are fewer. Nothing is read now.

        >>> ds.take(2)["id"]
        Column([0, 1])
        """
        return self._derive(Slice(self._plan, 0, at_least(0, "n", n)))

    def skip(self, n: int) -> Self:
        """Returns all rows but the first `n`, in order. Nothing is read now."""
        return self._derive(Slice(self._plan, at_least(0, "n", n), None))

    def select_columns(self, column_names: str | Iterable[str], new_fingerprint: str | None = None) -> Self:
        """Returns only these columns, in this order. The others are not read, unless an earlier step needs them.

        >>> ds.select_columns(["lang", "id"])[0]
        {'lang': 'en', 'id': 0}
        """
        return self._edit_columns(EditColumns(self._plan, keep=names_of(column_names)), new_fingerprint)

    def remove_columns(self, column_names: str | Iterable[str], new_fingerprint: str | None = None) -> Self:
        """Returns the rows without these columns. Those are not read, unless an earlier step needs them."""
        return self._edit_columns(EditColumns(self._plan, remove=names_of(column_names)), new_fingerprint)

    def rename_column(
        self, original_column_name: str, new_column_name: str, new_fingerprint: str | None = None
    ) -> Self:
        """Returns the rows with one column renamed, in the same position. Nothing is read or copied."""
        return self.rename_columns({original_column_name: new_column_name}, new_fingerprint)

    def rename_columns(self, column_mapping: Mapping[str, str], new_fingerprint: str | None = None) -> Self:
        """Returns the rows with columns renamed, all at once, so two may swap. Nothing is read or copied."""
        for name in column_mapping.values():
            if not isinstance(name, str) or not name:
                raise ValueError(f"A column's new name must be a string that is not empty, not {name!r}.")
        return self._edit_columns(EditColumns(self._plan, rename=dict(column_mapping)), new_fingerprint)

    def with_columns(self, *expressions: Any, **named: Any) -> Self:
        """Returns the rows with columns added or replaced by Polars expressions or SQL text.

        Each expression sees the columns as they were. All are checked now, which finishes a dataset's deferred
        functions, and computed when rows are read. On a stream, an expression may look at only one row at a time.

        >>> ds.with_columns(next=pl.col("id") + 1, lang="upper(lang)")[0]
        {'id': 0, 'text': 'a fox', 'lang': 'EN', 'next': 1}
        """
        bound = [self._bind(each, name) for name, each in named_expressions(expressions, named)]
        return self._derive(WithColumns(self._plan, tuple(bound)) if bound else self._plan)

    def decode_labels(self, columns: str | Iterable[str] | None = None) -> Self:
        """Returns the rows with each `ClassLabel` in these columns, or in all, as the text of its name.

        An unlabelled row gets None. Names are looked up when rows are read.

        >>> ds.class_encode_column("lang").decode_labels()["lang"]
        Column(['en', 'en', 'de'])
        """
        from lazyset.engines.polars import bind_class_names

        features = self._final_features()
        require_columns(names_of(columns), features)
        labelled = [name for name in features if any(isinstance(leaf, ClassLabel) for leaf in leaves(features[name]))]
        if others := [name for name in names_of(columns) if name not in labelled]:
            raise SchemaError(f"Column {others[0]!r} holds {features[others[0]]}, and no ClassLabel. Leave it out.")
        bound = tuple(bind_class_names(name, features) for name in (labelled if columns is None else names_of(columns)))
        return self._derive(WithColumns(self._plan, bound) if bound else self._plan)

    def tokenize(self, tokenizer: Any, column: str, pair_column: str | None = None, **options: Any) -> Self:
        """Returns the rows with what `tokenizer(row[column], row[pair_column], **options)` gives for each, in order.

        A column of messages goes through the chat template. It runs, and is cached, as a `map` of that function is.
        """
        names = [column] if pair_column is None else [column, pair_column]
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"tokenize takes the name of a column, and perhaps of a second, not {column!r}.")
        features = self._plan.features if self._plan.features.keys() >= set(names) else self._final_features()
        require_columns(names, features)
        is_chat = isinstance(lists := features[column], List) and isinstance(lists.feature, dict | Json)
        if is_chat and pair_column is not None:
            raise ValueError(f"Column {column!r} holds messages, which have no pair. Leave out pair_column.")
        plain: Any = self._of(self._plan, self._info, self._split)
        return self._derive(
            plain.map(tokenizing_function(tokenizer, options, is_chat=is_chat), input_columns=names)._plan
        )

    def _packed(self, column: str | Iterable[str], length: int, *, separately: bool) -> Self:
        if not (names := names_of(column)):
            raise ValueError("pack needs the name of a column of lists.")
        plan = self._plan
        if not plan.provisional:
            require_columns(names, plan.columns)
            for name in names:
                if not isinstance(feature := plan.features[name], List):
                    raise SchemaError(f"pack joins lists, but column {name!r} holds {feature}. Tokenize it first.")
            plan = Project.keeping(plan, names)
        return self._derive(Pack(plan, names, at_least(1, "length", length), separately))

    def _edit_columns(self, edit: EditColumns, fingerprint: str | None) -> Self:
        require_columns(edit.mentioned, self._plan.columns)
        return self._derive(Project(self._plan, edit.names_among(self._plan.columns)), fingerprint, edit.rename)

    def _require_new_column(self, name: str) -> None:
        if name in self._plan.columns:
            raise ColumnError(f"There is a column named {name!r} already. Remove it first, or choose another name.")

    def _require_every_column(self, features: Mapping[str, Feature]) -> None:
        require_columns(features, self._plan.columns)
        if absent := [name for name in self._plan.columns if name not in features]:
            raise ColumnError(f"cast needs a feature for every column, but got none for {absent}. Or use cast_column.")

    def _cast_node(self, features: Mapping[str, Feature]) -> Node:
        targets = Features(features).copy()
        if not self._plan.provisional:
            known = self._plan.features
            for name in targets.keys() & known.keys():
                _warn_of_moved_classes(name, known[name], targets[name])
            # Casting to an equal media feature still says that its paths may be followed.
            targets = Features(
                {
                    name: target
                    for name, target in targets.items()
                    if not identical(target, known.get(name, {})) or has_media(target)
                }
            )
        return Cast(self._plan, targets) if targets else self._plan

    def _bind(self, native: object, name: str | None, *, predicate: bool = False) -> Expression:
        return engines.language_of(native).bind(native, name, self._final_features(), predicate=predicate)

    def _filter_by_expression(self, native: object, fingerprint: str | None, **for_functions: object) -> Self:
        if given := [name for name, value in for_functions.items() if value]:
            raise ValueError(f"{given[0]} is for a function, and this filter is an expression. Leave it out.")
        predicate = self._bind(native, None, predicate=True)
        return self._derive(Filter(self._plan, (predicate,)), fingerprint)

    def _call(
        self,
        verb: Literal["map", "filter"],
        function: Callable[..., Any] | None,
        input_columns: str | Iterable[str] | None,
        fn_kwargs: Mapping[str, Any] | None,
        batch_size: int | None,
        **flags: Any,
    ) -> Call:
        if function is None:
            function = _unchanged if verb == "map" else _every_row
            input_columns = None
            flags["batched"] = flags["batched"] and verb == "map"
        if not callable(function):
            hint = " For an expression, use with_columns." if engines.is_expression(function) else ""
            raise TypeError(f"{verb} takes a function, not a {type(function).__name__}.{hint}")
        size = None if batch_size is None or batch_size <= 0 else at_least(1, "batch_size", batch_size)
        columns = None if input_columns is None else names_of(input_columns)
        presenter = self._format.presenter
        return Call(verb, function, presenter, call_site(), dict(fn_kwargs or {}), columns, batch_size=size, **flags)


def _warn_of_moved_classes(name: str, old: Feature, new: Feature) -> None:
    for before, after in zip(leaves(old), leaves(new), strict=False):
        if isinstance(before, ClassLabel) and isinstance(after, ClassLabel):
            pairs = zip(before.names, after.names, strict=False)
            if moved := next(((was, now) for was, now in pairs if was != now and was in after.names), None):
                warnings.warn(
                    f"A cast keeps the numbers in {name!r}, so rows of the class {moved[0]!r} become {moved[1]!r}. "
                    "To keep their names instead, use align_labels_with_mapping.",
                    DataWarning,
                    stacklevel=users_level(),
                )


def named_expressions(positional: Iterable[Any], named: Mapping[str, Any]) -> list[tuple[str | None, Any]]:
    """Returns each expression with its keyword, or with None. A list among the positional ones stands for its items."""
    groups = [item if isinstance(item, list | tuple) else [item] for item in positional]
    return [*((None, each) for group in groups for each in group), *named.items()]


def repetitions(num_times: int) -> int:
    """Returns how many times to repeat. As in `datasets`, a negative number means none."""
    return max(0, at_least(-sys.maxsize, "num_times", num_times))


def _unchanged(row: Any, *args: Any, **kwargs: Any) -> Any:
    return row


def _every_row(*args: Any, **kwargs: Any) -> bool:
    return True
