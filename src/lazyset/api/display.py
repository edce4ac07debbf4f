"""How IPython shows datasets, streams and their dicts. Unlike `repr`, it finishes no deferred work.

IPython takes the first class that has `_repr_pretty_` or `__repr__`, so these come first among a class's bases.
"""

from itertools import islice
from textwrap import indent
from typing import Any

from lazyset.display import preview
from lazyset.display.page import page, splits_page
from lazyset.physical.results import known_length
from lazyset.plan.node import Node
from lazyset.streaming.partitioning import count_shards, without_splits
from lazyset.streaming.passes import Passes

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

    def _repr_html_(self) -> str:
        return page(preview.of_dataset(self._plan))

    def _plain_text(self) -> str:
        length = "Unknown until len() counts them" if (known := known_length(self._plan)) is None else known
        return f"Dataset({{\n    features: {list(self._plan.columns)},\n    num_rows: {length}\n}})"

    def _preview(self, rows: int) -> preview.Preview:
        return preview.of_dataset(self._plan, rows, rows)


class StreamDisplay(_Shown):
    _plan: Node
    _passes: Passes

    def _repr_html_(self) -> str:
        return page(self._preview(preview.ROWS))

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
