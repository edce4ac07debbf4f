"""What both dicts of splits have. A method applies the dataset's method of the same name to each split."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from textwrap import indent
from typing import Any, Self

from lazyset.api import recipes
from lazyset.api.queries import run_sql
from lazyset.classes import classes
from lazyset.features import Feature
from lazyset.udf.calling import is_async

Names = str | list[str]


class Splits(dict[str, Any]):
    """A dict whose values are datasets or streams."""

    def __missing__(self, key: object) -> Any:
        example = f", as in dataset[{next(iter(self))!r}][{key!r}]" if self else ""
        raise KeyError(f"There is no split {key!r}. Choose one of {list(self)} first{example}.")

    def __repr__(self) -> str:
        splits = "\n".join(f"{name}: {dataset!r}" for name, dataset in self.items())
        return f"{type(self).__name__}({{\n{indent(splits, '    ')}\n}})"

    def _checked(self) -> Iterator[tuple[str, Any]]:
        for name, dataset in self.items():
            if not hasattr(dataset, "with_format"):
                raise TypeError(f"The split {name!r} is a {type(dataset).__name__}. Make a dataset of it first.")
            yield name, dataset

    def _each(self, method: str, /, *args: Any, **kwargs: Any) -> Self:
        return self._map_splits(lambda _, dataset: getattr(dataset, method)(*args, **kwargs))

    def _map_splits(self, derive: Callable[[str, Any], Any]) -> Self:
        return type(self)({name: derive(name, dataset) for name, dataset in self._checked()})

    def _by_split(self, argument: str, values: Mapping[str, Any] | None) -> Mapping[str, Any]:
        """Returns an argument's value for each split. If the argument was not given, each split has None."""
        if values is None:
            return dict.fromkeys(self)
        if absent := [name for name in self if name not in values]:
            raise KeyError(f"There is no {argument} for the split {absent[0]!r}. Give one for each split.")
        return values

    @property
    def column_names(self) -> dict[str, Any]:
        """The names of each split's columns."""
        return {name: dataset.column_names for name, dataset in self._checked()}

    @property
    def num_columns(self) -> dict[str, Any]:
        """The number of columns in each split."""
        return {name: dataset.num_columns for name, dataset in self._checked()}

    def sql(self, query: str, params: Any = None, **other_tables: Any) -> Any:
        """Returns the result of a DuckDB `SELECT`, in which each split is a table. It runs as `Dataset.sql` does.

        >>> splits.sql("select test.id from train join test using (text)")[:]
        {'id': [2]}
        """
        if taken := [name for name in other_tables if name in self]:
            raise ValueError(f"{taken[0]!r} is the name of a split. Give the other table another.")
        return run_sql(query, params, {**self, **other_tables})

    def leakage(self, column: str) -> Any:
        """Returns a row for each value that is in more than one split, with those `splits` and its `counts` in them.

        Values come as they first appear. It reads only this column, and counts each split's values now.

        >>> splits.leakage("text")[0]
        {'text': 'a fox', 'splits': ['train', 'test'], 'counts': [1, 1]}
        """
        return recipes.leakage(self, column)

    def errors(self) -> Any:
        """Returns a `DatasetDict` with the result of `errors` on each split."""
        return classes.DatasetDict({name: dataset.errors() for name, dataset in self._checked()})

    def cast(self, features: Mapping[str, Feature]) -> Self:
        """Returns each split with every column cast to its feature in `features`. Values are cast as they are read."""
        return self._each("cast", features)

    def cast_column(self, column: str, feature: Feature) -> Self:
        """Returns each split with one column cast to `feature`. Values are cast as they are read."""
        return self._each("cast_column", column, feature)

    def remove_columns(self, column_names: Names) -> Self:
        """Returns each split without these columns. Nothing is read."""
        return self._each("remove_columns", column_names)

    def select_columns(self, column_names: Names) -> Self:
        """Returns each split with only these columns, in this order. Nothing is read."""
        return self._each("select_columns", column_names)

    def rename_column(self, original_column_name: str, new_column_name: str) -> Self:
        """Returns each split with one column under a new name. Nothing is read."""
        return self._each("rename_column", original_column_name, new_column_name)

    def rename_columns(self, column_mapping: Mapping[str, str]) -> Self:
        """Returns each split with columns under new names, all at once. Nothing is read."""
        return self._each("rename_columns", column_mapping)

    def with_columns(self, *expressions: Any, **named: Any) -> Self:
        """Returns each split with columns added or replaced by expressions. An aggregate sees only its own split."""
        return self._each("with_columns", *expressions, **named)

    def decode_labels(self, columns: Names | None = None) -> Self:
        """Returns the result of `Dataset.decode_labels` on each split."""
        return self._each("decode_labels", columns)

    def tokenize(self, tokenizer: Any, column: str, pair_column: str | None = None, **options: Any) -> Self:
        """Returns the result of `Dataset.tokenize` on each split."""
        return self._each("tokenize", tokenizer, column, pair_column, **options)

    def pack(self, column: Names, length: int) -> Self:
        """Returns the result of `Dataset.pack` on each split."""
        return self._each("pack", column, length)


def given_split(function: Callable[..., Any] | None, split: str) -> Callable[..., Any] | None:
    """Returns the function with the split's name as its last positional argument."""
    if function is None:
        return None
    return partial(_awaited_with_split if is_async(function) else _with_split, function, split)


def _with_split(function: Callable[..., Any], split: str, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, split, **kwargs)


async def _awaited_with_split(function: Callable[..., Any], split: str, /, *args: Any, **kwargs: Any) -> Any:
    return await function(*args, split, **kwargs)
