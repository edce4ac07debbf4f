"""`map` and `filter` on a stream.

calling.py    in Python        compiled.py   on whole columns
workers.py    on workers       choosing.py   which of these, as the pass goes on
"""

from collections.abc import Iterator
from itertools import chain

from lazyset.config import settings
from lazyset.plan.nodes import PythonFilter, PythonMap
from lazyset.streaming.batch import Runner, State, StreamBatch, counted
from lazyset.streaming.columns import declare
from lazyset.streaming.functions.calling import Numbered
from lazyset.streaming.functions.choosing import Chooser
from lazyset.streaming.groups import coalesced, grouped, numbered, regrouped
from lazyset.udf.calling import is_async


def apply_function(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[StreamBatch]:
    """Returns the step's rows that follow its state."""
    chooser = Chooser(node, may_use_workers=runner.may_use_workers)
    if node.call.batched:
        results = chooser.results(_groups(node, state, runner))
        batches = regrouped(((group, next(rows, None)) for group, rows in results), state)
    else:
        batches = chain.from_iterable(rows for _, rows in chooser.results(_batches(node, state, runner)))
    declared = node.outputs.features if isinstance(node, PythonMap) else None
    return batches if declared is None else declare(declared, batches)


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
    batches = coalesced(batches, settings.concurrency) if is_async(call.function) else batches
    for batch, first in numbered(batches, state["seen"] if call.with_indices else 0):
        yield batch.with_checkpoints(counted(batch, "seen", first)) if call.with_indices else batch, first
