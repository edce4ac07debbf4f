"""What can be told of a dataset or a stream at once, without running its plan."""

import time
from dataclasses import dataclass

import pyarrow as pa

from lazyset.display.cells import is_histogram
from lazyset.display.text import counted, one_line
from lazyset.features import Features
from lazyset.features.arrays import concat_tables
from lazyset.physical.preview import first_rows
from lazyset.physical.results import is_pending, known_length, with_present_types
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Gather, Project, Slice, sources
from lazyset.plan.optimize import optimize
from lazyset.streaming.partitioning import count_shards, without_splits
from lazyset.streaming.preview import Obstacle, sample

ROWS = 10
ROWS_IF_ALL = 25
"""A dataset this short is shown whole."""
COLUMNS = 30
_MOST_ROWS = 1000
_DESCRIBED_COLUMNS = 100
_MOST_BYTES_COUNTED = 48 << 20
_SECONDS = 0.25
_FEW_ROWS, _SECONDS_FOR_A_FEW = 3, 1.5

_READ_THEM = "`.head().cache()` reads them."
_OBSTACLES = {
    Obstacle.GENERATOR: f"The rows come from a generator, which a view does not run. {_READ_THEM}",
    Obstacle.FUNCTION: f"The rows need a function that may have side effects, which a view does not run. {_READ_THEM}",
    Obstacle.WORK: f"The first rows take more work than a view does. {_READ_THEM}",
}


@dataclass(frozen=True)
class Preview:
    kind: str
    features: Features
    size: str
    rows: pa.Table | None = None
    """The rows have at least the first `COLUMNS` columns."""
    note: str = ""
    """A remark under the table, with code between backticks."""
    error: str = ""
    all_columns: bool = True
    """Whether the columns are final. A function that has not run may add or remove some."""
    first_row: int = 0
    full: bool = False
    """Whether to show every column, and every value whole."""


def rows_shown(asked_for: int | None) -> int:
    """Returns how many rows a view has room for, given what `head` asked for."""
    return min(max(asked_for or 0, ROWS), _MOST_ROWS)


def is_description(features: Features) -> bool:
    return any(map(is_histogram, features.values()))


def of_rows(kind: str, rows: pa.Table, features: Features, first_row: int, length: int | None) -> Preview:
    """Returns the preview of rows that have been read. `length` is that of the whole, if it is known."""
    of_all = "" if length is None else f" of {counted(length, 'row')}"
    if not rows.num_rows:
        note = f"No rows from {first_row:,} on." if first_row else "No rows."
    else:
        last = first_row + rows.num_rows - 1
        which = f"Row {last:,}" if last == first_row else f"Rows {first_row:,} to {last:,}"
        note = "" if rows.num_rows == length else f"{which}{of_all}."
    return Preview(kind, features, _length(length), rows, note, first_row=first_row)


def of_dataset(plan: Node, most: int = ROWS, most_if_all: int = ROWS_IF_ALL, *, asked: bool = False) -> Preview:
    """Returns the first rows. If so many were `asked` for, they are not cut short for being slow to read."""
    if is_description(plan.features):
        most = max(most, _DESCRIBED_COLUMNS)
    try:
        rows, length = _first_rows(shown := _narrowed(plan), most, asked)
        if rows is not None and length is not None and most < length <= most_if_all:
            rows = _first_rows(shown, length, asked)[0] or rows
    except Exception as error:
        return Preview("Dataset", plan.features, _length(known_length(plan)), error=one_line(error))
    if rows is None:
        note = "The rows are not computed yet. `.head().cache()` computes the first ones, and `.cache()` all."
    elif length is None:
        note = f"First {counted(rows.num_rows, 'row')}. `len()` counts them all."
    else:
        note = "" if rows.num_rows == length else f"First {rows.num_rows} of {counted(length, 'row')}."
    return Preview("Dataset", with_present_types(plan).features, _length(length), rows, note)


def of_stream(plan: Node, epoch: int, most: int = ROWS) -> Preview:
    found = sample(_narrowed(plan, optimized=False), most, epoch)
    features = found.features if found.features is not None and plan.provisional else plan.features
    if found.rows is None:
        note = _OBSTACLES[found.obstacle] if found.obstacle else ""
    elif not found.rows.num_rows:
        note = "The stream has no rows."
    elif found.reordered:
        note = f"A sample of {counted(found.rows.num_rows, 'row')}, taken without the shuffle or the split by rank."
    else:
        note = f"{'All' if found.whole else 'First'} {counted(found.rows.num_rows, 'row')}."
    return Preview(
        "IterableDataset",
        features,
        counted(count_shards(without_splits(plan)), "shard"),
        found.rows,
        note,
        one_line(found.error) if found.error else "",
        all_columns=not plan.provisional or bool(found.rows),
    )


def _first_rows(plan: Node, most: int, asked: bool) -> tuple[pa.Table | None, int | None]:
    inputs, known = sources(plan), known_length(plan)
    if known is None and sum((each.num_rows or 0) * each.row_bytes for each in inputs) > _MOST_BYTES_COUNTED:
        # Counting would take all of the time allowed, and still not finish.
        few = max(most, ROWS_IF_ALL)
        rows, length = first_rows(Slice(plan, 0, few + 1), most)
        return rows, length if length is not None and length <= few else known_length(plan)
    may_be_slow = not asked and any(each.medium in ("disk", "network") for each in inputs)
    if known and not is_pending(plan) and may_be_slow and any(isinstance(node, Gather) for node in walk(plan)):
        return _scattered_rows(plan, min(most, known)), known
    return first_rows(plan, most)


def _scattered_rows(plan: Node, most: int) -> pa.Table:
    """Returns the first rows of a shuffled plan, or fewer if they are slow: each may cost a whole row group."""
    tables, start = [], time.monotonic()
    for row in range(most):
        if time.monotonic() - start > (_SECONDS_FOR_A_FEW if row < _FEW_ROWS else _SECONDS):
            break
        tables.append(first_rows(Slice(plan, row, row + 1), 1)[0])
    return concat_tables(tables)


def _narrowed(plan: Node, *, optimized: bool = True) -> Node:
    """Returns the plan without the columns that will not be shown, so that they are not read."""
    if plan.provisional or len(plan.columns) <= COLUMNS:
        return plan
    narrow = Project.keeping(plan, plan.columns[:COLUMNS])
    return optimize(narrow) if optimized else narrow


def _length(rows: int | None) -> str:
    return "rows not counted yet" if rows is None else counted(rows, "row")
