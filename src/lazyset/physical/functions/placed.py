"""The stored batches whose position among a run's rows is known."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from lazyset.store.batches import StoredBatch


class Placed:
    """Stored batches in the order of their rows. No row is in two of them."""

    def __init__(self) -> None:
        self.batches: list[StoredBatch] = []

    def add(self, batches: Iterable[StoredBatch]) -> None:
        """Adds the batches, except any that overlaps one that is already here."""
        for batch in batches:
            if next(self.gaps(batch.rows), None) == batch.rows:
                self.batches.insert(self._after(batch.rows.start), batch)

    def remove(self, batch: StoredBatch) -> None:
        del self.batches[self._after(batch.rows.start) - 1]

    def covering(self, row: int) -> StoredBatch | None:
        index = self._after(row) - 1
        return self.batches[index] if index >= 0 and row in self.batches[index].rows else None

    def gaps(self, rows: range) -> Iterator[range]:
        """Yields the parts of these rows that no batch covers."""
        start = rows.start
        for index in range(max(0, self._after(start) - 1), len(self.batches)):
            if (covered := self.batches[index].rows).start >= rows.stop:
                break
            if start < covered.start:
                yield range(start, covered.start)
            start = max(start, covered.stop)
        if start < rows.stop:
            yield range(start, rows.stop)

    def _after(self, row: int) -> int:
        return bisect_right(self.batches, row, key=lambda batch: batch.rows.start)
