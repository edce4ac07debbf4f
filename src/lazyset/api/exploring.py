"""`explore`, for datasets, streams and dicts of splits."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from lazyset.api.arguments import at_least, users_level
from lazyset.extras import require

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset
    from lazyset.api.dicts import DatasetDict
    from lazyset.api.stream import IterableDataset
    from lazyset.explorer.widget import Explorer

_MOST_PAGE_SIZE = 1000


class DatasetExploring:
    def explore(self, *, page_size: int = 20, name: str | None = None) -> "Explorer":
        """Returns a live view for a notebook, with pages, charts, search, a SQL filter and sorting.

        Its `dataset` is the current selection, and its `code` the calls that make that from the variable `name`, which
        is found if it is not given. Once it is shown, its charts read their columns, which finishes deferred work.
        It needs the `explore` extra.

        >>> ds.explore().code
        'ds'
        """
        dataset, size = cast("Dataset", self), _checked(page_size)
        return _explorer(dataset, {"": (dataset, name or _variable_of(self, "ds"))}, size)


class StreamExploring:
    def explore(self, n: int = 10_000, *, page_size: int = 20, name: str | None = None) -> "Explorer":
        """Returns the live view of `Dataset.explore` over the first `n` rows, which are read now.

        >>> stream.explore(4).code
        'stream.take(4).cache()'
        """
        size, n = _checked(page_size), at_least(0, "n", n)
        dataset = cast("IterableDataset", self).take(n).cache()
        return _explorer(dataset, {"": (dataset, f"{name or _variable_of(self, 'stream')}.take({n}).cache()")}, size)


class SplitsExploring:
    def explore(self, *, page_size: int = 20, name: str | None = None) -> "Explorer":
        """Returns the live view of `Dataset.explore`, with a choice of split. Only a chosen split is read in full.

        >>> splits.explore().code
        "splits['train']"
        """
        splits, size = cast("DatasetDict", self), _checked(page_size)
        if not splits:
            raise ValueError("There are no splits to explore.")
        name = name or _variable_of(self, "splits")
        origins = {str(split): (dataset, f"{name}[{str(split)!r}]") for split, dataset in splits._checked()}
        return _explorer(splits, origins, size)


def _checked(page_size: int) -> int:
    """Returns the page size. It and the extra are checked before any row is read."""
    require("anywidget", "explore")
    if (size := at_least(1, "page_size", page_size)) > _MOST_PAGE_SIZE:
        raise ValueError(f"page_size must be at most {_MOST_PAGE_SIZE}, not {size}.")
    return size


def _explorer(shown: Any, datasets: Mapping[str, tuple["Dataset", str]], page_size: int) -> "Explorer":
    from lazyset.explorer.selection import Origin
    from lazyset.explorer.widget import Explorer

    origins = {split: Origin(*each) for split, each in datasets.items()}
    return Explorer(origins, page_size, shown._repr_html_(), shown._plain_text())


def _variable_of(value: object, default: str) -> str:
    """Returns the name that the caller of `explore` has for a value. IPython's own, such as `_3`, do not count."""
    caller = sys._getframe(users_level() - 1)
    variables = [*caller.f_locals.items(), *caller.f_globals.items()]
    return next((name for name, each in variables if each is value and name.isidentifier() and name[0] != "_"), default)
