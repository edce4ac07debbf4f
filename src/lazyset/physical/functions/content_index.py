"""Finding a stored batch that was computed from the same rows, wherever they lay then."""

from collections.abc import Iterable, Iterator

from lazyset.physical.functions.task import Task
from lazyset.physical.reader import access
from lazyset.store.batches import StoredBatch


class ContentIndex:
    """Stored batches, filed by their first row so that they are found however this run cuts its input."""

    def __init__(self, batches: Iterable[StoredBatch]) -> None:
        self._by_columns: dict[tuple[str, ...], dict[str, list[StoredBatch]]] = {}
        starts = set()
        for batch in batches:
            self._by_columns.setdefault(batch.origin.columns, {}).setdefault(batch.origin.first_row, []).append(batch)
            starts.add(batch.rows.start)
        self.starts = sorted(starts)
        """The rows at which batches began when they were computed."""

    def matches(self, task: Task, free: range, rank: int | None = None) -> Iterator[StoredBatch]:
        """Yields the batches of the rows that `free` begins with, each moved to where those are now."""
        for columns, by_first_row in self._by_columns.items():
            if not task.child.features.keys() >= set(columns):
                continue
            first = task.first_row_identity(free.start, task.read(columns, free[:1]))
            by_length: dict[int, list[StoredBatch]] = {}
            # Of equal batches, the one that was computed at these rows comes first.
            for batch in sorted(by_first_row.get(first, ()), key=lambda batch: batch.rows.start != free.start):
                by_length.setdefault(len(batch.rows), []).append(batch)
            for length, batches in by_length.items():
                if len(rows := free[:length]) == length and _is_whole_calls(task, rows):
                    origin = task.origin(rows, task.read(columns, rows), rank)
                    yield from (batch._replace(rows=rows) for batch in batches if batch.origin == origin)


def _is_whole_calls(task: Task, rows: range) -> bool:
    """Tells whether the rows exist, and end where a batch of this run would."""
    is_even = task.batch_size is not None and len(rows) % task.batch_size == 0
    return access.count(task.child, rows.stop if is_even else rows.stop + 1) == rows.stop
