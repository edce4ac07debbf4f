"""Writing a run's batches, several to a file and on another thread, while the function goes on."""

import time
from collections.abc import Sequence
from concurrent.futures import Future

from lazyset.config import BATCH_BYTES
from lazyset.physical.functions import task
from lazyset.runtime.threads import submit
from lazyset.store.batches import Batch, StoredBatch
from lazyset.store.results import Results


class Writer:
    def __init__(self, results: Results) -> None:
        self._results = results
        self.pending: list[Batch] = []
        self._pending_bytes, self._started_at = 0, time.monotonic()
        self._writing: Future[list[StoredBatch]] | None = None

    def add(self, batch: Batch) -> bool:
        """Adds a batch to those that are pending, and returns whether it is time to write."""
        self.pending.append(batch)
        self._pending_bytes += sum(typed.array.get_total_buffer_size() for typed in batch.result.changed.values())
        return self._pending_bytes > BATCH_BYTES or time.monotonic() > self._started_at + task.SECONDS

    def start(self, run: str) -> None:
        """Begins to write the pending batches. The write before must have been finished."""
        batches, self.pending, self._pending_bytes = self.pending, [], 0
        self._writing, self._started_at = submit(self._results.write, run, batches), time.monotonic()

    def finish(self) -> Sequence[StoredBatch]:
        """Waits for the write under way, and returns its batches."""
        writing, self._writing = self._writing, None
        return writing.result() if writing else ()
