"""One pass over a stream's plan."""

from collections.abc import Iterator
from typing import assert_never, cast

from lazyset.config import settings
from lazyset.physical.fusion import FusedSteps
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.source import Medium
from lazyset.plan.steps import Call
from lazyset.runtime.prefetch import Prefetcher
from lazyset.streaming import columns, combining, functions, reshaping, selections
from lazyset.streaming.batch import FailedRow, State, StreamBatch
from lazyset.streaming.expressions import evaluate, fused_in_stream
from lazyset.streaming.prefetch import decode_ahead, weigh
from lazyset.streaming.scan import generate, scan
from lazyset.streaming.skipping import filtered_scan, pushed_filters
from lazyset.utils.py_utils import convert_file_size_to_int

_BATCHES_BEFORE_READING_AHEAD = 2


class Pass:
    def __init__(self, plan: Node, epoch: int, *, threads: bool = True) -> None:
        self.epoch, self.may_use_workers = epoch, threads
        self.failures: dict[Call, list[FailedRow]] = {}
        budget = convert_file_size_to_int(settings.prefetch) if threads else 0
        self._bytes_ahead = -(-budget // _open_scans(plan))
        self._from_disk = Prefetcher(self._bytes_ahead, weigh)

    def batches(self, step: Node, state: State) -> Iterator[StreamBatch]:
        """Returns the rows of a step that follow its state."""
        match node := cast(nodes.StreamStep, step):
            case nodes.Scan():
                return self._read_ahead(scan(node, state), node.source.medium)
            case nodes.Generate():
                rows = generate(node, state)
                return rows if node.declared is None else columns.declare(node.declared, rows)
            case nodes.Filter() | nodes.WithColumns():
                return self._fused(fused_in_stream(node), state)
            case nodes.Project() | nodes.EditColumns():
                return columns.project(node, self.batches(node.child, state))
            case nodes.Cast():
                return columns.cast(node, self.batches(node.child, state))
            case nodes.PythonMap() | nodes.PythonFilter():
                return functions.apply_function(node, state, self)
            case nodes.Slice():
                return selections.slice_rows(node, state, self)
            case nodes.Stride():
                return selections.stride(node, self.batches(node.child, state))
            case nodes.WindowShuffle():
                return selections.window_shuffle(node, state, self)
            case nodes.Repeat():
                return selections.repeat(node, state, self)
            case nodes.Batch():
                return reshaping.batch_rows(node, self.batches(node.child, state))
            case nodes.Pack():
                return reshaping.pack(node, state, self)
            case nodes.Concat() | nodes.RoundRobin():
                return combining.round_robin(node, state, self)
            case nodes.Interleave():
                return combining.interleave(node, state, self)
            case nodes.Zip():
                return combining.zip_streams(node, state, self)
            case nodes.Prefetch() | nodes.Decode() if not self.may_use_workers:
                return self.batches(node.child, state)
            case nodes.Prefetch():
                return Prefetcher(node.max_bytes, weigh).ahead(self.batches(node.child, state))
            case nodes.Decode():
                return decode_ahead(self.batches(node.child, state), node.threads)
            case _:
                assert_never(node)

    def _fused(self, fused: FusedSteps, state: State) -> Iterator[StreamBatch]:
        if (filters := pushed_filters(fused)) is None:
            return evaluate(fused, self.batches(fused.input, state))
        rows, later = self._read_ahead(filtered_scan(filters, state), "disk"), fused.steps[len(filters.steps) :]
        return evaluate(FusedSteps(fused.engine, later), rows) if later else rows

    def _read_ahead(self, batches: Iterator[StreamBatch], medium: Medium) -> Iterator[StreamBatch]:
        if medium not in ("disk", "network") or not self._bytes_ahead:
            return batches
        # Waits for a network overlap. Whoever wants only a few rows starts no thread.
        prefetcher = self._from_disk if medium == "disk" else Prefetcher(self._bytes_ahead, weigh)
        return prefetcher.ahead(batches, after=_BATCHES_BEFORE_READING_AHEAD)


def _open_scans(node: Node) -> int:
    counts = sorted(map(_open_scans, node.children), reverse=True)
    return sum(counts[: node.width] if isinstance(node, nodes.Concat | nodes.RoundRobin) else counts) or 1
