"""`map` and `filter` on a stream.

calling.py    in Python        compiled.py   on whole columns
workers.py    on workers       choosing.py   which of these, as the pass goes on
failures.py   the rows on which it raised
"""

from collections.abc import Iterator
from itertools import chain

from lazyset.plan.nodes import PythonFilter, PythonMap
from lazyset.runtime.cores import is_worker
from lazyset.streaming.batch import Runner, State, StreamBatch, counted
from lazyset.streaming.checkpoints import initial_state
from lazyset.streaming.columns import declare
from lazyset.streaming.functions import failures
from lazyset.streaming.functions.calling import Numbered
from lazyset.streaming.functions.choosing import Chooser, Results
from lazyset.streaming.groups import coalesced, grouped, numbered, regrouped
from lazyset.udf.calling import concurrency_of, is_async
from lazyset.udf.tally import Tally

_TELLING_ROWS = 100


def apply_function(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[StreamBatch]:
    """Returns the step's rows that follow its state."""
    chooser = Chooser(node, may_use_workers=runner.may_use_workers)
    if node.call.tolerates_errors:
        batches = _settled(node, chooser, state, runner)
    else:
        batches = _results(node, chooser.results(_inputs(node, state, runner)), state)
    declared = node.outputs.features if isinstance(node, PythonMap) else None
    return batches if declared is None else declare(declared, batches)


def _inputs(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[Numbered]:
    return _groups(node, state, runner) if node.call.batched else _batches(node, state, runner)


def _results(node: PythonMap | PythonFilter, results: Results, state: State) -> Iterator[StreamBatch]:
    if node.call.batched:
        return regrouped(((group, next(rows, None)) for group, rows in results), state)
    return chain.from_iterable(rows for _, rows in results)


def _settled(node: PythonMap | PythonFilter, chooser: Chooser, state: State, runner: Runner) -> Iterator[StreamBatch]:
    """Returns the rows of a step with `on_error`. After the last, it says how many failed."""
    call, start, tally = node.call, initial_state(node), Tally(node.call)

    def tallied() -> Results:
        for batch, rows in chooser.results(_inputs(node, state, runner)):
            tally.rows += batch.length
            yield batch, rows

    def from_the_start() -> Iterator[StreamBatch]:
        return iter(()) if state == start else _results(node, chooser.results(_inputs(node, start, runner)), start)

    def noted() -> Iterator[StreamBatch]:
        yield from failures.noted(_results(node, tallied(), state), tally, runner.failures.setdefault(call, []))
        # The rest of a pass, or a worker's share of it, may be a few rows that all happen to be bad.
        tally.finish(is_whole=tally.rows >= _TELLING_ROWS or (state == start and not is_worker()))

    if isinstance(node, PythonMap) and call.on_error == "null":
        return failures.nulled(noted(), chooser.function, from_the_start)
    return failures.skipped(noted())


def _groups(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[Numbered]:
    call = node.call
    groups = grouped(runner.batches(node.child, state["input"]), call.batch_size)
    if call.drop_last_batch and call.batch_size:
        groups = (group for group in groups if group.length == call.batch_size)
    return numbered(groups, state["seen"])


def _batches(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[Numbered]:
    """Yields the input with its rows' numbers. The state counts those only for a function that takes indices."""
    call = node.call
    batches = runner.batches(node.child, state["input"] if call.with_indices else state)
    batches = coalesced(batches, concurrency_of(call)) if is_async(call.function) else batches
    for batch, first in numbered(batches, state["seen"] if call.with_indices else 0):
        yield batch.with_checkpoints(counted(batch, "seen", first)) if call.with_indices else batch, first
