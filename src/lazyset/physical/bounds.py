"""Checking row numbers against a plan whose length may take work to find."""

import numpy as np

from lazyset.physical.reader import access
from lazyset.physical.results import known_length
from lazyset.plan.node import Node
from lazyset.plan.positions import ENDLESS, Positions, as_array, highest


def checked_rows(plan: Node, rows: Positions) -> Positions:
    """Returns the rows, with negative numbers counted from the end. One that does not exist is an `IndexError`."""
    if isinstance(rows, range) and not rows:
        return range(0)
    if not isinstance(rows, range) and not len(rows):
        return rows
    known = known_length(plan)
    if (
        known and not isinstance(rows, range) and rows.view(np.uint64).max() < known
    ):  # Unsigned, a negative one is huge.
        return rows
    first, last = (min(rows[0], rows[-1]) if isinstance(rows, range) else int(rows.min())), highest(rows)
    length = access.count(plan, ENDLESS if first < 0 else min(last + 1, ENDLESS))
    if last >= length or first < -length:
        raise IndexError(f"There is no row {last if last >= length else first}: the dataset has {length} rows.")
    if first >= 0:
        return rows
    rows = as_array(rows)
    return np.where(rows < 0, rows + length, rows)


def sliced_rows(plan: Node, key: slice) -> range:
    from_the_start = key.stop is not None and all(part is None or part >= 0 for part in (key.start, key.stop, key.step))
    return range(access.count(plan, min(key.stop, ENDLESS) if from_the_start else ENDLESS))[key]
