"""The charts over a dataset's columns.

Each column is read once for the bar that every row falls in, which takes a byte a row. A click counts those bytes.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lazyset.display.text import MOST_OF_A_NAME, cut, one_line, visible
from lazyset.errors import QueryError
from lazyset.explorer.axes import NULL, OTHER, Axis, Bar, axis_of, has_chart
from lazyset.explorer.spelling import nameable
from lazyset.features.arrays import Integers
from lazyset.physical.reader import access
from lazyset.physical.weights import column_bytes
from lazyset.progress import progress

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

_COMPUTED = "lazyset explorer"
_BATCH_ROWS = 1 << 20
_NARROW_BYTES = 32
_VALUES_SHOWN = 4


class _Chart(NamedTuple):
    axis: Axis
    bar_of_row: "Dataset"
    totals: Integers


class Charts:
    """The charts of one dataset. One thread may add to them while another counts."""

    def __init__(self, dataset: "Dataset", most_columns: int) -> None:
        self._dataset, self._columns = dataset.with_format(None), dataset.column_names[:most_columns]
        self._charts: dict[str, _Chart] = {}
        self._failures: dict[str, str] = {}
        self._tests: dict[str, Dataset] = {}

    def missing(self) -> list[str]:
        """Returns the columns whose charts are still to be added, the quick ones first. It finishes deferred work."""
        features = nameable(self._dataset.features)
        if not len(self._dataset):  # Counting also finishes a filter, which each column's query would run again.
            return []
        names = [name for name in self._columns if name in features and has_chart(features[name])]
        names = [name for name in names if name not in self._charts and name not in self._failures]
        return sorted(names, key=lambda name: column_bytes(self._dataset._plan, {name}) // _NARROW_BYTES)

    def add(self, column: str) -> None:
        try:
            axis = axis_of(self._dataset, column, self._dataset.features[column])
            bars = self._computed(axis.bar_of_row).cache()
        except (QueryError, OverflowError) as error:  # As for a date beyond what Python or DuckDB can spell.
            self._failures[column] = one_line(error, named=False)
            return
        totals = sum(np.bincount(_read(bars, rows), minlength=NULL + 1) for rows in _batches(len(bars)))
        self._charts[column] = _Chart(axis, bars, np.asarray(totals))

    def bar(self, column: str, number: int) -> Bar:
        return self._charts[column].axis.bars[number]

    def counted(self, conditions: Sequence[str], picks: Mapping[str, Mapping[int, Bar]]) -> dict[str, Any]:
        """Returns the number of rows that meet the conditions and are in the picked bars, and their charts."""
        charts, total = dict(self._charts), len(self._dataset)
        # Kept, so that a search is not run again for each click, and one that was stopped goes on where it was.
        tests = {each: self._tests[each] if each in self._tests else self._computed(each) for each in conditions}
        self._tests = tests
        count, counts = total, {name: chart.totals for name, chart in charts.items()}
        if conditions or picks:
            count, counts = _count(total, charts, [test.cache() for test in tests.values()], picks)
        columns = {name: _drawn(chart, counts[name], picks.get(name, {})) for name, chart in charts.items()}
        return {"count": count, "total": total, "columns": columns, "failures": dict(self._failures)}

    def _computed(self, expression: str) -> "Dataset":
        return self._dataset.with_columns(**{_COMPUTED: expression}).select_columns([_COMPUTED])


def _batches(length: int) -> list[range]:
    return [range(start, min(start + _BATCH_ROWS, length)) for start in range(0, length, _BATCH_ROWS)]


def _read(computed: "Dataset", rows: range) -> Any:
    column = access.fetch(computed._plan, [_COMPUTED], rows).column(0)
    return (column.fill_null(False) if column.null_count else column).to_numpy()


def _count(
    length: int, charts: Mapping[str, _Chart], tests: Sequence["Dataset"], picks: Mapping[str, Mapping[int, Bar]]
) -> tuple[int, dict[str, Integers]]:
    count, counts = 0, {name: np.zeros(NULL + 1, np.int64) for name in charts}
    with progress("Counting", length) as advance:
        for rows in _batches(length):
            bars = {name: _read(chart.bar_of_row, rows) for name, chart in charts.items()}
            masks = [_read(test, rows) for test in tests]
            masks += [np.logical_or.reduce([bars[name] == number for number in picks[name]]) for name in picks]
            kept = np.flatnonzero(np.logical_and.reduce(masks))
            count += len(kept)
            for name in charts:
                counts[name] += np.bincount(bars[name].take(kept), minlength=NULL + 1)
            advance(len(rows))
    return count, counts


def _drawn(chart: _Chart, counts: Integers, picked: Mapping[int, Bar]) -> dict[str, Any]:
    """Returns a chart as the browser draws it: each bar with its rows in the selection, and in the whole."""
    axis, totals = chart.axis, chart.totals
    present = [number for number in axis.bars if totals[number]]
    numbers, apart = [each for each in present if each < OTHER], [each for each in present if each >= OTHER]
    if axis.kind != "values":
        numbers = list(range(numbers[0], numbers[-1] + 1)) if numbers else []
    elif len(numbers) > _VALUES_SHOWN:
        # Values stay in their places while one of them is picked, so that a second can be added.
        commonest = sorted(numbers, key=lambda each: (each not in picked, -counts[each]))
        numbers = sorted(commonest[:_VALUES_SHOWN]) if picked else commonest[:_VALUES_SHOWN]

    def drawn(number: int) -> dict[str, Any]:
        bar = axis.bars[number]
        sizes = {"count": int(counts[number]), "total": int(totals[number]), "picked": number in picked}
        return {"bar": number, "label": visible(cut(bar.label, 2 * MOST_OF_A_NAME))} | sizes

    return {
        "kind": axis.kind,
        "bars": list(map(drawn, numbers)),
        "apart": list(map(drawn, apart)),
        "others": int(counts.sum() - counts[numbers + apart].sum()),
        "ends": [axis.bars[numbers[0]].start, axis.bars[numbers[-1]].stop] if numbers else [],
    }
