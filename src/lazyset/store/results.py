"""The entry that holds one function's results, for whatever inputs.

This one mechanism is the cache, the restart of a killed job, and how processes hand over what they have computed.

    <run>-<checksum>.arrow    Some batches, each with the identity of the rows that it was computed from.
    <input>.run               The latest run over the input of that identity: how it ended, and its batches.
    <name>.answers            What slow calls have returned that is in no batch yet. See `journal.py`.
"""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import xxhash

from lazyset.plan.steps import Derived
from lazyset.store import entries, leases
from lazyset.store.batches import Batch, StoredBatch, decode, encode, fit_one_file, list_batches
from lazyset.store.folder import Folder

VERSION = 3
"""Part of every entry's name, so that another layout never meets this one."""

_DAMAGE = (OSError, ValueError, KeyError, TypeError)
_SMALL_FILE_BYTES, _MOST_LISTINGS = 8 << 10, 50_000

_small_listings: dict[str, list[StoredBatch]] = {}
"""The batches of small files, by name, which holds the checksum. In a loop of small maps, each lists all the files."""


class RunRecord(NamedTuple):
    run: str
    state: Literal["running", "failed", "done"]
    batches: Sequence[StoredBatch] = ()
    """The batches of a run that is done, in order. Some may be another run's."""


def new_run() -> str:
    """Returns a name for a run's files. Later runs get names that sort later."""
    return f"{time.time_ns():016x}{uuid.uuid4().hex[:8]}"


class Results:
    """One function's results. A file that is damaged or gone reads as absent, so its rows are computed again."""

    def __init__(self, folder: Folder, label: str | None = None) -> None:
        self.folder, self._label = folder, label
        self._loaded: dict[str, list[Derived]] = {}
        self._trusted: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self.folder, self._label)

    def keep_while(self, owner: object) -> None:
        """Keeps the entry from eviction for as long as `owner` lives."""
        self.folder.keep_while(owner)

    def claim(self, run: str) -> Callable[[], object]:
        """Marks a run as under way until its process ends, or the function that this returns is called."""
        return leases.hold(Path(self.folder.path), self, run) if self.folder.fs is None else lambda: None

    def is_abandoned(self, run: str) -> bool:
        return self.folder.fs is not None or run not in leases.held_parts(Path(self.folder.path))

    def locked(self, run: str) -> AbstractContextManager[None]:
        """Lets in one of a run's processes at a time."""
        return leases.locked(Path(self.folder.path_of(f"{run}.lock")))

    def files(self, run: str = "") -> list[str]:
        """Returns the files of one run or of all, the latest run's first."""
        return sorted((n for n in self.folder.names() if n.startswith(run) and n.endswith(".arrow")), reverse=True)

    def batches_in(self, files: Iterable[str]) -> Iterator[StoredBatch]:
        for file in files:
            with suppress(*_DAMAGE):
                yield from _small_listings.get(file) or self._list(file)

    def _list(self, file: str) -> list[StoredBatch]:
        batches = list_batches(content := self.folder.read(file), file)
        if content.size < _SMALL_FILE_BYTES and len(_small_listings) < _MOST_LISTINGS:
            _small_listings[file] = batches
        return batches

    def trust(self, files: Iterable[str]) -> None:
        """Has these files loaded without a look at their checksums. This run's workers have just written them."""
        if self.folder.fs is None:
            self._trusted.update(files)

    def load(self, batch: StoredBatch) -> Derived | None:
        if batch.file not in self._loaded:
            if self.folder.fs:  # These take memory.
                self._loaded.clear()
            with suppress(*_DAMAGE):
                content = self.folder.read(batch.file)
                if batch.file in self._trusted or batch.file.endswith(_file_ending(content)):
                    self._loaded[batch.file] = decode(content, mapped=self.folder.fs is None)
                else:
                    self.folder.remove(batch.file)
        return self._loaded[batch.file][batch.number] if batch.file in self._loaded else None

    def write(self, run: str, batches: Sequence[Batch]) -> list[StoredBatch]:
        """Writes the batches in as few files as their columns allow, and returns where each of them is."""
        groups: list[list[int]] = []
        for index, batch in enumerate(batches):
            fitting = (group for group in groups if fit_one_file(batches[group[0]].result, batch.result))
            if (group := next(fitting, None)) is None:
                groups.append(group := [])
            group.append(index)
        if label := self._label:
            self._label = None
            self._write(entries.LABEL, label.encode(errors="replace"))
        where: dict[int, tuple[str, int]] = {}
        for group in groups:
            content = encode([batches[index] for index in group])
            self._write(file := run + _file_ending(content), content)
            where |= {index: (file, number) for number, index in enumerate(group)}
        return [StoredBatch(batch.rows, batch.origin, *where[index]) for index, batch in enumerate(batches)]

    def remove(self, files: Iterable[str]) -> None:
        for file in files:
            self.folder.remove(file)

    def has_records(self) -> bool:
        return any(name.endswith(".run") for name in self.folder.names())

    def read_record(self, input_identity: str) -> RunRecord | None:
        with suppress(*_DAMAGE):
            checksum, text = bytes(self.folder.read(f"{input_identity}.run")).split(b"\n")
            if checksum.decode() == xxhash.xxh3_64_hexdigest(text):
                run, state, batches = json.loads(text)
                return RunRecord(run, state, list(map(StoredBatch.from_json, batches)))
        return None

    def write_record(self, input_identity: str, record: RunRecord) -> None:
        """Writes a run's record. Without it the run is merely not reused, so a failure to write is ignored."""
        text = json.dumps([record.run, record.state, [batch.to_json() for batch in record.batches]]).encode()
        with suppress(OSError):
            self._write(f"{input_identity}.run", xxhash.xxh3_64_hexdigest(text).encode() + b"\n" + text)

    def remove_record(self, input_identity: str) -> None:
        self.folder.remove(f"{input_identity}.run")

    def _write(self, name: str, content: bytes | pa.Buffer) -> None:
        self.folder.write(name, content)
        if self.folder.fs is None:
            entries.note_growth(len(content))


def _file_ending(content: pa.Buffer) -> str:
    return f"-{xxhash.xxh3_64_hexdigest(content)}.arrow"
