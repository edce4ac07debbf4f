"""Spreading a proved function over the cores, unasked, once its first batches have shown that this pays.

Workers only compute ahead, and leave their results in the store. The step still takes each batch in order, so if they
fail, it computes the rest itself, and meets any error of the function in its proper turn.
"""

from contextlib import suppress

from lazyset.physical.functions.parallel import dropped_batch_size, fill_in_workers
from lazyset.physical.functions.run import Run
from lazyset.physical.reader import access
from lazyset.physical.workers import Workers
from lazyset.plan.nodes import Slice
from lazyset.plan.positions import ENDLESS
from lazyset.runtime.cores import Usage, fills, spare_cores
from lazyset.runtime.pool import may_fork_unasked
from lazyset.udf.proof import LibrarySettings, Proof

# The least serial time that repays starting each kind of worker.
_SECONDS_FOR_THREADS, _SECONDS_FOR_FORKS, _SECONDS_FOR_NEW_PROCESSES = 0.04, 0.25, 5.0
_TRIAL_BATCHES = 2
"""For each thread, to see whether the function releases the GIL."""


class Spreading:
    def __init__(self, run: Run, proof: Proof, settings: LibrarySettings, label: str) -> None:
        self._run, self._settings, self._label = run, settings, label
        self._may_fork = may_fork_unasked(proof.packages)
        # A tokenizer cannot be shared between threads, and plain Python holds the GIL.
        self._may_use_threads = not proof.has_tokenizer and (proof.decodes_media or run.task.compiler is not None)
        self._threads_are_tried = False
        self._is_over = False
        self._covered = range(0)

    def compute_ahead(self, wanted: range, batch_rows: int) -> None:
        """Has workers compute these rows, which begin with a batch, if that is quicker than computing them here."""
        task = self._run.task
        if self._is_over or wanted.start in self._covered or len(task.paces) < 2 or task.trial.is_due:
            return
        self._may_use_threads &= not task.trial.python_won
        # A first batch pays for imports and for decoding, so the quicker of the last two tells more.
        pace = min(task.paces)
        if not self._pays(pace.seconds_per_row * len(wanted)):
            return
        cores = spare_cores()
        if cores == 1 or fills(pace.busy_cores, cores) or (task.compiler and task.compiler.uses_threads):
            self._is_over = cores == 1
            return
        is_trial = self._may_use_threads and not self._threads_are_tried
        wanted = wanted[: cores * _TRIAL_BATCHES * batch_rows] if is_trial else wanted
        self._is_over = True
        with suppress(Exception):
            self._fill(self._existing(wanted, batch_rows), batch_rows, cores, pace.seconds_per_row)
            self._is_over = False

    def _pays(self, seconds: float) -> bool:
        for_processes = _SECONDS_FOR_FORKS if self._may_fork else _SECONDS_FOR_NEW_PROCESSES
        return seconds >= (_SECONDS_FOR_THREADS if self._may_use_threads else for_processes)

    def _existing(self, wanted: range, batch_rows: int) -> range:
        """Returns those of the rows that the input has, in whole batches, once the steps beneath have computed them."""
        task = self._run.task
        stop = access.count(task.child, min(wanted.start + len(wanted) - len(wanted) % batch_rows, ENDLESS))
        stop -= stop % dropped_batch_size(task.call)
        access.materialize_rows(Slice(task.child, wanted.start, stop))
        return range(wanted.start, stop)

    def _fill(self, rows: range, batch_rows: int, cores: int, seconds_per_row: float) -> None:
        run, on_threads = self._run, self._may_use_threads
        run.flush()
        spans, self._covered = run.missing(rows, batch_rows), rows
        count = sum(map(len, spans))
        if count <= batch_rows or not (on_threads or self._pays(seconds_per_row * count)):
            return
        run.expect_other_processes()
        run.task.settings = self._settings
        workers, usage = Workers(cores, threads=on_threads), Usage()
        shares_memory = on_threads or self._may_fork
        self._settings.apply_to(
            lambda: fill_in_workers(run, workers, rows, batch_rows, self._label, shares_memory, spans)
        )
        if on_threads and not self._threads_are_tried:
            self._threads_are_tried, self._may_use_threads = True, fills(usage.busy_cores, cores)
