"""`show`, and how IPython shows datasets, streams and their dicts. Unlike `repr`, that finishes no deferred work.

IPython takes the first class that has `_repr_pretty_` or `__repr__`, so these come first among a class's bases.
"""

from itertools import islice
from textwrap import indent
from typing import TYPE_CHECKING, Any, cast

from lazyset.api.arguments import at_least
from lazyset.display import preview, printing
from lazyset.display.page import page, splits_page
from lazyset.physical.preview import rows_at
from lazyset.physical.reader import access
from lazyset.physical.results import is_pending, known_length
from lazyset.plan.node import Node
from lazyset.streaming.partitioning import count_shards, without_splits
from lazyset.streaming.passes import Passes

if TYPE_CHECKING:
    from lazyset.api.stream import IterableDataset

_SPLITS = 6
_ROWS_OF_A_SPLIT = 5


class _Shown:
    def _plain_text(self) -> str:
        raise NotImplementedError

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        for number, line in enumerate(self._plain_text().split("\n")):
            if number:
                printer.break_()
            printer.text(line)


class DatasetDisplay(_Shown):
    _plan: Node
    _rows_asked_for: int | None

    def show(self, n: int | None = None, *, offset: int = 0, full: bool = False) -> None:
        """Prints `n` rows from `offset` on, in a terminal or a notebook. With `full`, no value is cut.

        `n` defaults to what `head` asked for, or else to 10. It does all the work that those rows take.

        >>> ds.show(1, offset=2, full=True)
        Row 2
          id    2
          text  a fox
          lang  de
        (Row 2 of 3 rows.)
        """
        start, count = _wanted_rows(n, offset, self._rows_asked_for)
        rows = range(start, access.count(self._plan, start + count)) or range(0)
        table, features = rows_at(self._plan, rows)
        printing.show(preview.of_rows("Dataset", table, features, start, known_length(self._plan)), full=full)

    def __str__(self) -> str:
        return self._description_text() if preview.is_description(self._plan.features) else repr(self)

    def _repr_html_(self) -> str:
        most = preview.rows_shown(self._rows_asked_for)
        return page(preview.of_dataset(self._plan, most, asked=most > preview.ROWS))

    def _description_text(self) -> str:
        return printing.description_text(*rows_at(self._plan, range(access.count(self._plan))))

    def _plain_text(self) -> str:
        if preview.is_description(self._plan.features) and not is_pending(self._plan):
            return self._description_text()
        length = "Unknown until len() counts them" if (known := known_length(self._plan)) is None else known
        return f"Dataset({{\n    features: {list(self._plan.columns)},\n    num_rows: {length}\n}})"

    def _preview(self, rows: int) -> preview.Preview:
        return preview.of_dataset(self._plan, rows, rows)


class StreamDisplay(_Shown):
    _plan: Node
    _passes: Passes
    _rows_asked_for: int | None

    def show(self, n: int | None = None, *, offset: int = 0, full: bool = False) -> None:
        """Prints `n` rows from `offset` on, in a terminal or a notebook. With `full`, no value is cut.

        `n` defaults to what `head` asked for, or else to 10. The stream is read from its start, in a separate pass
        that leaves its state as it was.
        """
        start, count = _wanted_rows(n, offset, self._rows_asked_for)
        table, features = cast("IterableDataset", self).skip(start).take(count)._one_table()
        printing.show(preview.of_rows("IterableDataset", table, features, start, None), full=full)

    def _repr_html_(self) -> str:
        return page(self._preview(preview.rows_shown(self._rows_asked_for)))

    def _plain_text(self) -> str:
        names = "Unknown" if self._plan.provisional else list(self._plan.columns)
        shards = count_shards(without_splits(self._plan))
        return f"IterableDataset({{\n    features: {names},\n    num_shards: {shards}\n}})"

    def _preview(self, rows: int) -> preview.Preview:
        return preview.of_stream(self._plan, self._passes.epoch, rows)


class SplitsDisplay(_Shown, dict[str, Any]):
    def _repr_html_(self) -> str:
        views = ((name, view) for name, view in self.items() if isinstance(view, DatasetDisplay | StreamDisplay))
        previews = ((str(name), view._preview(_ROWS_OF_A_SPLIT)) for name, view in islice(views, _SPLITS))
        return splits_page(type(self).__name__, list(map(str, self)), previews)

    def _plain_text(self) -> str:
        texts = {name: view._plain_text() if isinstance(view, _Shown) else repr(view) for name, view in self.items()}
        splits = "\n".join(f"{name}: {text}" for name, text in texts.items())
        return f"{type(self).__name__}({{\n{indent(splits, '    ')}\n}})"


def _wanted_rows(n: int | None, offset: int, asked_for: int | None) -> tuple[int, int]:
    """Returns the first row to show, and how many."""
    default = preview.ROWS if asked_for is None else asked_for
    return at_least(0, "offset", offset), default if n is None else at_least(0, "n", n)
