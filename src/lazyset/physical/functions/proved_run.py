"""The run of a proved function, which may take any stored batch of the same rows."""

import os
from bisect import bisect_right
from collections.abc import Callable
from typing import Self

from lazyset.physical.file_ends import end_of_file
from lazyset.physical.functions.content_index import ContentIndex
from lazyset.physical.functions.run import Done, Run
from lazyset.physical.functions.task import Task
from lazyset.physical.results import is_pending, known_length
from lazyset.plan.nodes import sources
from lazyset.plan.positions import ENDLESS
from lazyset.store.results import Results, RunRecord

_FILES_ALWAYS_READ, _ROWS_FOR_EACH_FILE = 32, 8


class ProvedRun(Run):
    caches = True

    def __init__(self, task: Task, results: Results, input_identity: Callable[[], str | None], *, reuse: bool) -> None:
        """`input_identity` gives None where reading the rows is the cheaper way to recognise them."""
        super().__init__(task, results)
        self._input_identity, self._reuse = input_identity, reuse
        results.keep_while(self)
        # With the record of a run over the same input, the rows need not be read to be recognised.
        self._record = (identity := input_identity()) and results.read_record(identity)
        if self._record and reuse:
            self.placed.add(self._record.batches)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._index: ContentIndex | None = None

    def for_workers(self, *, forked: bool) -> Self:
        twin = super().for_workers(forked=forked)
        del twin._input_identity, twin._record  # They only compute what `missing` has not found.
        return twin

    def finish(self) -> None:
        super().finish()
        batches = self.placed.batches
        if not (self.caches and batches and os.getpid() == self._owner and (identity := self._input_identity())):
            return
        if self._record and not self._reuse:
            self.results.remove(self.results.files(self._record.run))
        if not self._record or self._record.batches != batches:
            self.results.write_record(identity, RunRecord(self.name, "done", batches))

    def missing(self, rows: range, batch_rows: int) -> list[range]:
        missing = []
        for free in super().missing(rows, batch_rows):
            while free:
                if (found := self._find(free)) is not None:
                    done = found[0]
                else:  # The next match can only begin with a file, or where a batch once did.
                    missing.append(done := self._within_a_file(self._before_next_start(free)))
                free = range(done.stop, free.stop)
        return missing

    def cache_files(self) -> list[str]:
        """Returns the run's files. It also looks for those of rows that are still deferred, where that runs nothing."""
        if not is_pending(child := self.task.child) and (count := known_length(child)):
            self.flush()
            self.missing(range(count), count)
        return super().cache_files()

    def _produce(self, span: range, free: range) -> Done:
        return self._find(free) or self._compute(self._within_a_file(span), None)

    def _find(self, free: range) -> Done | None:
        for batch in self._earlier_batches().matches(self.task, free):
            if (result := self._load(batch)) is not None:
                self.placed.add([batch])
                return batch.rows, result
        return None

    def _earlier_batches(self) -> ContentIndex:
        if self._index is None:
            # The entry may hold the results of thousands of small inputs. Looking must not cost more than computing.
            rows = sum(ENDLESS if source.num_rows is None else source.num_rows for source in sources(self.task.child))
            files = self.results.files()[: _FILES_ALWAYS_READ + rows // _ROWS_FOR_EACH_FILE] if self._reuse else []
            batches = self.results.batches_in(files)
            self._index = ContentIndex(batch for batch in batches if batch.calls is None)
        return self._index

    def _before_next_start(self, rows: range) -> range:
        starts = self._earlier_batches().starts
        index = bisect_right(starts, rows.start)
        return rows[: starts[index] - rows.start] if index < len(starts) else rows

    def _within_a_file(self, rows: range) -> range:
        """Returns the rows up to the end of their file.

        A batched function's rows run across files, as in `datasets`.
        """
        return rows if self.task.call.batched else rows[: end_of_file(self.task.child, rows.start) - rows.start]
