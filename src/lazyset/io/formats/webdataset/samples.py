"""The members of a tar archive, grouped into samples."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import and_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lazyset.config import STREAM_BATCH_BYTES
from lazyset.errors import DataWarning
from lazyset.features.arrays import Integers, from_numbers
from lazyset.io.fs.tar import SMALL_BYTES, Archive, Members
from lazyset.io.limits import check_column_count
from lazyset.io.reader import Reader

_REMEMBERED_SAMPLES = 4096


@dataclass(frozen=True)
class Samples:
    keys: pa.Array
    members: Members
    edges: Integers
    """Where each sample begins among `members`, and where the last one ends."""
    names: list[str]
    codes: NDArray[np.int32]
    """The column of each member, as a place in `names`."""

    def __len__(self) -> int:
        return len(self.keys)

    def key(self, row: int) -> str:
        return str(self.keys[row].as_py())

    def slice(self, start: int, stop: int) -> "Samples":
        edges = self.edges[start : stop + 1]
        chosen = slice(edges[0], edges[-1])
        # Columns are numbered in order of appearance, so the later ones can be left out.
        names = self.names[: self.codes[chosen].max() + 1]
        return Samples(self.keys[start:stop], self.members[chosen], edges - edges[0], names, self.codes[chosen])

    def batches(self, wanted: Callable[[str], bool]) -> Iterator["Samples"]:
        """Yields the samples in batches for which about `STREAM_BATCH_BYTES` must be read."""
        sizes = self.members.stops - self.members.offsets
        weights = np.where(self._are(wanted), sizes, np.minimum(sizes, SMALL_BYTES)).cumsum()[self.edges[1:] - 1]
        numbers = (weights - 1) * max(1, round(weights[-1] / STREAM_BATCH_BYTES)) // weights[-1]
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(self)]):
            yield self.slice(start, stop)

    def bodies(self, archive: Archive, wanted: Callable[[str], bool]) -> dict[str, pa.Array]:
        """Returns the content of each wanted column, with null where a sample has no such member."""
        if not len(chosen := np.flatnonzero(self._are(wanted))):
            return {}
        starts, stops = self.members.starts[chosen], self.members.stops[chosen]
        buffer, places = archive.contents(starts, stops)
        content = pa.Array.from_buffers(pa.uint8(), len(buffer), [None, buffer])
        sizes, codes, rows = stops - starts, self.codes[chosen], self.edges.searchsorted(chosen, "right") - 1
        columns = ((name, codes == code) for code, name in enumerate(self.names) if wanted(name))
        return {name: _gathered(content, places[has], sizes[has], rows[has], len(self)) for name, has in columns}

    def _are(self, wanted: Callable[[str], bool]) -> NDArray[np.bool_]:
        return np.array(list(map(wanted, self.names)))[self.codes]


def _gathered(content: pa.Array, starts: Integers, sizes: Integers, rows: Integers, count: int) -> pa.Array:
    """Returns a binary array that has these ranges of `content` in these rows, and null in the others."""
    data = pa.LargeListViewArray.from_arrays(from_numbers(starts), from_numbers(sizes), content).flatten()
    edges, present = np.zeros(count + 1, np.int64), np.zeros(count, bool)
    edges[1:][rows], present[rows] = sizes, True
    buffers = [pa.py_buffer(np.packbits(present, bitorder="little")), pa.py_buffer(edges.cumsum())]
    buffers.append(data.buffers()[1].slice(data.offset, len(data)) if len(data) else pa.py_buffer(b""))
    return pa.Array.from_buffers(pa.large_binary(), count, buffers, count - len(rows))


def grouped(reader: Reader, batches: Iterator[Members], offset: int) -> Iterator[Samples]:
    """Yields batches of whole samples. The last sample of a batch waits, since the next may have more of it."""
    waiting: Samples | None = None
    earlier = _Earlier(reader)
    while True:
        with reader.reading(f"after sample {waiting.key(0)!r}" if waiting else f"byte {offset}"):
            if (batch := next(batches, None)) is None:
                break
            if not (samples := _group(reader, Members.join([waiting.members, batch]) if waiting else batch)):
                continue
        waiting = samples.slice(last := len(samples) - 1, len(samples))
        if last:
            yield earlier.checked(samples.slice(0, last))
    if waiting:
        yield earlier.checked(waiting)


def _group(reader: Reader, members: Members) -> Samples | None:
    stems, dots, edges, text = _marks(members.names)
    if not (belongs := (stems < dots) & (dots + 1 < edges[1:])).all():
        for path in members.names.filter(~belongs & (stems < dots)).to_pylist():  # The others are hidden files.
            message = f"{str(reader.file)!r} has a member without a suffix, {path!r}, which belongs to no sample."
            warnings.warn(message, DataWarning, stacklevel=2)
        return _group(reader, members[belongs]) if belongs.any() else None
    cuts = np.append(np.stack([edges[:-1], dots, dots + 1], axis=1), edges[-1])
    parts = pa.Array.from_buffers(pa.large_string(), len(cuts) - 1, [None, pa.py_buffer(cuts), text])
    places = np.arange(0, len(parts), 3)
    keys, columns = parts.take(from_numbers(places)), parts.take(from_numbers(places + 2)).dictionary_encode()
    begins = np.append(True, pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False))
    codes, names = columns.indices.to_numpy(), columns.dictionary.to_pylist()
    check_column_count(len(names))
    cells = begins.cumsum() * len(names) + codes
    order = cells.argsort(kind="stable")
    twice = order[1:][np.diff(cells[order]) == 0]
    if "__key__" in names:  # Every sample has that one already.
        twice = np.append(twice, np.flatnonzero(codes == names.index("__key__")))
    if len(twice):
        problem = f"it has two members named {members.names[twice.min()].as_py()!r}"
        raise reader.unreadable(f"after sample {keys[twice.min()].as_py()!r}", problem)
    firsts = np.flatnonzero(begins)
    return Samples(keys.take(from_numbers(firsts)), members, np.append(firsts, len(members)), names, codes)


def _marks(names: pa.Array) -> tuple[Integers, Integers, Integers, pa.Buffer]:
    """Returns where each base name begins, its first dot, the names' edges, and the joined text that these index."""
    _, offsets, text = names.buffers()
    edges = np.frombuffer(offsets, np.int64, len(names) + 1, 8 * names.offset)
    letters = np.frombuffer(text, np.uint8, edges[-1])
    after_slashes = np.append(0, np.flatnonzero(letters == ord("/")) + 1)
    stems = np.maximum(edges[:-1], after_slashes[after_slashes.searchsorted(edges[1:], "right") - 1])
    dots = np.append(np.flatnonzero(letters == ord(".")), edges[-1])
    return stems, dots[dots.searchsorted(stems)], edges, text


class _Earlier:
    """Refuses a key that comes again with only members that it lacked. Checking the first samples is enough."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._numbers: dict[str, int] = {}
        self._columns: dict[str, int] = {}
        """For each key, a bit for each column that it had."""

    def checked(self, samples: Samples) -> Samples:
        keys, is_full = samples.keys.to_pylist(), len(self._columns) >= _REMEMBERED_SAMPLES
        if is_full and self._columns.keys().isdisjoint(keys):
            return samples
        bits = np.array([1 << self._numbers.setdefault(name, len(self._numbers)) for name in samples.names], object)
        present = np.bitwise_or.reduceat(bits[samples.codes], samples.edges[:-1]).tolist()
        earlier = map(self._columns.get if is_full else self._columns.setdefault, keys, present)
        shared = list(map(and_, present, earlier))
        if 0 in shared:
            where, way_out = f"sample {keys[shared.index(0)]!r}", "Make the archive again with tar --sort=name."
            raise self._reader.unreadable(where, "its members are not next to each other", way_out)
        return samples
