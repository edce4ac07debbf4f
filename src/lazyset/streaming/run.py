"""One pass over a stream's plan."""

from collections.abc import Iterator

from lazyset.config import settings
from lazyset.plan import nodes, stream_nodes
from lazyset.plan.nodes import Node
from lazyset.plan.source import Medium
from lazyset.streaming import columns, combining, functions, reshaping, selections
from lazyset.streaming.batch import Chunk, State
from lazyset.streaming.prefetch import Prefetcher, decode_ahead
from lazyset.streaming.scan import generate, scan
from lazyset.streaming.skipping import pays_to_look_ahead, scan_where
from lazyset.utils.py_utils import convert_file_size_to_int

_PIECES_BEFORE_READING_AHEAD = 2


class Pass:
    def __init__(self, plan: Node, epoch: int, *, threads: bool = True) -> None:
        self.epoch, self._threads = epoch, threads
        budget = convert_file_size_to_int(settings.prefetch) if threads else 0
        self._bytes_ahead = -(-budget // _open_scans(plan))
        self._from_disk = Prefetcher(self._bytes_ahead)

    def chunks(self, node: Node, state: State) -> Iterator[Chunk]:
        match node:
            case nodes.Scan():
                return self._read_ahead(scan(node, state), node.source.medium)
            case nodes.Filter() if settings.optimize and pays_to_look_ahead(node):
                return columns.filter_rows(node, self._read_ahead(scan_where(node, state), "disk"))
            case stream_nodes.Generate():
                rows = generate(node, state)
                return rows if node.declared is None else columns.declare(node.declared, rows)
            case nodes.Slice():
                return selections.slice_rows(node, state, self)
            case stream_nodes.Mix():
                return selections.mix(node, state, self)
            case stream_nodes.Repeat():
                return selections.repeat(node, state, self)
            case nodes.PythonMap():
                return functions.map_rows(node, state, self)
            case nodes.PythonFilter():
                return functions.filter_rows(node, state, self)
            case stream_nodes.Pack():
                return reshaping.pack(node, state, self)
            case stream_nodes.Rotate():
                return combining.rotate(node, state, self)
            case stream_nodes.Interleave():
                return combining.interleave(node, state, self)
            case stream_nodes.Beside():
                return combining.beside(node, state, self)
        return self._without_state(node, self.chunks(node.children[0], state))

    def _read_ahead(self, chunks: Iterator[Chunk], medium: Medium) -> Iterator[Chunk]:
        if medium not in ("disk", "network") or not self._bytes_ahead:
            return chunks
        # Waits for a network overlap. Whoever wants only a few rows starts no thread.
        prefetcher = self._from_disk if medium == "disk" else Prefetcher(self._bytes_ahead)
        return prefetcher.ahead(chunks, after=_PIECES_BEFORE_READING_AHEAD)

    def _without_state(self, node: Node, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        match node:
            case nodes.Project() | stream_nodes.EditColumns():
                return columns.project(node, chunks)
            case nodes.Cast():
                return columns.cast(node, chunks)
            case nodes.Filter():
                return columns.filter_rows(node, chunks)
            case stream_nodes.Stride():
                return selections.stride(node, chunks)
            case stream_nodes.Batch():
                return reshaping.batch(node, chunks)
            case stream_nodes.Prefetch():
                return Prefetcher(node.max_bytes).ahead(chunks) if self._threads else chunks
            case stream_nodes.Decode():
                return decode_ahead(chunks, node.threads) if self._threads else chunks
        assert isinstance(node, nodes.WithColumns)
        return columns.with_columns(node, chunks)


def _open_scans(node: Node) -> int:
    counts = sorted(map(_open_scans, node.children), reverse=True)
    return sum(counts[: node.width] if isinstance(node, stream_nodes.Rotate) else counts) or 1
